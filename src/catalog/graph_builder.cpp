#include "graph_builder.h"

#include <algorithm>

#include "builtins.h"
#include "code_linker.h"

namespace pgbraid::catalog {
namespace {

// A generic plan locks every partition, which costs more than planning once there are this many.
constexpr int kFewPartitions = 8;

// Adds each source's objects to the graph. Those that others refer to by name come first.
class GraphBuilder {
 public:
  GraphBuilder(const ObjectIndex& index, std::span<const std::string> harmless)
      : index_(index), harmless_(harmless) {}

  DependencyGraph build(const Contents& contents) {
    using Add = void (GraphBuilder::*)(const Object&);
    static constexpr std::pair<Source, Add> kSteps[] = {
        {Source::kRelations, &GraphBuilder::add_relation},
        {Source::kSequences, &GraphBuilder::add_sequence},
        {Source::kTypes, &GraphBuilder::add_type},
        {Source::kCasts, &GraphBuilder::add_cast},
        {Source::kBuiltinFunctions, &GraphBuilder::declare_function},
        {Source::kFunctions, &GraphBuilder::declare_function},
        {Source::kTriggers, &GraphBuilder::add_trigger},
        {Source::kFunctions, &GraphBuilder::define_function},
        {Source::kRules, &GraphBuilder::add_rule},
        {Source::kPolicies, &GraphBuilder::add_policy},
        {Source::kDefaults, &GraphBuilder::add_default},
        {Source::kConstraints, &GraphBuilder::add_constraint},
        {Source::kIndexes, &GraphBuilder::add_index},
        {Source::kStatistics, &GraphBuilder::add_statistics},
        {Source::kInheritance, &GraphBuilder::add_inheritance},
        {Source::kTypedColumns, &GraphBuilder::add_typed_column},
        {Source::kOperators, &GraphBuilder::add_operator},
        {Source::kEventTriggers, &GraphBuilder::add_event_trigger},
        {Source::kOtherCallers, &GraphBuilder::add_other_caller},
    };
    for (const auto& step : kSteps)
      contents.for_each(step.first, [&](const Object& object) { (this->*step.second)(object); });
    return std::move(graph_);
  }

 private:
  using Id = DependencyGraph::Id;
  using Exists = DependencyGraph::Exists;
  static constexpr auto kCoarse = DependencyGraph::EdgeKind::kCoarse;

  Id node(NameUse use, const Object& object) { return graph_.id(use, object.definition->name); }
  Id anywhere() { return graph_.id(NameUse::kAnywhere, ""); }
  void add_traits(Id id, Traits traits) { graph_[id].reach.traits |= traits; }

  // The node for a use of the table that `part` belongs to, unless that table is temporary.
  std::optional<Id> owner(NameUse use, const Object& part) {
    const Object* relation = index_.relation(part.owner);
    return relation != nullptr ? std::optional(node(use, *relation)) : std::nullopt;
  }

  // The server checks a schema's USAGE privilege only as it parses a name.
  void note_schema(Id id, const Object& object) {
    const Object* schema = index_.schema(object.owner);
    if (schema != nullptr && !schema->definition->is("public"))
      add_traits(id, trait::kDependsOnRoles);
  }

  void add_relation(const Object& relation) {
    const Definition& definition = *relation.definition;
    const Id read = node(NameUse::kName, relation);
    graph_[read].identity += relation.identity();
    if (definition.is("composite")) return;
    graph_[read].exists = Exists::kRelation;
    add_traits(read, trait::kMutable | (definition.is("secured") ? trait::kDependsOnRoles : 0));
    note_schema(read, relation);
    graph_.hides_roles |= definition.is("hides_roles");
    if (definition.is("foreign")) {
      graph_.add_effects(read, {0, trait::kOpaque | trait::kPrimaryOnly},
                         [] { return "it is a foreign table"; });
    }
    if (definition.is("unlogged")) add_traits(read, trait::kPrimaryOnly);
    if (definition.is("sequence")) add_traits(read, trait::kPrimaryOnly | trait::kWrongOnStandby);
    const Id write = graph_.sibling(read, NameUse::kWrite);
    const Id insert = graph_.sibling(read, NameUse::kInsert);
    const Id any_use = graph_.sibling(read, NameUse::kAnyUse);
    graph_.connect(insert, write);
    graph_.connect(write, read);
    graph_.connect(write, any_use);
    graph_.connect(any_use, insert, kCoarse);
  }

