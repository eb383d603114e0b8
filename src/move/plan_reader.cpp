#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "pgbraid/config/text.h"
#include "pgbraid/move/command.h"

namespace pgbraid::move {
namespace {

// Reads `move "tenant" source target`. Its tabs may have become blanks on the way.
std::optional<Order> read_order(std::string_view line) {
  const std::size_t open = line.find('"');
  const std::size_t close = line.rfind('"');
  if (open == close) return std::nullopt;
  const std::string quoted(line.substr(open + 1, close - open - 1));
  const std::string rest(config::trim(line.substr(close + 1)));
  const std::vector<std::string> shards =
      absl::StrSplit(rest, rest.find('\t') == std::string::npos ? ' ' : '\t', absl::SkipEmpty());
  Order order;
  if (shards.size() != 2 || !absl::CUnescape(quoted, &order.tenant)) return std::nullopt;
  order.source = shards[0];
  order.target = shards[1];
  return order;
}

}  // namespace

// A database's moves stand above its summary, so a plan that was cut short is noticed.
Result<std::vector<Order>> read_plan(std::string_view text, std::string_view database) {
  const auto lines = config::lines_of("the plan", text);
  if (!lines) return fail(lines.error());
  const std::string summary = fmt::format("database {}: ", database);
  std::vector<Order> orders;
  for (const auto& [number, line] : *lines) {
    if (line.starts_with(summary)) {
      if (line.ends_with(" file")) break;  // The database is in only one of the two.
      return orders;
    }
    if (line.starts_with("database ")) orders.clear();
    if (!line.starts_with("move\t") && !line.starts_with("move ")) continue;
    auto order = read_order(line);
    if (!order) {
      return fail(
          fmt::format("line {} of the plan is not of the form: move \"tenant\" from to", number));
    }
    orders.push_back(std::move(*order));
  }
  return fail(fmt::format("the input is not the whole output of `pgbraid plan` for database {}",
                          config::shown(database)));
}

}  // namespace pgbraid::move
