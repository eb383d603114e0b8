#include "pgbraid/routing/plan.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <istream>
#include <map>
#include <sstream>
#include <unordered_set>

#include "pgbraid/config/text.h"
#include "pgbraid/routing/shard_map.h"

namespace pgbraid::routing {
namespace {

constexpr std::string_view kListName = "tenant list";
constexpr std::string_view kSeparators = "\t,;|";

struct Listed {
  int line = 0;
  std::string key;
  std::optional<double> size;
};

Result<Listed> read_listed(const config::Line& line) {
  Listed tenant{line.number, {}, {}};
  std::string_view rest = line.text;
  if (rest[0] == '"') {
    auto key = config::take_quoted(rest);
    if (!key) return fail("a quote is never closed");
    tenant.key = std::move(*key);
  } else {
    const auto key = rest.substr(0, rest.find_first_of(kSeparators));
    tenant.key = config::trim(key);
    rest.remove_prefix(key.size());
  }
  if (tenant.key.empty()) return fail("the key is empty");
  rest = config::trim(rest);
  if (rest.find_first_of(kSeparators) == 0) rest = config::trim(rest.substr(1));
  if (rest.empty()) return tenant;
  double size = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), size);
  if (error != std::errc{} || end != rest.end() || !std::isfinite(size) || size < 0) {
    return fail(
        fmt::format("expected a size such as 1500 after the key, not {}; leave out any header row",
                    config::shown(rest)));
  }
  tenant.size = size;
  return tenant;
}

Result<std::vector<Listed>> read_tenant_list(std::istream& in) {
  std::ostringstream buffer;
  buffer << in.rdbuf();
  const std::string text = std::move(buffer).str();
  const auto lines = config::lines_of(kListName, text);
  if (!lines) return fail(lines.error());
  std::vector<Listed> tenants;
  for (const auto& line : *lines) {
    auto tenant = read_listed(line);
    if (tenant && !tenants.empty() && tenant->size.has_value() != tenants[0].size.has_value()) {
      tenant = fail("give a size on every line or on none");
    }
    if (!tenant)
      return fail(fmt::format("{}: {}", config::place(kListName, line.number), tenant.error()));
    tenants.push_back(std::move(*tenant));
  }
  if (tenants.empty())
    return fail("the tenant list is empty: give one key a line on standard input");
  return tenants;
}

// Where one configuration puts the tenants of one database.
class Homes {
 public:
  Homes(const config::SnapshotPtr& snapshot, const config::DatabasePtr& database) {
    if (database->sharded()) map_.emplace(snapshot, database);
  }

  [[nodiscard]] Result<std::string> of(std::string_view tenant) const {
    if (!map_) return "(unsharded)";
    const Route route = map_->route(tenant);
    if (route.kind == Route::Kind::kShard) return map_->shards()[route.shard].name;
    if (route.kind == Route::Kind::kNeedsDirectory) return "(directory)";
    return fail(map_->refusal(tenant));
  }

 private:
  std::optional<ShardMap> map_;
};

struct Load {
  std::size_t tenants = 0;
  double size = 0;

  void add(const Listed& tenant) {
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
                                  const std::vector<Listed>& tenants) {
  const auto old_database = before->database(name);
  const auto new_database = after->database(name);
  if (!old_database || !new_database) {
    return fmt::format("database {}: only in the {} file\n", name, old_database ? "old" : "new");
  }
  Balance balance;
  for (const auto* database : {old_database.get(), new_database.get()}) {
    for (const auto& shard : database->shards) balance.try_emplace(shard.name);
  }
  const Homes old_homes(before, old_database);
  const Homes new_homes(after, new_database);
  std::unordered_set<std::string> seen;
  Load all;
  Load moving;
  std::string moves;
  for (const Listed& tenant : tenants) {
    const auto from = old_homes.of(tenant.key);
    auto to = from ? new_homes.of(tenant.key) : from;
    const auto key = config::TenantKey::parse(new_database->tenant_type, tenant.key);
    if (to && key && !seen.emplace(key->text()).second)
      to = fail(fmt::format("tenant {} is listed twice", config::shown(tenant.key)));
    if (!to) return fail(fmt::format("{}: {}", config::place(kListName, tenant.line), to.error()));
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
                         std::istream& tenants) {
  const auto names = sharded_names(*before, *after);
  if (names.empty()) return fail("neither file has a database with shards=");
  const auto listed = read_tenant_list(tenants);
  if (!listed) return fail(listed.error());
  std::string out;
  for (const std::string& name : names) {
    auto section = plan_database(before, after, name, *listed);
    if (!section) return section;
    out += fmt::format("{}{}", out.empty() ? "" : "\n", *section);
  }
  return out;
}

}  // namespace pgbraid::routing
