#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/result.h"

namespace pgbraid::catalog {

using Row = std::vector<std::optional<std::string>>;

class DependencyGraph;

// What each name in one database can reach, as of one snapshot. Immutable, so workers share it.
class Picture {
 public:
  // Unique in this process, and never 0.
  [[nodiscard]] std::uint64_t version() const { return version_; }
  // What fingerprint_query() answered in the same snapshot.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  // A transaction id no newer than any change that the picture lacks.
  [[nodiscard]] const std::string& horizon() const { return horizon_; }
  // Whether an IMMUTABLE user function reads a setting, whose value a plan would then keep.
  [[nodiscard]] bool folds_settings() const { return folds_settings_; }
  // The settings that any code in the database is seen to assign, sorted.
  [[nodiscard]] const std::vector<std::string>& assigned_settings() const {
    return assigned_settings_;
  }
  [[nodiscard]] const DependencyGraph& graph() const { return *graph_; }

 private:
  friend class PictureBuilder;

  std::uint64_t version_ = 0;
  std::string fingerprint_;
  std::string horizon_;
  bool folds_settings_ = false;
  std::vector<std::string> assigned_settings_;
  std::shared_ptr<const DependencyGraph> graph_;
};

// Run queries() in order, in one REPEATABLE READ transaction with search_path=pg_catalog and
// standard_conforming_strings=on, pass each row to add(), then call finish() once.
class PictureBuilder {
 public:
  PictureBuilder();

  [[nodiscard]] static std::span<const std::string_view> queries();
  // `query` is an index into queries(). Values are in text format.
  void add(std::size_t query, const Row& row);
  // Fails if a row was malformed or missing.
  [[nodiscard]] Result<std::shared_ptr<const Picture>> finish();

 private:
  struct Draft;
  std::shared_ptr<Draft> draft_;
};

}  // namespace pgbraid::catalog
