#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

// Quotes `text` as one string constant, whatever standard_conforming_strings and the client
// encoding are. The text is in the client encoding and ends at its first zero byte.
[[nodiscard]] std::string quote_literal(std::string_view text);

// Quotes `name` as one identifier. The name ends at its first zero byte.
[[nodiscard]] std::string quote_identifier(std::string_view name);

// Splits a list such as search_path, and folds and truncates its names as the server does. Returns
// nothing if the server would refuse the list.
[[nodiscard]] std::optional<std::vector<std::string>> split_identifier_list(std::string_view list);

}  // namespace pgbraid::sql
