#include "pgbraid/routing/plan.h"

#include <fmt/format.h>

#include <istream>
#include <map>
#include <ostream>
#include <sstream>
#include <unordered_set>

#include "pgbraid/config/text.h"
#include "pgbraid/routing/same_server.h"
#include "pgbraid/routing/shard_map.h"
#include "tenant_list.h"

namespace pgbraid::routing {
namespace {

// Where one configuration puts the tenants of one database.
class ShardNames {
 public:
  // `sole` is the name to give a database that has no shards.
  ShardNames(const config::SnapshotPtr& snapshot, const config::DatabasePtr& database,
             std::string sole)
      : sole_(std::move(sole)) {
    if (database->sharded()) map_.emplace(snapshot, database);
  }

  [[nodiscard]] Result<std::string> of(std::string_view tenant) const {
    if (!map_) return sole_;
    const ShardRoute route = map_->route(tenant);
    if (route.kind == ShardRoute::Kind::kShard) return map_->shards()[route.shard].name;
    if (route.kind == ShardRoute::Kind::kNeedsDirectory) return "(directory)";
    return fail(map_->refusal(tenant));
  }

 private:
  std::string sole_;
  std::optional<ShardMap> map_;
};

struct Load {
  std::size_t tenants = 0;
  double size = 0;

  void add(const ListedTenant& tenant) {
    ++tenants;
    size += tenant.size.value_or(1);
  }
  [[nodiscard]] double percent_of(const Load& all) const {
    return all.size > 0 ? 100 * size / all.size : 0;
  }
};
using Balance = std::map<std::string, std::pair<Load, Load>>;  // By shard: before and after.

std::string balance_table(const Balance& balance, const Load& all, bool sized) {
  const auto cell = [&](const Load& load) {
    return fmt::format("{}{} ({:.1f}%)", load.tenants,
                       sized ? fmt::format(", size {}", load.size) : "", load.percent_of(all));
  };
  constexpr std::string_view kRow = "  {:<20} {:<32} {}\n";
  std::string out = fmt::format(kRow, "shard", "tenants before", "tenants after");
  for (const auto& [shard, loads] : balance)
    out += fmt::format(kRow, shard, cell(loads.first), cell(loads.second));
  return out;
}

Result<std::string> plan_database(const config::SnapshotPtr& before,
                                  const config::SnapshotPtr& after, const std::string& name,
                                  const std::vector<ListedTenant>& tenants) {
  const auto old_database = before->database(name);
  const auto new_database = after->database(name);
  if (!old_database || !new_database) {
    return fmt::format("database {}: only in the {} file\n", name, old_database ? "old" : "new");
  }
  Balance balance;
  for (const auto* database : {old_database.get(), new_database.get()}) {
    for (const auto& shard : database->shards) balance.try_emplace(shard.name);
  }
  const std::string sole = became_home_shard(*old_database, *new_database, *after)
                               ? new_database->shards[new_database->home()].name
                               : "(unsharded)";
  const ShardNames old_shards(before, old_database, sole);
  const ShardNames new_shards(after, new_database, sole);
  std::unordered_set<std::string> seen;
  Load all;
  Load moving;
  std::string moves;
  for (const ListedTenant& tenant : tenants) {
    const auto from = old_shards.of(tenant.key);
    auto to = from ? new_shards.of(tenant.key) : from;
    const auto key = config::TenantKey::parse(new_database->tenant_type, tenant.key);
    if (to && key && !seen.emplace(key->text()).second)
      to = fail(fmt::format("tenant {} is listed twice", config::shown(tenant.key)));
    if (!to)
      return fail(fmt::format("{}: {}", config::place(kTenantListName, tenant.line), to.error()));
    all.add(tenant);
    balance[*from].first.add(tenant);
    balance[*to].second.add(tenant);
    if (*from == *to) continue;
    moving.add(tenant);
    moves += fmt::format("move\t{:?}\t{}\t{}\n", tenant.key, *from, *to);
  }
  const bool sized = tenants[0].size.has_value();
  return fmt::format("{}database {}: {} of {} tenants move ({:.1f}%{})\n{}", moves, name,
                     moving.tenants, all.tenants, moving.percent_of(all), sized ? " by size" : "",
                     balance_table(balance, all, sized));
}

}  // namespace

Result<std::string> plan(const config::SnapshotPtr& before, const config::SnapshotPtr& after,
                         std::istream& tenants, std::ostream& remarks) {
  const auto names = sharded_names(*before, *after);
  if (names.empty()) return fail("neither file has a database with shards=");
  std::ostringstream text;
  text << tenants.rdbuf();
  const auto listed = read_tenant_list(text.view());
  if (!listed) return fail(listed.error());
  for (const std::string& remark : listed->remarks) remarks << remark << '\n';
  std::string out;
  for (const std::string& name : names) {
    auto section = plan_database(before, after, name, listed->tenants);
    if (!section) return section;
    out += fmt::format("{}{}", out.empty() ? "" : "\n", *section);
  }
  return out;
}

}  // namespace pgbraid::routing
