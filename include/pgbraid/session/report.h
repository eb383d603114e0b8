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

// The values a server has sent in ParameterStatus messages, or those a client has been sent, and
// whether that server is a standby.
class Report {
 public:
  using Item = std::pair<std::string, std::string>;

  void set(std::string_view name, std::string_view value);
  // Sets what a server would most likely report for a startup parameter that none has checked.
  void assume(std::string_view name, std::string_view parameter);
  // Changes in_hot_standby too, if that is among the values: it is not before PostgreSQL 14.
  void set_standby(bool standby);
  [[nodiscard]] std::string_view value(std::string_view name) const;
  [[nodiscard]] std::span<const Item> all() const { return items_; }
  [[nodiscard]] sql::Dialect dialect() const { return dialect_; }
  // Whether it comes from the console of PgBouncer, or of a pooler that presents itself so.
  [[nodiscard]] bool from_console() const { return value("server_version").ends_with("/bouncer"); }
  [[nodiscard]] bool standby() const { return standby_; }
  // Whether this found a standby after `other` found a primary. The reverse order is a promotion,
  // of which an idle backend has said nothing yet.
  [[nodiscard]] bool demoted_since(const Report& other) const {
    return standby_ && !other.standby_ && role_serial_ > other.role_serial_;
  }
  [[nodiscard]] bool same_as(const Report& other) const {
    return sum_ == other.sum_ && standby_ == other.standby_;
  }

 private:
  void note_role(bool standby);

  std::vector<Item> items_;
  std::uint64_t sum_ = 0;          // Of the items' digests, so that order does not count.
  std::uint64_t role_serial_ = 0;  // From next_serial(), when `standby_` was learnt.
  sql::Dialect dialect_;
  bool standby_ = false;
};
using ReportRef = std::shared_ptr<const Report>;

// Writes a ParameterStatus for each value of `now` that `seen` lacks, and returns those values.
std::vector<Report::Item> write_news(Buffer& out, const Report& seen, const Report& now);

}  // namespace pgbraid::session
