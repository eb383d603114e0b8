#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "reachable_effects.h"

namespace pgbraid::catalog {

// The ways to use a name; the graph has a node for each name and use. A node stands for all objects
// of that bare name in any schema, so the graph holds under every search_path.
enum class NameUse : std::uint8_t {
  kName,      // Reading the relation, or making a value of the type.
  kWrite,     // Changing the relation's rows.
  kInsert,    // Likewise, computing its defaults.
  kAnyUse,    // Naming the relation in a statement that is not a plain read.
  kDomain,    // Running the domain's default and constraints.
  kCall,      // Calling the function.
  kField,     // Calling it on one row, as t.f does.
  kUnary,     // Calling it on one value of any type, as (x).f does.
  kOperator,  // Applying the operator.
  kAnywhere,  // Has no name: code that a text need not name, such as a cast.
  kEvent,     // Has no name: the event triggers.
};

// A client's encoding may differ from the catalog's. So names that agree up to their first
// non-ASCII byte have one key, and share their nodes.
[[nodiscard]] std::string name_key(std::string_view name);

// The dependencies among a database's objects. An edge leads from the use of a name to whatever
// that use can run, such as from a write of a table to its triggers' functions.
//
// Exact edges say what a use does. They would be unsafe alone, because any route that is forgotten
// would be a leak. So coarse edges also carry a mark from dangerous code to all that is near it.
class DependencyGraph {
 public:
  using Id = std::uint32_t;

  // What exists under a node's name. Unlike effects, this does not spread along edges.
  enum class Exists : std::uint8_t { kNothing, kType, kRelation, kFunction };

  enum class EdgeKind : std::uint8_t {
    kExact,       // The source has all the effects of the target.
    kForeignKey,  // Likewise, though the source only keeps a foreign key true.
    kCoarse,      // The source is opaque if the target is dangerous.
  };

  struct Node {
    ReachableEffects reach;
    std::uint64_t identity = 0;  // The sum of those of the objects that it stands for.
    std::uint32_t name = 0;
    NameUse use = NameUse::kName;
    Exists exists = Exists::kNothing;
    bool declared_immutable = false;  // One of its functions is a user's, and IMMUTABLE.
  };

  // Finds or adds a node. That may move the others.
  Id id(NameUse use, std::string_view name);
  // Likewise, for another use of a node's name.
  Id sibling(Id node, NameUse use);
  [[nodiscard]] Node& operator[](Id id) { return nodes_[id]; }
  // `via` describes the object, such as a trigger, that makes the edge. It is called only if the
  // edge is new, and not at all if it is null.
  using Description = absl::FunctionRef<std::string()>;
  void connect(Id from, Id to, EdgeKind kind = EdgeKind::kExact,
               std::optional<Description> via = std::nullopt);
  // Adds effects that a node has by itself. `why` is called if they are the first to be dangerous.
  void add_effects(Id node, const ReachableEffects& effects, Description why);
  // Computes the transitive closure, so that each node has the effects of all that it leads to.
  // Nothing may be added afterwards, and only then may the methods below be called.
  void close();

  [[nodiscard]] std::optional<Id> find(NameUse use, std::string_view name) const;
  [[nodiscard]] Exists exists(NameUse use, std::string_view name) const;
  [[nodiscard]] const Node& operator[](Id id) const { return nodes_[id]; }
  [[nodiscard]] const std::string& name_of(Id id) const { return names_[nodes_[id].name].text; }
  [[nodiscard]] std::vector<std::string> assigned_settings() const;
  [[nodiscard]] bool folds_settings() const { return folds_settings_; }
  [[nodiscard]] std::uint64_t identity() const { return identity_; }

  // The nodes that exact edges lead to from `start`, or nothing if they number over `limit`.
  [[nodiscard]] std::optional<std::vector<Id>> reachable(std::span<const Id> start,
                                                         std::size_t limit,
                                                         bool through_foreign_keys = true) const;
  // Sets the flags of the name's nodes, and of all that lead to them.
  void flag_dependents(std::string_view name, std::vector<bool>& flags) const;
  // The shortest chain of objects from `start` to dangerous code. Empty if there is none.
  [[nodiscard]] std::vector<std::string> explain(const std::vector<Id>& start) const;

  // Whether any sequence has CACHE over 1.
  bool caches_sequences = false;
  // Whether some role may not read pg_roles or pg_auth_members.
  bool hides_roles = false;

 private:
  static constexpr Id kNoNode = UINT32_MAX;
  static constexpr std::size_t kUses = static_cast<std::size_t>(NameUse::kEvent) + 1;

  struct Name {
    std::string text;
    std::array<Id, kUses> nodes;
  };

  struct Edge {
    Id from = 0;
    Id to = 0;
    std::uint32_t via = 0;  // An index into descriptions_.
    EdgeKind kind = EdgeKind::kExact;
  };

  Id node_of(std::uint32_t name, NameUse use);
  [[nodiscard]] bool carries_mark(const Edge& edge) const;
  void spread(std::vector<Id> pending);
  [[nodiscard]] std::string describe(Id node) const;

  absl::flat_hash_map<std::string, std::uint32_t> name_ids_;
  std::vector<Name> names_;
  std::vector<Node> nodes_;
  std::vector<Edge> by_source_;
  std::vector<Edge> by_target_;
  absl::flat_hash_set<std::tuple<Id, Id, EdgeKind>> known_edges_;  // Until close().
  std::vector<std::string> descriptions_{""};
  absl::flat_hash_map<Id, std::string> causes_;  // Why nodes are dangerous by themselves.
  bool folds_settings_ = false;
  std::uint64_t identity_ = 0;
};

// Calls visit(use, name) for each node that the references lead to. Those of a plain read, which
// neither writes nor locks, run no trigger, default or write policy.
template <typename Visit>
void for_each_use(const sql::References& references, bool plain_read, Visit visit) {
  for (const auto& [name, uses] : references.names) {
    if ((uses & sql::use::kOperator) != 0) visit(NameUse::kOperator, name);
    visit(NameUse::kName, name);
    if (!plain_read) visit(NameUse::kAnyUse, name);
    if ((uses & sql::use::kWrite) != 0) {
      const bool defaults = (uses & sql::use::kInsert) != 0 || references.says_default;
      visit(defaults ? NameUse::kInsert : NameUse::kWrite, name);
    }
    if ((uses & sql::use::kMaybeCall) != 0) visit(NameUse::kCall, name);
    if ((uses & sql::use::kField) != 0) {
      visit(references.scalar_fields ? NameUse::kUnary : NameUse::kField, name);
    }
  }
}

[[nodiscard]] bool needs_relation(sql::Uses uses);

// Whether a name that is used so must be a relation's or a function's, and is not.
[[nodiscard]] bool is_missing(const DependencyGraph& graph, const std::string& name,
                              sql::Uses uses);

}  // namespace pgbraid::catalog
