#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/hash.h"
#include "pgbraid/sql/transaction_use.h"

namespace pgbraid::catalog {

using Oid = std::uint32_t;

// Objects made after initdb have this OID or a higher one.
inline constexpr Oid kFirstUserOid = 16384;

// An object's use of another. The values are the letters that the catalog queries return.
struct Reference {
  enum class Kind : char {
    kFunction = 'f',
    kOperator = 'o',
    kType = 't',
    kArgumentType = 'a',  // One for each argument of a function, in order.
    kRelation = 'r',
    kWrittenRelation = 'w',
  };

  Kind kind = Kind::kFunction;
  Oid oid = 0;

  auto operator<=>(const Reference&) const = default;
};

// What a pg_node_tree shows beyond the objects that it refers to. The server stores views,
// policies, defaults, constraints and BEGIN ATOMIC bodies in that form.
struct StoredExpression {
  // A call of a built-in function. pg_depend lists none of those.
  struct Call {
    Oid function = 0;
    // The first argument, if it is a constant. It is empty unless that is a short text.
    std::optional<std::string> constant;
    bool third_is_true = false;  // As in a local set_config.

    auto operator<=>(const Call&) const = default;
  };

  [[nodiscard]] Digest digest() const;

  std::vector<Call> calls;  // Sorted, each once.
  sql::TransactionUse use;  // A clock that is read by a call is not shown here.
  bool notifies = false;
  bool reads_system_columns = false;
  bool reads_role = false;     // CURRENT_USER and the like.
  bool converts_text = false;  // It casts a value by way of its text.
};

// Adds the relations and the users' functions in the tree to `references`.
[[nodiscard]] StoredExpression read_stored_expression(std::string_view tree,
                                                      std::vector<Reference>& references);

}  // namespace pgbraid::catalog
