#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/sql/analysis.h"
#include "pgbraid/wire/messages.h"

// A check is a statement of the pooler's that runs inside a client's transaction. It returns no row
// and changes nothing, and raises an error if its condition is false. The server then aborts the
// transaction and skips what follows, so nobody has to wait for the answer.
namespace pgbraid::session {

enum class Check : std::uint8_t { kTenant, kParameterTypes };

// The checks of the tenant that go with one text.
struct TenantChecks {
  struct Item {
    std::size_t position = 0;  // It runs once so many of the text's commands have.
    std::string sql;
  };
  std::vector<Item> items;  // By position.
  wire::Error failure;      // What the client is told if one fails.
};

// Passes if the setting is `expected`, or has a value that is not in `empty_values`. The first
// condition is left out if `expected` is nothing, and the second if `empty_values` is empty.
[[nodiscard]] std::string tenant_check(std::string_view setting,
                                       std::optional<std::string_view> expected,
                                       const std::vector<std::string_view>& empty_values);

// For a text that has just been parsed. Passes unless a transaction with the id `since` or a later
// one has defined a column of a relation that the text uses, or a function that it names.
[[nodiscard]] std::string parameter_types_check(std::string_view text, sql::Dialect dialect,
                                                std::uint32_t since);
[[nodiscard]] wire::Error changed_parameter_types();

// Which check has raised this ErrorResponse, if any has.
[[nodiscard]] std::optional<Check> failed_check(std::string_view error_body);

}  // namespace pgbraid::session
