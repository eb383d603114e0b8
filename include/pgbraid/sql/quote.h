#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

// `text` as one string constant, whatever standard_conforming_strings and the client encoding are.
// The text is in the client encoding and ends at its first zero byte.
[[nodiscard]] std::string quote_literal(std::string_view text);

// `name` as one double-quoted identifier. It ends at its first zero byte.
[[nodiscard]] std::string quote_identifier(std::string_view name);

// The names in a list such as search_path, folded and cut as the server does it. Nothing if the
// server would refuse the list.
[[nodiscard]] std::optional<std::vector<std::string>> split_identifier_list(std::string_view list);

}  // namespace pgbraid::sql
