#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pgbraid/sql/references.h"

namespace pgbraid::catalog {

// The ways to use a name; the graph has a node for each name and use. A node stands for all objects
// of that bare name in any schema, so the graph holds under every search_path. The values are the
// letters that the catalog queries return.
enum class NameUse : char {
  kName = 'n',      // Reading the relation, or making a value of the type.
  kWrite = 'w',     // Changing the relation's rows.
  kInsert = 'i',    // Likewise, computing its defaults.
  kCall = 'c',      // Calling the function.
  kField = 'f',     // Calling it on one row, as t.f does.
  kUnary = 'u',     // Calling it on one value of any type, as (x).f does.
  kOperator = 'o',  // Applying the operator.
  kAnywhere = 'a',  // Has no name: code that any expression may run, such as a cast.
  kEvent = 'e',     // Has no name: the event triggers.
};

using Traits = std::uint16_t;
namespace trait {
inline constexpr Traits kOpaque = 1U << 0;
inline constexpr Traits kOwnTransaction = 1U << 1;  // Would answer differently in a batch.
inline constexpr Traits kPrimaryOnly = 1U << 2;
inline constexpr Traits kReadsSetting = 1U << 3;
inline constexpr Traits kCachedSequence = 1U << 4;
inline constexpr Traits kAnySequence = 1U << 5;  // Calls nextval on a sequence we cannot name.
inline constexpr Traits kUserFunction = 1U << 6;
inline constexpr Traits kHiddenSetting = 1U << 7;  // Assigns a setting that we cannot name.
inline constexpr Traits kRowSecurity = 1U << 8;
inline constexpr Traits kPartitions = 1U << 9;
// A standby would not refuse it, but would give another answer than its primary.
inline constexpr Traits kWrongOnStandby = 1U << 10;
}  // namespace trait

// An upper bound on what using an object can do, including through the code that it can run.
struct ReachableEffects {
  sql::Effects effects = 0;
  Traits traits = 0;
  std::vector<std::string> settings;  // Sorted, each once.

  // Adds the other's effects, and returns whether any were new.
  bool merge(const ReachableEffects& other);
};

// The dependencies among a database's objects. An edge leads from the use of a name to whatever
// that use can run, such as from a write of a table to its triggers' functions.
class DependencyGraph {
 public:
  using Id = std::uint32_t;

  // What exists under a node's name. Unlike effects, this does not spread along edges.
  enum class Exists : std::uint8_t { kNothing, kType, kRelation, kFunction };

  struct Node {
    ReachableEffects reach;
    Exists exists = Exists::kNothing;
  };

  // Finds or adds a node.
  Id id(NameUse use_kind, std::string_view name);
  [[nodiscard]] Node& operator[](Id id) { return nodes_[id]; }
  void connect(Id from, Id to) { edges_.emplace_back(to, from); }
  // Computes the transitive closure, so that each node has the effects of all that it leads to. The
  // edges are then dropped.
  void close();

  [[nodiscard]] std::vector<std::string> assigned_settings() const;

  // Returns an empty node for a name that the catalog lacks.
  [[nodiscard]] const Node& find(NameUse use_kind, std::string_view name = {}) const;

  // Whether any sequence has CACHE over 1.
  bool caches_sequences = false;

 private:
  absl::flat_hash_map<std::string, Id> ids_;
  std::vector<Node> nodes_;
  std::vector<std::pair<Id, Id>> edges_;  // (to, from)
};

// Returns what a text or a function body does by itself, leaving `settings` empty.
[[nodiscard]] ReachableEffects own_reach(const sql::Reading& reading);

// Calls visit(aspect, name) for each node that the references lead to.
template <typename Visit>
void for_each_use(const sql::References& references, Visit visit) {
  for (const auto& [name, uses] : references.names) {
    if ((uses & sql::use::kOperator) != 0) visit(NameUse::kOperator, name);
    visit(NameUse::kName, name);
    if ((uses & sql::use::kWrite) != 0) {
      const bool defaults = (uses & sql::use::kInsert) != 0 || references.says_default;
      visit(defaults ? NameUse::kInsert : NameUse::kWrite, name);
    }
    if ((uses & sql::use::kMaybeCall) != 0) visit(NameUse::kCall, name);
    if ((uses & sql::use::kField) != 0) {
      visit(references.scalar_fields ? NameUse::kUnary : NameUse::kField, name);
    }
  }
  visit(NameUse::kAnywhere, std::string());
}

}  // namespace pgbraid::catalog
