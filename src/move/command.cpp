#include "pgbraid/move/command.h"

#include <fmt/format.h>

#include <list>

#include "locator.h"
#include "mover.h"
#include "pgbraid/config/text.h"

namespace pgbraid::move {
namespace {

// A plan's tenants that go the same way move together, up to this many. More would rarely all be at
// rest within one pause.
constexpr std::size_t kMostTenantsAtOnce = 32;

bool overlaps(const Strings& these, const Strings& those) {
  return std::ranges::find_first_of(these, those) != these.end();
}

// Turns orders into moves, and has a Mover carry out each.
class Command {
 public:
  Command(const config::SnapshotPtr& config, const config::DatabasePtr& database,
          const Options& options, Report& report)
      : options_(options),
        report_(report),
        shards_(config, database),
        journal_(options.action == Action::kDryRun ? shards_.home()
                                                   : shards_.locked(shards_.home().shard())),
        locator_(config, database, shards_),
        recorded_(journal_.moves()) {}

  void run(const std::vector<Order>& orders) {
    for (const Order& order : orders) locator_.require_shard(order.target);
    if (options_.action == Action::kPurge) return purge(orders);
    for (const Order& order : orders) add(order, orders.size() == 1);
    std::list<Mover> movers;
    for (Move& move : moves_) movers.emplace_back(shards_, journal_, move, options_, report_);
    if (options_.action == Action::kAbort) {
      if (movers.empty()) report_.line("ok", "no such move is under way");
      for (Mover& mover : movers) mover.abort();
      return;
    }
    for (Mover& mover : movers) mover.check();
    if (options_.action == Action::kDryRun) return report_.line("ok", "nothing has been changed");
    for (Mover& mover : movers) {
      // An earlier move has changed what this one finds on its target.
      if (&mover != &movers.front()) mover.check();
      under_way_ = true;
      mover.run();
      under_way_ = false;
    }
  }

  // Whether a move has been left unfinished.
  [[nodiscard]] bool under_way() const { return under_way_; }

 private:
  void add(const Order& order, bool alone) {
    const Strings tenants = locator_.companions(order.tenant);
    const auto involved = [&](const Move& move) { return overlaps(move.tenants, tenants); };
    if (std::ranges::any_of(moves_, involved)) return;
    for (const Move& move : recorded_) {
      const bool too_late =
          options_.action == Action::kAbort && alone && move.target == order.target;
      if (!involved(move) || (move.state == State::kMoved && !too_late)) continue;
      if (move.target != order.target) {
        throw Failure(fmt::format("the move of {} is unfinished: run it again, or with --abort",
                                  move.describe()));
      }
      return moves_.push_back(move);
    }
    if (options_.action == Action::kAbort) return;

    const std::string source = locator_.shard_of(tenants, order);
    if (source == order.target)
      return report_.line("ok", fmt::format("tenant {:?} is already on {}", order.tenant, source));
    for (const Move& move : recorded_) {
      if (!involved(move) || move.source != order.target) continue;
      throw Failure(
          fmt::format("shard {} still has the old rows of tenant {:?}: first run its move "
                      "to {} with --purge",
                      order.target, order.tenant, move.target));
    }
    auto batch = std::ranges::find_if(moves_, [&](const Move& move) {
      return move.id == 0 && move.source == source && move.target == order.target &&
             move.tenants.size() + tenants.size() <= kMostTenantsAtOnce;
    });
    if (batch == moves_.end()) batch = moves_.insert(batch, {0, {}, source, order.target});
    batch->tenants.insert(batch->tenants.end(), tenants.begin(), tenants.end());
  }

  void purge(const std::vector<Order>& orders) {
    bool any = false;
    std::set<std::pair<std::string, std::string>> named;  // Each tenant with its target.
    for (const Order& order : orders) {
      for (const std::string& tenant : locator_.companions(order.tenant))
        named.emplace(tenant, order.target);
    }
    for (const Move& move : recorded_) {
      Strings tenants = move.tenants;
      std::erase_if(tenants,
                    [&](const auto& name) { return !named.contains({name, move.target}); });
      if (tenants.empty()) continue;
      Mover(shards_, journal_, move, options_, report_).purge(tenants);
      any = true;
    }
    if (!any) report_.line("ok", "no such move has left rows to purge");
  }

  const Options& options_;
  Report& report_;
  Shards shards_;
  Journal journal_;
  Locator locator_;
  std::vector<Move> recorded_;
  std::vector<Move> moves_;
  bool under_way_ = false;
};

}  // namespace

Result<> run(const config::SnapshotPtr& config, const std::string& database,
             const std::vector<Order>& orders, const Options& options, std::ostream& out,
             bool is_terminal) {
  const config::DatabasePtr entry = config->database(database);
  const std::string name = config::shown(database);
  if (!entry) return fail("no such database: " + name);
  if (!entry->sharded()) return fail(fmt::format("database {} has no shards=", name));
  if (!routing::is_movable(*entry)) {
    return fail(fmt::format(
        "database {} needs tenant_column=, in every pooler's file, to tell a tenant's rows", name));
  }
  const config::DatabasePtr home = config->database(entry->shards[entry->home()].name);
  if (home && home->user.empty() && !routing::expects_moves(*entry, *home)) {
    return fail(fmt::format(
        "database {} needs replication_user=, in every pooler's file, to follow a move", name));
  }
  Report report(out, is_terminal);
  std::optional<Command> command;
  try {
    command.emplace(config, entry, options, report);
    if (orders.empty()) report.line("ok", "the plan moves nobody");
    command->run(orders);
  } catch (const Failure& failure) {
    const bool unfinished = command && command->under_way();
    return fail(fmt::format("{}{}", failure.what(),
                            unfinished
                                ? "\nThe move is unfinished, and may hold a replication slot. "
                                  "Run the command again to resume it, or with --abort."
                                : ""));
  }
  return {};
}

}  // namespace pgbraid::move
