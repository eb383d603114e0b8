#include "pgbraid/cache/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "pgbraid/sql/lexer.h"
#include "tenant_condition.h"

namespace pgbraid::cache {
namespace {

using Json = nlohmann::json;

// Each of these gives only the rows of its table that meet all its conditions.
bool is_plain_scan(std::string_view type) {
  return type == "Seq Scan" || type == "Index Scan" || type == "Index Only Scan" ||
         type == "Bitmap Heap Scan";
}

std::vector<const Json*> nodes_of(const Json& root) {
  std::vector<const Json*> nodes{&root};
  for (std::size_t next = 0; next < nodes.size(); ++next) {
    const Json& node = *nodes[next];
    if (!node.contains("Plans")) continue;
    for (const Json& child : node.at("Plans")) nodes.push_back(&child);
  }
  return nodes;
}

InitPlans init_plans_among(const std::vector<const Json*>& nodes) {
  constexpr std::string_view kReturns = " (returns ";
  InitPlans plans;
  for (const Json* node : nodes) {
    const std::string name = node->value("Subplan Name", "");
    if (!name.starts_with("InitPlan ") || node->value("Node Type", "") != "Result" ||
        node->contains("Plans") || node->value("Output", Json::array()).size() != 1) {
      continue;
    }
    const std::size_t returns = name.find(kReturns);
    const std::size_t start = returns + kReturns.size();
    plans[returns == std::string::npos ? fmt::format("({}).col1", name)
                                       : name.substr(start, name.size() - start - 1)] =
        node->at("Output").at(0).get<std::string>();
  }
  return plans;
}

class DependencyFinder {
 public:
  DependencyFinder(const Tables& tables, SettingLookup setting)
      : tables_(tables), setting_(setting) {}

  [[nodiscard]] Result<> add_plan(const Json& root) {
    const std::vector<const Json*> nodes = nodes_of(root);
    init_plans_ = init_plans_among(nodes);
    for (const Json* node : nodes) {
      const std::string type = node->at("Node Type");
      const bool scans = node->contains("Relation Name");
      if (scans ? !is_plain_scan(type) : type == "Custom Scan" || type == "Foreign Scan")
        return fail(fmt::format("its plan has a {}", type));
      if (auto added = scans ? add_scan(*node) : Result<>(); !added) return added;
    }
    return {};
  }

  // Views and partitioned tables have no rows of their own, and what they read is named too.
  [[nodiscard]] Result<> add_read_by_code(const std::string& name) {
    if (!std::ranges::all_of(name, sql::is_ascii))
      return fail("a function reads a relation whose name is not ASCII");
    for (const Table& table : tables_.named(name)) {
      if (table.gap != Table::Gap::kNone) return fail(table.obstacle());
      add_whole(table);
    }
    return {};
  }

  [[nodiscard]] Result<Dependencies> finish() {
    std::vector<Scope>& scopes = found_.scopes;
    if (scopes.empty()) return fail("it reads no table");
    std::ranges::sort(scopes);
    scopes.erase(std::ranges::unique(scopes).begin(), scopes.end());
    scopes.shrink_to_fit();
    return std::move(found_);
  }

 private:
  [[nodiscard]] Result<> add_scan(const Json& scan) {
    const std::string schema = scan.at("Schema");
    const std::string name = scan.at("Relation Name");
    const std::string alias = scan.at("Alias");
    const Table* table = tables_.find(schema, name);
    if (table == nullptr) return fail(fmt::format("{}.{} is not known to the feed", schema, name));
    if (table->gap != Table::Gap::kNone) return fail(table->obstacle());
    for (const char* label : {"Index Cond", "Recheck Cond", "Filter"}) {
      if (!table->tenant_type || !scan.contains(label)) continue;
      const ScannedColumn column{alias, tables_.tenant_column(), *table->tenant_type};
      auto tenant =
          required_value(scan.at(label).get<std::string>(), column, init_plans_, setting_);
      if (!tenant) continue;
      found_.scopes.push_back(tenant_rows(table->oid, *tenant));
      found_.scopes.push_back(unattributed_rows(table->oid));
      found_.tenant = std::move(*tenant);
      return {};
    }
    add_whole(*table);
    return {};
  }

  void add_whole(const Table& table) {
    found_.scopes.push_back(all_rows(table.oid));
    if (table.tenant_type) found_.whole_table = fmt::format("{}.{}", table.schema, table.name);
  }

  const Tables& tables_;
  SettingLookup setting_;
  InitPlans init_plans_;
  Dependencies found_;
};

}  // namespace

Result<Dependencies> find_dependencies(std::string_view plan,
                                       std::span<const std::string> read_by_code,
                                       const Tables& tables, SettingLookup setting) {
  DependencyFinder finder(tables, setting);
  try {
    const Json plans = Json::parse(plan);
    if (plans.size() != 1) return fail("a rule turns it into several statements");
    if (auto added = finder.add_plan(plans.at(0).at("Plan")); !added) return fail(added.error());
  } catch (const Json::exception&) {
    return fail("its plan cannot be read");
  }
  for (const std::string& name : read_by_code) {
    if (auto added = finder.add_read_by_code(name); !added) return fail(added.error());
  }
  return finder.finish();
}

}  // namespace pgbraid::cache
