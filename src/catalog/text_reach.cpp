#include "text_reach.h"

#include <algorithm>

#include "builtins.h"

namespace pgbraid::catalog {
namespace {

bool has_only_universal_names(const sql::References& references) {
  return std::ranges::all_of(references.names, [](const auto& entry) {
    const auto& [name, uses] = entry;
    if ((uses & ~(sql::use::kMaybeCall | sql::use::kCall)) != 0) return false;
    return uses != 0 ? is_universal_function(name) : is_universal_type(name);
  });
}

// Even with no names, a statement can make values of the types that its parameters are given, and
// PREPARE reads the constants in a body that is not looked at here.
bool may_make_values(const sql::Reading& reading) {
  return reading.references.has_parameters ||
         std::ranges::any_of(reading.analysis.commands, [](const sql::Command& command) {
           return command.verb == sql::Verb::kRead || command.verb == sql::Verb::kPrepare ||
                  command.verb == sql::Verb::kExecute;
         });
}

}  // namespace

TextReach::TextReach(std::string_view text, sql::Dialect dialect, const Snapshot* snapshot)
    : reading(sql::read_text(text, dialect)), use(sql::transaction_use(text, dialect)) {
  const sql::References& references = reading.references;
  depends_on_catalog = references.opaque || !has_only_universal_names(references);
  all = named = own = own_reach(references, reading.analysis.effects, use);
  if (snapshot == nullptr) {
    for (const auto& [name, uses] : references.names) {
      if (!depends_on_catalog && uses != 0) named.merge(builtin_reach(name));
    }
    all = named;
    return;
  }

  const DependencyGraph& graph = snapshot->graph();
  const auto visit = [&](NameUse name_use, const std::string& name) {
    const auto node = graph.find(name_use, name);
    if (!node) return;
    nodes.push_back(*node);
    all.merge(graph[*node].reach);
    reaches_ddl |= (graph[*node].reach.effects & sql::effect::kDdl) != 0;
    is_void |= snapshot->is_void(*node);
  };
  for_each_use(references, !own.has(trait::kChangesRows | trait::kOpaque), visit);
  if (references.opaque) visit(NameUse::kEvent, "");
  named = all;
  if (depends_on_catalog || may_make_values(reading)) visit(NameUse::kAnywhere, "");
  std::ranges::sort(nodes);

  for (const auto& [name, uses] : references.names) {
    is_void |= snapshot->is_void(name);
    if (is_missing(graph, name, uses)) missing = name;
  }
  if ((all.effects & sql::effect::kNextval) != 0 && graph.caches_sequences &&
      all.has(trait::kCachedSequence | trait::kAnySequence)) {
    all.effects |= sql::effect::kCachedNextval;
  }
}

}  // namespace pgbraid::catalog
