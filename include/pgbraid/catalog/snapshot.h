#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/hash.h"
#include "pgbraid/base/result.h"

namespace pgbraid::catalog {

using Row = std::vector<std::optional<std::string>>;

class DependencyGraph;

// SQL with which a backend shows, cheaply, that a snapshot may have become stale. Both expressions
// mean the same under any search_path, role and client encoding.
struct Tripwire {
  // An expression of type text, always NULL. A prepared statement that contains it is analysed anew
  // once a watched relation or function has changed, and that may then raise an error.
  std::string watch = "NULL";
  // A boolean expression, never NULL, that is true after a change that `watch` would miss.
  std::string additions = "true";
  Digest id;  // Of both texts.
};

// A snapshot of one database's catalog, reduced to what using each name can do to a session. It is
// immutable, so the workers share it.
class Snapshot {
 public:
  // The version is unique in this process, and never 0.
  [[nodiscard]] std::uint64_t version() const { return version_; }
  // The result of fingerprint_query() in the transaction that took the snapshot.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  // Every change that the snapshot lacks has this transaction id or a later one.
  [[nodiscard]] const std::string& horizon() const { return horizon_; }
  // Whether an IMMUTABLE user function reads a setting, whose value a plan would then keep.
  [[nodiscard]] bool folds_settings() const { return folds_settings_; }
  // The settings that any code in the database is seen to assign, sorted.
  [[nodiscard]] const std::vector<std::string>& assigned_settings() const {
    return assigned_settings_;
  }
  [[nodiscard]] const Tripwire& tripwire() const { return tripwire_; }
  [[nodiscard]] const DependencyGraph& graph() const { return *graph_; }

 private:
  friend class SnapshotBuilder;

  std::uint64_t version_ = 0;
  std::string fingerprint_;
  std::string horizon_;
  Tripwire tripwire_;
  bool folds_settings_ = false;
  std::vector<std::string> assigned_settings_;
  std::shared_ptr<const DependencyGraph> graph_;
};

// Builds a snapshot from the results of the catalog queries. Run queries() in order, in one
// REPEATABLE READ transaction with search_path=pg_catalog and standard_conforming_strings=on, pass
// each row to add(), then call finish() once.
class SnapshotBuilder {
 public:
  SnapshotBuilder();

  [[nodiscard]] static std::span<const std::string_view> queries();
  // `query` is an index into queries(). Values are in text format.
  void add(std::size_t query, const Row& row);
  // Fails if a row was malformed or missing.
  [[nodiscard]] Result<std::shared_ptr<const Snapshot>> finish();

 private:
  struct Draft;
  std::shared_ptr<Draft> draft_;
};

}  // namespace pgbraid::catalog
