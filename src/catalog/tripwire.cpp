#include "tripwire.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "pgbraid/sql/lexer.h"
#include "pgbraid/sql/qualify.h"
#include "pgbraid/sql/quote.h"
#include "sources.h"

// The server records which relations and functions a prepared statement mentions, even in a branch
// that is never planned, and analyses it anew when one of them changes. It does the same after any
// change to a schema or an operator. That costs nothing until it happens. What cannot be mentioned
// is polled, which costs about a microsecond for each object at every execution.

namespace pgbraid::catalog {
namespace {

constexpr std::size_t kMostWatchedRelations = 2000;
constexpr std::size_t kMostWatchedCalls = 400;
constexpr std::size_t kMostPolled = 32;  // Of functions, and again of domains.

// The objects that share a node. A node is watched only if all of them are.
struct NameGroup {
  DependencyGraph::Id node = 0;
  std::vector<const Object*> objects;
};

// Groups the users' objects of a source. The groups that cost least to watch come first, and among
// those the oldest, so that a new object does not push out another.
template <typename Wanted>
std::vector<NameGroup> group_by_name(const Contents& contents, Source source, NameUse use,
                                     DependencyGraph& graph, Wanted wanted) {
  absl::flat_hash_map<DependencyGraph::Id, std::size_t> places;
  std::vector<NameGroup> groups;
  contents.for_each(source, [&](const Object& object) {
    if (object.oid < kFirstUserOid || !wanted(*object.definition)) return;
    const DependencyGraph::Id node = graph.id(use, object.definition->name);
    const auto [place, added] = places.emplace(node, groups.size());
    if (added) groups.push_back({node});
    groups[place->second].objects.push_back(&object);
  });
  std::ranges::sort(groups, {}, [&graph](const NameGroup& group) {
    return std::tuple(graph[group.node].reach.dangerous(), group.objects.size(),
                      group.objects.front()->oid);
  });
  return groups;
}

// Moves the group's objects to `chosen` if there is room.
bool choose(const NameGroup& group, std::size_t limit, std::vector<const Object*>& chosen) {
  if (chosen.size() + group.objects.size() > limit) return false;
  chosen.insert(chosen.end(), group.objects.begin(), group.objects.end());
  return true;
}

// The qualified name of a function or type, if every role can write it in every encoding.
std::optional<std::string> public_name(const Object* object, const ObjectIndex& index) {
  const Object* schema = object != nullptr ? index.schema(object->owner) : nullptr;
  if (schema == nullptr || !schema->definition->is("public")) return std::nullopt;
  const std::string name = sql::quote_identifier(schema->definition->name) + "." +
                           sql::quote_identifier(object->definition->name);
  return std::ranges::all_of(name, sql::is_ascii) ? std::optional(name) : std::nullopt;
}

// A call that can only mean this function. It is never run, so it needs no EXECUTE privilege.
std::optional<std::string> call_of(const Object& function, const ObjectIndex& index) {
  const auto name = public_name(&function, index);
  if (!name || !function.definition->is("function")) return std::nullopt;
  std::vector<std::string> arguments;
  for (const auto& [kind, oid] : function.references) {
    if (kind != Reference::Kind::kArgumentType) continue;
    const Object* type = index.type(oid);
    const auto type_name = public_name(type, index);
    if (!type_name || type->definition->is("pseudo")) return std::nullopt;
    arguments.push_back("NULL::" + *type_name);
  }
  if (function.definition->is("variadic") && !arguments.empty())
    arguments.back().insert(0, "VARIADIC ");
  return fmt::format("{}({}) IS NULL", *name, fmt::join(arguments, ","));
}

bool choose_calls(const NameGroup& group, const ObjectIndex& index,
                  std::vector<std::string>& calls) {
  if (calls.size() + group.objects.size() > kMostWatchedCalls) return false;
  std::vector<std::string> added;
  for (const Object* function : group.objects) {
    // With optional arguments, a call may fit two functions in one schema equally well.
    const auto is_rival = [function](const Object* other) {
      return other != function && other->owner == function->owner &&
             other->definition->is("optional_arguments");
    };
    auto call = call_of(*function, index);
    if (!call || std::ranges::any_of(group.objects, is_rival)) return false;
    added.push_back(std::move(*call));
  }
  calls.insert(calls.end(), added.begin(), added.end());
  return true;
}

// A condition that one of these rows of `table` has been updated or deleted.
std::string any_changed(std::string_view table, const std::vector<const Object*>& objects) {
  std::vector<Oid> oids;
  std::uint64_t sum = 0;
  for (const Object* object : objects) {
    oids.push_back(object->oid);
    sum += object->xmin;
  }
  return fmt::format(
      "((SELECT COALESCE(sum(xmin::text::int8), 0) FROM {} WHERE oid = ANY ('{{{}}}')) <> {})",
      table, fmt::join(oids, ","), sum);
}

// A condition that `table` has a row with an OID over `highest` for which `wanted` holds. The ORDER
// BY keeps the planner to the index, and starts it at the end, where such rows are.
std::string any_added(std::string_view table, Oid highest, std::string_view wanted = "true") {
  return fmt::format(
      "((SELECT oid FROM {} WHERE (oid > '{}') AND {} ORDER BY oid DESC LIMIT 1) IS NOT NULL)",
      table, highest, wanted);
}

}  // namespace

TripwireSql lay_tripwire(const Contents& contents, const ObjectIndex& index,
                         DependencyGraph& graph) {
  const auto leave_out = [&graph](const NameGroup& group) {
    graph[group.node].reach.traits |= trait::kUnwatched;
  };
  std::vector<const Object*> relations;
  const auto runs_code = [](const Definition& relation) { return !relation.is("sequence"); };
  for (const auto& group :
       group_by_name(contents, Source::kRelations, NameUse::kName, graph, runs_code)) {
    if (!choose(group, kMostWatchedRelations, relations)) leave_out(group);
  }

  // Only a superuser can change an extension's own functions.
  std::vector<std::string> calls;
  std::vector<const Object*> polled_functions;
  const auto is_users = [](const Definition& function) { return !function.is("member"); };
  for (const auto& group :
       group_by_name(contents, Source::kFunctions, NameUse::kCall, graph, is_users)) {
    if (choose_calls(group, index, calls)) continue;
    // A dangerous function matters too, because it may be renamed to overload a harmless one.
    if (!choose(group, kMostPolled, polled_functions)) leave_out(group);
  }

  std::vector<const Object*> domains;
  const auto is_domain = [](const Definition& type) { return type.is("domain"); };
  const auto domain_groups =
      group_by_name(contents, Source::kTypes, NameUse::kName, graph, is_domain);
  for (const auto& group : domain_groups) {
    if (!choose(group, kMostPolled, domains)) leave_out(group);
  }

  // A new relation has a new row type, so pg_type shows that too.
  const Horizon& horizon = contents.horizon;
  if (horizon.wrapped) graph[graph.id(NameUse::kAnywhere, "")].reach.traits |= trait::kUnwatched;
  std::vector<std::string> additions{
      any_added("pg_proc", horizon.function, is_permanent_schema("pronamespace")),
      any_added("pg_type", horizon.type, is_permanent_schema("typnamespace")),
      any_added("pg_cast", horizon.cast)};
  if (!domain_groups.empty()) {
    additions.push_back(any_added("pg_constraint", horizon.constraint,
                                  "(contypid <> '0') AND " + is_permanent_schema("connamespace")));
  }
  if (!domains.empty()) additions.push_back(any_changed("pg_type", domains));
  if (!polled_functions.empty()) additions.push_back(any_changed("pg_proc", polled_functions));
  for (const std::uint64_t transaction : horizon.pending) {
    additions.push_back(
        fmt::format("txid_visible_in_snapshot({}, txid_current_snapshot())", transaction));
  }

  std::string oids = "NULL::pg_catalog.oid";
  for (const Object* relation : relations) oids += fmt::format(",'{}'", relation->oid);
  TripwireSql tripwire;
  // Only a subquery may call a function that returns a set.
  tripwire.watch = fmt::format(
      "CASE WHEN false THEN (SELECT ARRAY[{}] FROM (SELECT {}) AS calls)::pg_catalog.text END",
      oids, fmt::join(calls, ","));
  tripwire.additions = sql::qualified(fmt::format("({})", fmt::join(additions, " OR ")));
  tripwire.id = chain(digest(tripwire.watch), tripwire.additions);
  return tripwire;
}

}  // namespace pgbraid::catalog
