#include "pgbraid/catalog/stored_expression.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

// A tree looks like {FUNCEXPR :funcid 1299 ... :args ({CONST ...} {VAR ...})}. In its names a
// backslash precedes every blank and bracket, and its constants are printed as decimal bytes, so no
// user's text can pass for a part of the structure.

namespace pgbraid::catalog {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr int kTextType = 25;

// Calls `visit` with the rest of the tree after each `label`.
template <typename Visit>
void after_each(std::string_view tree, std::string_view label, Visit visit) {
  for (std::size_t at = tree.find(label); at != kNowhere; at = tree.find(label, at)) {
    at += label.size();
    visit(tree.substr(at));
  }
}

std::int64_t leading_number(std::string_view text) {
  std::int64_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

// The text after `label` in the node that `node` starts in, before any child. Empty if it is
// absent.
std::string_view field(std::string_view node, std::string_view label) {
  const std::size_t at = node.substr(0, node.find_first_of("{}", 1)).find(label);
  return at == kNowhere ? std::string_view() : node.substr(at + label.size());
}

// From the start of one argument to that of the next. Empty if that is far away.
std::string_view next_argument(std::string_view arguments) {
  constexpr std::size_t kLongestArgument = 1 << 16;
  int depth = 0;
  for (std::size_t i = 0; i + 1 < std::min(arguments.size(), kLongestArgument); ++i) {
    if (arguments[i] == '\\') {
      ++i;
    } else if (arguments[i] == '{') {
      ++depth;
    } else if (arguments[i] == '}' && --depth == 0) {
      return arguments.substr(i + 2);
    }
  }
  return {};
}

// The bytes of the constant that `node` starts with, or nothing if it is another node or NULL.
std::optional<std::string> constant_bytes(std::string_view node) {
  if (!node.starts_with("{CONST ")) return std::nullopt;
  std::string_view printed = field(node, " [ ");
  if (printed.empty()) return std::nullopt;
  std::string bytes;
  while (!printed.empty() && !printed.starts_with(']')) {
    bytes += static_cast<char>(leading_number(printed));
    printed.remove_prefix(std::min(printed.find(' '), printed.size() - 1) + 1);
  }
  return bytes;
}

// Likewise for a text, whose first four bytes are its length. Any other constant gives "".
std::optional<std::string> constant_text(std::string_view node) {
  constexpr std::size_t kLongestText = 200;
  auto bytes = constant_bytes(node);
  if (!bytes) return std::nullopt;
  const bool text = leading_number(field(node, ":consttype ")) == kTextType;
  return text && bytes->size() <= kLongestText ? bytes->erase(0, 4) : "";
}

StoredExpression::Call read_call(Oid function, std::string_view node) {
  constexpr Oid kSetConfig = 2078;
  const std::string_view arguments = field(node, ":args (");
  StoredExpression::Call call{function, constant_text(arguments)};
  if (function == kSetConfig) {
    const auto flag = constant_bytes(next_argument(next_argument(arguments)));
    call.third_is_true = flag && flag->find_first_not_of('\0') != kNowhere;
  }
  return call;
}

}  // namespace

Digest StoredExpression::digest() const {
  std::string all = fmt::format("{} {} {} {} {} {} {} {}", static_cast<int>(use.clock), use.locks,
                                use.handles_conflicts, use.returns_update, notifies,
                                reads_system_columns, reads_role, converts_text);
  for (const Call& call : calls) {
    all += fmt::format(" {} {} {}", call.function, call.third_is_true, call.constant.value_or("?"));
  }
  return pgbraid::digest(all);
}

StoredExpression read_stored_expression(std::string_view tree, std::vector<Reference>& references) {
  StoredExpression expression;
  if (tree.empty()) return expression;
  const auto add_call = [&](std::string_view node) {
    const auto function = static_cast<Oid>(leading_number(node));
    if (function >= kFirstUserOid)
      return references.push_back({Reference::Kind::kFunction, function});
    expression.calls.push_back(read_call(function, node));
  };
  after_each(tree, "{FUNCEXPR :funcid ", add_call);
  after_each(tree, "{TABLESAMPLECLAUSE :tsmhandler ", add_call);
  std::ranges::sort(expression.calls);
  expression.calls.erase(std::ranges::unique(expression.calls).begin(), expression.calls.end());

  after_each(tree, " :relid ", [&](std::string_view node) {
    constexpr int kRowExclusiveLock = 3;
    const bool written = leading_number(field(node, ":rellockmode ")) >= kRowExclusiveLock;
    if (const auto relation = static_cast<Oid>(leading_number(node))) {
      references.push_back(
          {written ? Reference::Kind::kWrittenRelation : Reference::Kind::kRelation, relation});
    }
  });
  after_each(tree, "{SQLVALUEFUNCTION :op ", [&](std::string_view node) {
    constexpr int kLastClockValue = 8;  // From CURRENT_DATE to LOCALTIMESTAMP(n).
    if (leading_number(node) > kLastClockValue) {
      expression.reads_role = true;
    } else {
      expression.use.clock = sql::ClockUse::kObserved;
    }
  });
  after_each(tree, " :varattno -", [&](std::string_view node) {
    const std::int64_t column = leading_number(node);  // xmin, cmin, xmax and cmax are -2 to -5.
    expression.reads_system_columns |= column >= 2 && column <= 5;
  });
  after_each(tree, "{CONST ", [&](std::string_view node) {
    const std::string_view whole = tree.substr(tree.size() - node.size() - sizeof "{CONST");
    if (leading_number(field(whole, ":consttype ")) == kTextType &&
        sql::names_relative_time(constant_text(whole).value_or(""))) {
      expression.use.clock = sql::ClockUse::kObserved;
    }
  });
  const auto has = [tree](std::string_view text) { return tree.find(text) != kNowhere; };
  expression.use.locks = has(":hasForUpdate true");
  expression.use.handles_conflicts = has(":onConflict {") || has(":mergeActionList (");
  expression.use.returns_update = has(":returningList (");
  expression.notifies = has("{NOTIFY");
  expression.converts_text = has("{COERCEVIAIO");
  return expression;
}

}  // namespace pgbraid::catalog
