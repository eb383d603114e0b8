#include "code_linker.h"

#include <fmt/format.h>

#include <algorithm>

#include "builtins.h"

namespace pgbraid::catalog {
namespace {

using EdgeKind = DependencyGraph::EdgeKind;

bool is_clock_function(const Definition& builtin) {
  return (builtin.is("arguments=0") && sql::reads_clock(builtin.name, 0)) ||
         (builtin.is("arguments=1") && sql::reads_clock(builtin.name, 1));
}

}  // namespace

std::string Attachment::describe() const {
  if (kind.empty()) return "function " + object->definition->name;
  const std::string& name = object->definition->name;
  return name.empty() ? std::string(kind) : fmt::format("{} {}", kind, name);
}

void CodeLinker::connect(const Attachment& from, NameUse use, const Object& to, EdgeKind kind) {
  const auto via = [&from] { return from.describe(); };
  graph_.connect(from.node, graph_.id(use, to.definition->name), kind, via);
}

void CodeLinker::link_builtin(const Attachment& from, const Definition& function,
                              const StoredExpression::Call& call, bool stored) {
  if (function.is("immutable")) return;
  ReachableEffects reach = builtin_call_reach(function.name, call);
  reach.traits |= volatility_traits(function);
  if (is_clock_function(function))
    reach.traits |= stored ? trait::kStoresClock : trait::kObservesClock;
  graph_.add_effects(from.node, reach, [&] {
    return fmt::format("{} calls {}, which {}", from.describe(), function.name,
                       describe_danger(reach));
  });
}

void CodeLinker::link_function(const Attachment& from, Oid function, EdgeKind kind) {
  if (function == 0) return;
  const Object* callee = index_.function(function);
  if (callee == nullptr) {
    graph_.add_effects(from.node, {0, trait::kOpaque}, [&] {
      return from.describe() + " calls a function that is temporary, or has just been changed";
    });
  } else if (function >= kFirstUserOid) {
    if (!is_trusted_compiled(*callee->definition))
      return connect(from, NameUse::kCall, *callee, kind);
    if (kind == EdgeKind::kExact)
      graph_[from.node].reach.traits |= trusted_compiled_traits(*callee->definition);
  } else if (kind == EdgeKind::kExact) {
    link_builtin(from, *callee->definition, {}, false);
  } else if (!callee->definition->is("immutable")) {
    const ReachableEffects reach = builtin_call_reach(callee->definition->name, {});
    if (reach.dangerous()) {
      graph_.add_effects(from.node, {0, trait::kOpaque}, [&] {
        return fmt::format("{} calls {}", from.describe(), callee->definition->name);
      });
    }
  }
}

bool CodeLinker::only_converts_time(const Object& object) const {
  const StoredExpression& expression = object.definition->expression;
  const auto converts = [this](const StoredExpression::Call& call) {
    const Object* function = index_.function(call.function);
    return function != nullptr && (sql::reads_clock(function->definition->name, 0) ||
                                   sql::converts_time(function->definition->name));
  };
  return object.references.empty() && !expression.converts_text &&
         std::ranges::all_of(expression.calls, converts);
}

void CodeLinker::link_expression(const Attachment& from, bool stored) {
  const Object& object = *from.object;
  const StoredExpression& expression = object.definition->expression;
  graph_[from.node].identity += object.identity();
  stored = stored && only_converts_time(object);
  if (!object.references.empty() || linked_.emplace(from.node, object.definition.get()).second) {
    sql::TransactionUse use = expression.use;
    if (stored) use.clock = std::min(use.clock, sql::ClockUse::kStored);
    ReachableEffects& reach = graph_[from.node].reach;
    reach.traits |= traits_of(use) | (expression.reads_role ? trait::kMutable : 0) |
                    (expression.reads_system_columns ? trait::kSystemColumns : 0);
    if (expression.notifies) reach.effects |= sql::effect::kNotify;
    for (const StoredExpression::Call& call : expression.calls) {
      const Object* function = index_.function(call.function);
      function != nullptr ? link_builtin(from, *function->definition, call, stored)
                          : link_function(from, call.function);
    }
  }

  link_relations(from, expression.use.locks ? NameUse::kAnyUse : NameUse::kName);
  for (const auto& [kind, oid] : object.references) {
    if (kind == Reference::Kind::kFunction) link_function(from, oid);
    if (kind == Reference::Kind::kOperator) {
      if (const Object* used = index_.user_operator(oid)) link_function(from, used->target);
    }
    if (kind == Reference::Kind::kType && oid >= kFirstUserOid) {
      if (const Object* type = index_.type(oid)) connect(from, NameUse::kName, *type);
    }
  }
}

void CodeLinker::link_relations(const Attachment& from, NameUse use) {
  for (const auto& [kind, oid] : from.object->references) {
    const bool written = kind == Reference::Kind::kWrittenRelation;
    if (!written && kind != Reference::Kind::kRelation) continue;
    const Object* relation = index_.relation(oid);
    if (relation == nullptr) continue;  // An index, or a change that the next scan will see.
    connect(from, use, *relation);
    connect(from, written ? NameUse::kInsert : NameUse::kName, *relation);
    if (written) graph_[from.node].reach.traits |= trait::kChangesRows;
  }
}

void CodeLinker::link_routine(DependencyGraph::Id node, const sql::Routine& routine,
                              bool declared_harmless) {
  ReachableEffects reach = own_reach(routine.references, routine.effects, routine.use);
  for (const std::string& name : routine.settings) {
    reach.merge(name.empty() ? ReachableEffects{0, trait::kHiddenSetting}
                             : ReachableEffects{0, 0, {name}});
  }
  std::string obstacle = routine.obstacle;
  for (const auto& [name, uses] : routine.references.names) {
    if (obstacle.empty() && is_missing(graph_, name, uses) && !transition_tables_.contains(name))
      obstacle = fmt::format("it uses {}, which is temporary or does not exist", name);
  }
  reach.traits &= ~trait::kOpaque;
  if (!obstacle.empty() && !declared_harmless) reach.traits |= trait::kOpaque;
  graph_.add_effects(node, reach, [&] { return obstacle; });

  const bool plain_read = obstacle.empty() && !reach.has(trait::kChangesRows);
  for_each_use(routine.references, plain_read, [&](NameUse use, const std::string& name) {
    if (use != NameUse::kAnyUse || graph_.find(use, name))
      graph_.connect(node, graph_.id(use, name));
  });
  if ((reach.effects & sql::effect::kDdl) != 0)
    graph_.connect(node, graph_.id(NameUse::kEvent, ""));
}

}  // namespace pgbraid::catalog
