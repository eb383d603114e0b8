#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pgbraid/base/buffer.h"
#include "pgbraid/sql/analysis.h"

namespace pgbraid::session {

// The values a server has sent in ParameterStatus messages, or those a client has been sent.
class Report {
 public:
  using Item = std::pair<std::string, std::string>;

  void set(std::string_view name, std::string_view value);
  // Sets what a server would most likely report for a startup parameter that none has checked.
  void assume(std::string_view name, std::string_view parameter);
  [[nodiscard]] std::string_view value(std::string_view name) const;
  [[nodiscard]] std::span<const Item> all() const { return items_; }
  [[nodiscard]] sql::Dialect dialect() const { return dialect_; }
  [[nodiscard]] bool standby() const { return standby_; }
  [[nodiscard]] bool same_as(const Report& other) const { return sum_ == other.sum_; }

 private:
  std::vector<Item> items_;
  std::uint64_t sum_ = 0;  // Of the items' digests, so that order does not count.
  sql::Dialect dialect_;
  bool standby_ = false;
};
using ReportRef = std::shared_ptr<const Report>;

// Writes a ParameterStatus for each value of `now` that `seen` lacks, and returns those values.
std::vector<Report::Item> write_news(Buffer& out, const Report& seen, const Report& now);

}  // namespace pgbraid::session
