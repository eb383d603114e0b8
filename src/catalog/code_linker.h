#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>
#include <string_view>

#include "graph.h"
#include "object_index.h"

namespace pgbraid::catalog {

// Where a piece of code hangs in the graph.
struct Attachment {
  DependencyGraph::Id node = 0;
  std::string_view kind;  // Such as "trigger". It is empty for a function's own code.
  const Object* object = nullptr;

  // Such as "trigger audit".
  [[nodiscard]] std::string describe() const;
};

// Gives a node the effects of some code, and edges to all that the code uses.
class CodeLinker {
 public:
  CodeLinker(DependencyGraph& graph, const ObjectIndex& index) : graph_(graph), index_(index) {}

  void link_function(const Attachment& from, Oid function,
                     DependencyGraph::EdgeKind kind = DependencyGraph::EdgeKind::kExact);
  // For the attachment's object: its stored expression and its references. If `stored`, the
  // expression's value goes into a column.
  void link_expression(const Attachment& from, bool stored = false);
  // Connects each relation among the object's references, as `use`.
  void link_relations(const Attachment& from, NameUse use);
  // For a function's text. Every relation and function must be in the graph by now.
  void link_routine(DependencyGraph::Id node, const sql::Routine& routine, bool declared_harmless);
  void add_transition_table(const std::string& name) { transition_tables_.insert(name); }

 private:
  void connect(const Attachment& from, NameUse use, const Object& to,
               DependencyGraph::EdgeKind kind = DependencyGraph::EdgeKind::kExact);
  void link_builtin(const Attachment& from, const Definition& function,
                    const StoredExpression::Call& call, bool stored);
  [[nodiscard]] bool only_converts_time(const Object& object) const;

  DependencyGraph& graph_;
  const ObjectIndex& index_;
  absl::flat_hash_set<std::string> transition_tables_;
  // Each schema's copy of a definition would add the same effects again.
  absl::flat_hash_set<std::pair<DependencyGraph::Id, const Definition*>> linked_;
};

}  // namespace pgbraid::catalog
