#include "tenant_list.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <regex>

#include "pgbraid/config/text.h"

namespace pgbraid::routing {
namespace {

// A line's separator is the first of these that it holds, since keys and numbers more often hold
// the later ones.
constexpr std::string_view kSeparators = "\t|;,";

struct Row {
  int line = 0;
  char separator = ',';
  std::vector<std::string> cells;  // The last is not empty.

  [[nodiscard]] bool has_size() const { return cells.size() > 1; }
};
using Rows = std::vector<Row>;

tl::unexpected<std::string> bad_row(int line, std::string_view cause) {
  return fail(fmt::format("{}: {}", config::place(kTenantListName, line), cause));
}

char separator_of(std::string_view line) {
  std::size_t best = kSeparators.size() - 1;
  bool quoted = false;
  for (const char c : line) {
    if (c == '"') quoted = !quoted;
    if (!quoted) best = std::min(best, kSeparators.find(c));
  }
  return kSeparators[best];
}

Result<Row> split_row(const config::Line& line) {
  Row row{line.number, separator_of(line.text), {}};
  for (std::string_view rest = line.text; !rest.empty();) {
    rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
    const auto quoted = rest.starts_with('"') ? take_quoted(rest) : std::nullopt;
    if (!quoted && rest.starts_with('"')) return bad_row(row.line, "a quote is never closed");
    const std::size_t end = std::min(rest.find(row.separator), rest.size());
    const std::string_view bare = config::trim(rest.substr(0, end));
    if (quoted && !bare.empty()) return bad_row(row.line, "text follows a closing quote");
    row.cells.emplace_back(quoted ? *quoted : bare);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
  return row;
}

bool matches(std::string_view text, const std::regex& pattern) {
  constexpr std::size_t kLongest = 200;  // std::regex recurses once for each character.
  return text.size() <= kLongest && std::regex_match(text.begin(), text.end(), pattern);
}

// Leaves out what holds no data: empty rows, empty columns on the left, Excel's `sep=` line, and
// psql's count of rows and the heading above its rule.
Result<Rows> split_rows(std::string_view text) {
  static const std::regex kDecoration(R"(sep=.?|\(\d+ rows?\))");
  const auto lines = config::lines_of(kTenantListName, text);
  if (!lines) return fail(lines.error());
  Rows rows;
  for (const config::Line& line : *lines) {
    if (rows.size() == 1 && line.text.starts_with("---") &&
        line.text.find_first_not_of("-+") == std::string_view::npos) {
      rows.clear();
    } else if (!matches(line.text, kDecoration)) {
      auto row = split_row(line);
      if (!row) return fail(row.error());
      if (!row->cells.empty()) rows.push_back(std::move(*row));
    }
  }
  const auto starts_empty = [](const Row& row) { return row.cells.front().empty(); };
  while (!rows.empty() && std::all_of(rows.begin(), rows.end(), starts_empty)) {
    for (Row& row : rows) row.cells.erase(row.cells.begin());
  }
  return rows;
}

// Tells a column's name from what stands in for a size that is missing or mistyped.
bool is_column_name(const std::string& cell) {
  static const std::regex kNoName(R"(.*\d.*|[-#?].*|n/?a|nan|null|none|inf(inity)?|)");
  return !matches(lower(cell), kNoName);
}

// The first row with two cells is a header if its second is a name and tenants follow. Titles may
// precede it. A list of keys alone cannot be told from one with a header.
Rows::const_iterator after_headings(const Rows& rows) {
  const auto header = std::find_if(rows.begin(), rows.end(), std::mem_fn(&Row::has_size));
  const bool found =
      header != rows.end() && header + 1 != rows.end() && is_column_name(header->cells[1]);
  return found ? header + 1 : rows.begin();
}

enum class DecimalMark : std::uint8_t { kPoint, kComma };

// The other mark, a space of any width or an apostrophe may group the thousands.
std::optional<double> read_size(std::string_view cell, DecimalMark mark) {
  static const std::regex kNumber(
      R"(\+?(\d*|[1-9]\d{0,2}([, ]\d{2,3})*[, ]\d{3})(\.\d*)?([eE][-+]?\d+)?)");
  const bool comma = mark == DecimalMark::kComma;
  const std::string text =
      absl::StrReplaceAll(std::string(config::trim(cell)), {{",", comma ? "." : ","},
                                                            {".", comma ? "," : "."},
                                                            {"\u00A0", " "},
                                                            {"\u202F", " "},
                                                            {"\u2019", " "},
                                                            {"'", " "}});
  double size = 0;
  if (!matches(text, kNumber) ||
      !absl::SimpleAtod(absl::StrReplaceAll(text, {{",", ""}, {" ", ""}}), &size) ||
      !std::isfinite(size)) {
    return std::nullopt;
  }
  return size;
}

// The first size that fits only one mark decides. Failing that, commas between the cells imply a
// decimal point, and otherwise no size may depend on the mark.
Result<DecimalMark> decimal_mark_of(const Rows& rows) {
  const Row* ambiguous = nullptr;
  for (const Row& row : rows) {
    if (!row.has_size() || row.cells[1].find_first_of(".,") == std::string::npos) continue;
    const auto with_point = read_size(row.cells[1], DecimalMark::kPoint);
    const auto with_comma = read_size(row.cells[1], DecimalMark::kComma);
    if (with_point.has_value() != with_comma.has_value())
      return with_point ? DecimalMark::kPoint : DecimalMark::kComma;
    if (ambiguous == nullptr && with_point != with_comma && row.separator != ',') ambiguous = &row;
  }
  if (ambiguous == nullptr) return DecimalMark::kPoint;
  return bad_row(ambiguous->line,
                 fmt::format("{} may have thousands or decimals; write sizes as 3400 or 3.4",
                             config::shown(ambiguous->cells[1])));
}

Result<ListedTenant> read_tenant(const Row& row, DecimalMark mark) {
  if (row.cells[0].empty()) return bad_row(row.line, "the key is empty");
  if (!row.has_size()) return ListedTenant{row.line, row.cells[0], std::nullopt};
  if (row.cells.size() > 2) {
    return bad_row(row.line,
                   "expected only a key and a size; quote a cell that holds the separator");
  }
  const auto size = read_size(row.cells[1], mark);
  if (!size) {
    return bad_row(row.line, fmt::format("expected a size such as 1500, or a header above the "
                                         "first tenant, not {}",
                                         config::shown(row.cells[1])));
  }
  return ListedTenant{row.line, row.cells[0], size};
}

bool ends_with_total(const std::vector<ListedTenant>& tenants) {
  const ListedTenant& last = tenants.back();
  if (tenants.size() < 3 || !last.size || !lower(last.key).ends_with("total")) return false;
  double others = -*last.size;
  for (const ListedTenant& tenant : tenants) others += tenant.size.value_or(0);
  return std::abs(others - *last.size) < 0.01;
}

}  // namespace

Result<TenantList> read_tenant_list(std::string_view text) {
  auto rows = split_rows(text);
  if (!rows) return fail(rows.error());
  if (rows->empty()) return fail("the tenant list is empty: give one key a line on standard input");

  TenantList list;
  const auto leave_out = [&list](int line, std::string_view key, std::string_view what) {
    list.remarks.push_back(fmt::format("{}: {} is left out as {}",
                                       config::place(kTenantListName, line), config::shown(key),
                                       what));
  };
  const auto first = after_headings(*rows);
  for (auto row = rows->cbegin(); row != first; ++row)
    leave_out(row->line, row->cells[0], "a heading");
  rows->erase(rows->begin(), first);

  const auto mark = decimal_mark_of(*rows);
  if (!mark) return fail(mark.error());
  for (const Row& row : *rows) {
    auto tenant = read_tenant(row, *mark);
    if (!tenant) return fail(tenant.error());
    if (row.has_size() != rows->front().has_size())
      return bad_row(row.line, "give a size on every line or on none");
    list.tenants.push_back(std::move(*tenant));
  }
  if (ends_with_total(list.tenants)) {
    leave_out(list.tenants.back().line, list.tenants.back().key, "the sum of the others");
    list.tenants.pop_back();
  }
  return list;
}

}  // namespace pgbraid::routing