  void add_sequence(const Object& sequence) {
    const Object* relation = index_.relation(sequence.oid);
    if (relation == nullptr) return;
    const Id id = node(NameUse::kName, *relation);
    graph_[id].identity += sequence.identity();
    if (sequence.definition->is("cached")) {
      add_traits(id, trait::kCachedSequence);
      graph_.caches_sequences = true;
    }
    if (const auto insert = owner(NameUse::kInsert, sequence)) {
      graph_[*insert].reach.merge({sql::effect::kNextval, trait::kVolatile});
      graph_.connect(*insert, id);
    }
  }

  // The code of a type runs wherever a value of it is made, and a parameter or another type can
  // make one with no name in the text.
  Id type_code(const Object& type) {
    const Id code = node(NameUse::kDomain, type);
    graph_.connect(graph_.sibling(code, NameUse::kName), code);
    graph_.connect(anywhere(), code, kCoarse);
    return code;
  }

  void add_type(const Object& type) {
    const Id id = node(NameUse::kName, type);
    graph_[id].identity += type.identity();
    graph_[id].exists = std::max(graph_[id].exists, Exists::kType);
    if (type.oid < kFirstUserOid) return;
    note_schema(id, type);
    if (const Object* element = index_.type(type.target))
      graph_.connect(id, node(NameUse::kName, *element));
    if (!type.definition->is("domain") && type.references.empty()) return;
    // Another type's code has a coarse edge of its own, and a table's row type runs none.
    Object code = type;
    std::erase_if(code.references, [&](const Reference& reference) {
      const Object* base =
          reference.kind == Reference::Kind::kType ? index_.type(reference.oid) : nullptr;
      if (base != nullptr) graph_.connect(id, node(NameUse::kName, *base));
      return base != nullptr;
    });
    linker_.link_expression({type_code(type), "type", &code}, true);
  }

  // Code that a text can run without naming it. `exact` is the node that most likely runs it.
  void add_unnamed_call(Attachment exact, Oid function) {
    graph_[exact.node].identity += exact.object->identity();
    linker_.link_function(exact, function);
    exact.node = anywhere();
    linker_.link_function(exact, function, kCoarse);
  }

  void add_cast(const Object& cast) {
    if (cast.definition->is("implicit") && !cast.references.empty())
      implicit_targets_.insert(cast.references.front().oid);
    const Object* type = index_.type(cast.owner);
    if (type == nullptr) return;
    if (const Object* element = index_.type(type->target)) type = element;
    const Id id = type->oid >= kFirstUserOid ? node(NameUse::kName, *type) : anywhere();
    add_unnamed_call({id, "cast", &cast}, cast.target);
  }

  void add_operator(const Object& user_operator) {
    add_unnamed_call({node(NameUse::kOperator, user_operator), "operator", &user_operator},
                     user_operator.target);
  }

  // A partition key belongs to its table. Whatever else calls a function, of a kind known today or
  // not, may do so in any statement. An index has a source of its own.
  void add_other_caller(const Object& caller) {
    if (caller.definition->name != "pg_class")
      return add_unnamed_call({anywhere(), "an entry of", &caller}, caller.oid);
    if (const auto read = owner(NameUse::kName, caller))
      linker_.link_function({*read, "partition key in", &caller}, caller.oid);
  }

  void add_event_trigger(const Object& trigger) {
    const Id id = graph_.id(NameUse::kEvent, "");
    graph_[id].identity += trigger.identity();
    linker_.link_function({id, "event trigger", &trigger}, trigger.target);
  }

  void declare_function(const Object& function) {
    const Definition& definition = *function.definition;
    const bool builtin = function.oid < kFirstUserOid;
    const Id call = node(NameUse::kCall, function);
    graph_[call].exists = Exists::kFunction;
    if (builtin && definition.is("immutable")) return;
    add_traits(call, builtin ? 0 : trait::kUserFunction);
    note_schema(call, function);
    // The privilege to run a function that the planner inlines is checked only then.
    if (definition.is("sql") && !definition.is("member")) add_traits(call, trait::kDependsOnRoles);
    if (!definition.is("support")) add_traits(call, volatility_traits(definition));
    if (builtin) {
      const ReachableEffects reach = builtin_reach(definition.name);
      graph_.add_effects(call, reach, [&] { return "it " + describe_danger(reach); });
    }

    const Object* argument = index_.type(function.target);
    if (argument == nullptr) return;
    const bool takes_row = argument->definition->is("row") || argument->definition->is("domain") ||
                           argument->definition->is("pseudo") ||
                           implicit_targets_.contains(argument->oid);
    for (const NameUse use : {NameUse::kUnary, NameUse::kField}) {
      if (use == NameUse::kField && !takes_row) continue;
      const Id field = graph_.sibling(call, use);
      builtin ? linker_.link_function({field, "", &function}, function.oid)
              : graph_.connect(field, call);
    }
  }

