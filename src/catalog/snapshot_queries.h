#pragma once

#include <span>
#include <string>
#include <string_view>

namespace pgbraid::catalog {

// Every row is (use, name, fact, detail, constant), and describes the node (use, name). A fact of
// one letter is an edge to the node (fact, detail); the snapshot's builder reads the other facts.
[[nodiscard]] std::span<const std::string_view> snapshot_queries();

// `query` with pg_catalog before each operator, function, type and pg_* relation, so that no
// client's object can stand in for one. Operators then all bind alike, from the left: the query
// must use parentheses for any other order.
[[nodiscard]] std::string qualified(std::string_view query);

}  // namespace pgbraid::catalog