  [[nodiscard]] bool is_declared_harmless(const Object& function) const {
    const Object* schema = index_.schema(function.owner);
    return std::ranges::any_of(harmless_, [&](std::string_view pattern) {
      if (const std::size_t dot = pattern.find('.'); dot != std::string_view::npos) {
        if (schema == nullptr || schema->definition->name != pattern.substr(0, dot)) return false;
        pattern.remove_prefix(dot + 1);
      }
      return pattern == "*" || pattern == function.definition->name;
    });
  }

  // Whether it is one of those that `pgbraid tenant-sql` installs.
  [[nodiscard]] bool checks_seal(const Object& function) const {
    const Definition& definition = *function.definition;
    const Object* schema = index_.schema(function.owner);
    return schema != nullptr && schema->definition->name == "pgbraid" &&
           sql::is_among(definition.name, "tenant tenants") && definition.routine &&
           definition.routine->understood() &&
           definition.routine->references.names.contains("seal_keys");
  }

  void define_function(const Object& function) {
    const Definition& definition = *function.definition;
    const Id call = node(NameUse::kCall, function);
    if (is_trusted_compiled(definition)) {
      graph_[call].identity += function.identity();
      return add_traits(call, trusted_compiled_traits(definition));
    }
    linker_.link_expression({call, "", &function});
    const bool harmless = is_declared_harmless(function);
    graph_[call].identity += harmless ? 1 : 0;
    if (!defined_.emplace(&definition, harmless).second || definition.is("aggregate")) return;

    // An extension is trusted to mean the same under all settings.
    if (!definition.is("member")) {
      graph_[call].declared_immutable |= definition.is("immutable");
      if (definition.routine && definition.routine->has_fragile_constant)
        add_traits(call, trait::kFragileConstant);
    }
    for (const std::string& setting : definition.words) {
      // A SET clause for search_path is how careful functions are written, and names no tenant.
      // Nor do those that keep a function's plans from being printed.
      if (setting != "search_path" && setting != "client_min_messages" &&
          !setting.starts_with("debug_print_"))
        graph_[call].reach.merge({0, 0, {setting}});
      if (setting == "lock_timeout") add_traits(call, trait::kOwnTransaction);
    }
    // A BEGIN ATOMIC body has no text, and was among the stored expressions above.
    const bool understood =
        definition.routine ? definition.routine->understood() : definition.is("sql");
    if (checks_seal(function)) {
      // The keys and the time decide only whether it raises an error. The cache serves no seal but
      // the pooler's own, which passes.
      sql::Routine passing = *definition.routine;
      for (const char* name : {"seal_keys", "clock_timestamp"})
        passing.references.names.erase(name);
      linker_.link_routine(call, passing, harmless);
    } else if (definition.routine) {
      linker_.link_routine(call, *definition.routine, harmless);
    }
    if (understood) return;
    ReachableEffects reach{sql::effects_of_call(definition.name), trait::kUnread};
    if (!harmless) reach.traits |= trait::kOpaque;
    if (harmless && definition.is("volatile")) reach.traits |= trait::kMayChangeRows;
    if (harmless && !definition.is("immutable")) reach.traits |= trait::kStoresClock;
    graph_.add_effects(call, reach, [] { return "it is not written in SQL or PL/pgSQL"; });
  }

  void add_trigger(const Object& trigger) {
    for (const std::string& name : trigger.definition->words) linker_.add_transition_table(name);
    const auto write = owner(NameUse::kWrite, trigger);
    if (!write) return;
    if (trigger.definition->is("deferred")) add_traits(*write, trait::kDeferred);
    if (trigger.definition->is("conditional")) add_traits(*write, trait::kComparesColumns);
    linker_.link_expression({*write, "trigger", &trigger});
    linker_.link_function({*write, "trigger", &trigger}, trigger.target);
    // A trusted trigger that is written in C, such as moddatetime, may store the clock.
    const Object* function = index_.function(trigger.target);
    if (function != nullptr && function->definition->is("compiled"))
      add_traits(*write, trait::kStoresClock);
  }

  void add_rule(const Object& rule) {
    const Object* relation = index_.relation(rule.owner);
    if (relation == nullptr || relation->definition->is("materialized")) return;
    const Attachment write{node(NameUse::kWrite, *relation), "rule", &rule};
    if (!rule.definition->is("view")) {
      graph_.add_effects(write.node, {0, trait::kOpaque},
                         [&] { return "it has " + write.describe(); });
      linker_.link_expression(write);
      return linker_.link_relations(write, NameUse::kInsert);
    }
    // A view passes writes and row locks on to its tables.
    linker_.link_expression({node(NameUse::kName, *relation), "view", &rule});
    for (const NameUse use : {NameUse::kWrite, NameUse::kInsert})
      linker_.link_relations({node(use, *relation), "view", &rule}, use);
  }

  void add_policy(const Object& policy) {
    const NameUse use = policy.definition->is("read") ? NameUse::kName : NameUse::kWrite;
    if (const auto id = owner(use, policy)) linker_.link_expression({*id, "policy", &policy});
  }

  void add_default(const Object& column) {
    const Definition& definition = *column.definition;
    const bool generated = !definition.is("default");
    const NameUse use = !generated                ? NameUse::kInsert
                        : definition.is("stored") ? NameUse::kWrite
                                                  : NameUse::kName;
    if (const auto id = owner(use, column))
      linker_.link_expression({*id, generated ? "generated column" : "default", &column}, true);
  }

  void add_constraint(const Object& constraint) {
    const Definition& definition = *constraint.definition;
    if (definition.is("domain")) {
      if (const Object* domain = index_.type(constraint.owner))
        linker_.link_expression({type_code(*domain), "constraint", &constraint});
      return;
    }
    const auto write = owner(NameUse::kWrite, constraint);
    if (!write) return;
    if (!definition.is("check")) return add_foreign_key(*write, constraint);
    linker_.link_expression({*write, "constraint", &constraint});
    // To exclude a table from a read, the planner may inline and fold a constraint's functions.
    const Attachment read{graph_.sibling(*write, NameUse::kName), "constraint", &constraint};
    for (const auto& [kind, oid] : constraint.references) {
      const Object* function = kind == Reference::Kind::kFunction ? index_.function(oid) : nullptr;
      if (function == nullptr) continue;
      const bool folded = function->definition->is("immutable");
      linker_.link_function(read, oid, folded ? DependencyGraph::EdgeKind::kExact : kCoarse);
    }
  }

  void add_foreign_key(Id write, const Object& key) {
    const Object* referenced = index_.relation(key.target);
    if (referenced == nullptr) return;
    graph_[write].identity += key.identity();
    const auto via = [&key] { return "foreign key " + key.definition->name; };
    const auto kind = DependencyGraph::EdgeKind::kForeignKey;
    graph_.connect(write, node(NameUse::kName, *referenced), kind, via);
    const NameUse action = key.definition->is("sets_default") ? NameUse::kInsert
                           : key.definition->is("cascades")   ? NameUse::kWrite
                                                              : NameUse::kName;
    const Id change = node(NameUse::kWrite, *referenced);
    graph_.connect(change, graph_.sibling(write, action), kind, via);
  }

  // The planner folds the functions in an index or a statistics object even for a read.
  void add_index(const Object& index) {
    const auto read = owner(NameUse::kName, index);
    if (!read) return;
    linker_.link_expression({*read, "index", &index});
    if (index.definition->is("time_key"))
      add_traits(graph_.sibling(*read, NameUse::kWrite), trait::kTimeKey);
  }

  void add_statistics(const Object& statistics) {
    if (const auto read = owner(NameUse::kName, statistics))
      linker_.link_expression({*read, "statistics", &statistics});
  }

  void add_inheritance(const Object& link) {
    const Object* parent = index_.relation(link.owner);
    const Object* child = index_.relation(link.oid);
    if (parent == nullptr || child == nullptr) return;
    const auto connect = [this](NameUse use, const Object& from, const Object& to) {
      const Id source = node(use, from);
      graph_.connect(source, node(use, to));
    };
    connect(NameUse::kName, *parent, *child);
    connect(NameUse::kWrite, *parent, *child);
    connect(NameUse::kName, *child, *parent);    // For the partition key.
    connect(NameUse::kInsert, *child, *parent);  // For an identity column.
    connect(NameUse::kAnyUse, *child, *parent);
    const Id read = node(NameUse::kName, *parent);
    graph_[read].identity += link.identity();
    if (++children_[parent->oid] > kFewPartitions) add_traits(read, trait::kManyPartitions);
  }

  void add_typed_column(const Object& column) {
    const Object* type = index_.type(column.oid);
    const auto read = owner(NameUse::kName, column);
    if (type == nullptr || !read) return;
    graph_[*read].identity += column.identity();
    graph_.connect(*read, node(NameUse::kName, *type));
  }

  const ObjectIndex& index_;
  std::span<const std::string> harmless_;
  DependencyGraph graph_;
  CodeLinker linker_{graph_, index_};
  absl::flat_hash_set<Oid> implicit_targets_;  // The types that users' implicit casts lead to.
  absl::flat_hash_set<std::pair<const Definition*, bool>> defined_;
  absl::flat_hash_map<Oid, int> children_;
};

}  // namespace

DependencyGraph build_graph(const Contents& contents, const ObjectIndex& index,
                            std::span<const std::string> harmless) {
  return GraphBuilder(index, harmless).build(contents);
}

}  // namespace pgbraid::catalog
