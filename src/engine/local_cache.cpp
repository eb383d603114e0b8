#include "pgbraid/engine/local_cache.h"

#include <fmt/format.h>

#include "pgbraid/cache/plan.h"
#include "pgbraid/engine/primary_borrower.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/sql/transaction_use.h"
#include "pgbraid/token/authority.h"

namespace pgbraid::engine {
namespace {

constexpr std::size_t kMostCacheShapes = 2000;
constexpr Duration kCatalogTendingPeriod = std::chrono::milliseconds(100);
// The catalog snapshot is kept current for so long after the last read that the cache could serve.
constexpr Duration kCatalogTendingSpan = std::chrono::minutes(10);
// A shape whose plan rules out caching is explained again after this time, which doubles.
constexpr Duration kFirstRefusal = std::chrono::milliseconds(250);
constexpr int kMostRefusalDoublings = 5;

// The catalog snapshot takes pgbraid.tenant() to pass any seal, which holds only for our own.
bool has_doubtful_seal(const session::ClientSession& client) {
  const std::string_view seal =
      client.settings_in_force()->value(session::kSealSetting).value_or("");
  return !seal.empty() && (client.grant == nullptr || client.grant->seal != seal ||
                           token::time_left(*client.grant) == Duration::zero());
}

// Null if there is no obstacle.
const char* cache_obstacle(const request::Request& request, const RoutedClient& routed) {
  const catalog::Verdict& verdict = *request.verdict();
  if (verdict.kind == catalog::Class::kUnknown)
    return "the catalog snapshot is old, or lacks a name in it";
  if (!verdict.batchable) return "it locks rows, has effects, or runs code that cannot be read";
  if (verdict.is_volatile) return "it calls a VOLATILE function";
  if (verdict.uses_clock) return "it reads the clock";
  if (!verdict.repeatable) return "it reads something other than the rows of tables";
  if (!verdict.watched) return "the catalog is too large for all that it uses to be watched";
  if (has_doubtful_seal(routed.client)) return "its token has expired, or SQL has set its seal";
  if (routed.queued_as && routed.queued_as->rate_limited()) return "its tenant has a max_rate";
  if (exec::can_share(request, routed.client, *routed.pool.defaults)) return nullptr;
  return exec::may_name_the_present(request)
             ? "it has a string such as 'now' or 'today'"
             : "its isolation level, timeout, row limit or parameter types need a backend";
}

// A read could cast such a value to a date.
bool names_relative_time(const session::Settings& settings) {
  return std::ranges::any_of(settings.all(), [](const session::Setting& setting) {
    return session::is_custom(setting.name) && setting.value &&
           sql::names_relative_time(*setting.value);
  });
}

std::string_view server_among(std::string_view rights) {
  return rights.substr(0, rights.find('/'));
}

}  // namespace

Digest read_key(const request::Request& request, const RoutedClient& routed, const LocalPool& pool,
                const session::Defaults& defaults) {
  const SharedPool& shared = *pool.shared;
  Digest key = chain(exec::sharing_key(request, routed.client), defaults.base().id());
  key = chain(key, Digest{shared.pool->state.generation, static_cast<std::uint64_t>(shared.host)});
  for (const std::string* part : {&defaults.fingerprint(), &shared.database->name, &shared.user,
                                  &routed.account.database->shared->name}) {
    key = chain(key, *part);
  }
  return routed.queued_as ? chain(key, routed.queued_as->name()) : key;
}

// What was true when a read was sent to fill an entry.
struct LocalCache::Fill {
  std::shared_ptr<cache::DatabaseCache> cache;
  cache::CoverageRef coverage;
  cache::SampleNumber sent = 0;
  Digest key;
  Digest server;
  session::VerdictRef verdict;
  session::SettingsRef settings;
  session::DefaultsRef defaults;
  std::string tenant;
  std::string user;
  std::optional<std::string> sealed_tenant = {};
};

LocalCache::LocalCache(Worker& worker, LocalDatabase& database)
    : gate(worker, database.shared),
      worker_(worker),
      database_(database),
      catalog_timer_(worker.loop(), [this] { tend_catalog(); }) {}

LocalCache::Shape& LocalCache::shape_of(const catalog::Verdict& verdict) {
  if (const auto found = shapes_.find(verdict.shape); found != shapes_.end()) return found->second;
  if (shapes_.size() >= kMostCacheShapes) {
    absl::erase_if(shapes_, [](const auto& shape) { return shape.second.hits == 0; });
    if (shapes_.size() > kMostCacheShapes / 2) shapes_.clear();
  }
  Shape& shape = shapes_[verdict.shape];
  shape.text = verdict.shape_text;
  return shape;
}

bool LocalCache::considers(const request::Request& request, const RoutedClient& routed,
                           bool costly) {
  if (!request.runs() || request.verdict() == nullptr ||
      session::sole_verb(*request.verdict()) != sql::Verb::kRead) {
    return false;
  }
  Shape& shape = shape_of(*request.verdict());
  if (!costly) {
    shape.fixed_remark = "it costs the server little more than a hit would";
    return false;
  }
  last_used_ = worker_.now();
  if (std::exchange(last_pool_address_, &routed.pool) != &routed.pool || last_pool_.expired())
    last_pool_ = worker_.local(routed.pool.shared);
  if (!catalog_timer_.active()) catalog_timer_.repeat(kCatalogTendingPeriod);
  shape.fixed_remark = cache_obstacle(request, routed);
  return shape.fixed_remark == nullptr;
}

bool LocalCache::admits(Digest key, const catalog::Verdict& verdict) {
  cache::DatabaseCache& cache = *database_.layout().cache;
  if (!cache.live()) cache.note_missed(worker_.now());
  Shape& shape = shape_of(verdict);
  const auto admitted = [&] {
    if (!cache.live() || !gate.open()) return false;
    const cache::Store::Found found = cache.store().find(key);
    if (found.entry && cache.is_current(*found.entry)) return true;
    if (worker_.now() < shape.refused_until) return false;
    return found.entry ? shape.admission.admits_again(found.hits > 0)
                       : shape.admission.admits_new(key);
  };
  if (admitted()) return true;
  note_miss(verdict);
  return false;
}

cache::EntryRef LocalCache::find(Digest key, const catalog::Verdict& verdict, Digest server) {
  const auto& cache = database_.layout().cache;
  const auto usable = [&](const cache::Entry& entry) {
    return cache->is_current(entry) && (server == Digest{} || server == entry.server);
  };
  cache::EntryRef entry = cache ? cache->store().hit(key, usable) : nullptr;
  if (!entry) return nullptr;
  Shape& shape = shape_of(verdict);
  ++shape.hits;
  shape.saved += entry->cost;
  shape.admission.note_hit();
  database_.counters.add(stats::Count::kCacheHits);
  database_.counters.add(stats::Count::kCacheSavedMicros, stats::micros(entry->cost));
  return entry;
}

void LocalCache::note_miss(const catalog::Verdict& verdict) {
  ++shape_of(verdict).misses;
  database_.counters.add(stats::Count::kCacheMisses);
}

// The backend's tripwire shows that the verdict held while the read ran. From then on the feed's
// shows it, so the two must watch the same objects.
std::function<void(const exec::SharedRead::Result&)> LocalCache::prepare_fill(
    const request::Request& request, const RoutedClient& routed, const session::Backend& backend) {
  const auto& cache = database_.layout().cache;
  const session::Context& context = routed.pool.context;
  cache::CoverageRef coverage = cache ? cache->coverage() : nullptr;
  if (!coverage || cache_obstacle(request, routed) != nullptr ||
      !backend.tripwire.proven(context) || context.snapshot->tripwire().id != coverage->tripwire) {
    return nullptr;
  }
  const request::Step& step = request.steps().front();
  Fill fill{.cache = cache,
            .coverage = std::move(coverage),
            .sent = cache->log.latest(),
            .key = read_key(request, routed, routed.pool, *backend.defaults),
            .server = backend.server(),
            .verdict = (step.named != nullptr ? step.named->classified : step.classified).verdict,
            .settings = routed.client.settings_in_force(),
            .defaults = backend.defaults,
            .tenant = routed.queued_as ? routed.queued_as->name() : "",
            .user = routed.pool.shared->user};
  if (const session::Grant* grant = routed.client.grant; grant != nullptr && !grant->seal.empty())
    fill.sealed_tenant = grant->tenants.front();
  shape_of(*fill.verdict).remark = "it has failed, or its reply is too large";  // Until it is kept.
  return [this, fill = std::move(fill)](const exec::SharedRead::Result& result) {
    note_fill(*fill.verdict, keep(fill, result));
  };
}

// Gives a remark on the entry, or why none can be made.
Result<std::string> LocalCache::keep(const Fill& fill, const exec::SharedRead::Result& result) {
  // A grant that is revoked before the next sample leaves no trace, so the read has its own proof.
  if (const std::string& rights = result.explanation.rights; rights != fill.coverage->rights) {
    if (server_among(rights) != server_among(fill.coverage->rights))
      fill.cache->on_wrong_server = true;
    return "";
  }
  if (result.reply.size() > fill.cache->store().largest_reply())
    return fail("its reply is over an eighth of cache_size");
  if (names_relative_time(*fill.settings) || names_relative_time(fill.defaults->base()))
    return "a setting has a value such as 'now' or 'today'";  // Others' reads may be kept.
  const auto setting = [&fill](std::string_view name) -> wire::Value {
    if (name == cache::kSealedTenant) return fill.sealed_tenant;
    const wire::Value value = fill.settings->value(name);
    return value ? value : fill.defaults->base().value(name);
  };
  auto found = cache::find_dependencies(result.explanation.plan, fill.verdict->read_by_code,
                                        fill.coverage->tables, setting);
  if (!found) return fail(found.error());
  const std::string& tenant = fill.tenant.empty() ? found->tenant : fill.tenant;
  const Digest owner = tenant.empty() ? chain(Digest{}, fill.user) : digest(tenant);
  fill.cache->keep(fill.key,
                   {.reply = std::string(result.reply),
                    .scopes = std::move(found->scopes),
                    .sent = fill.sent,
                    .cost = result.took,
                    .server = fill.server,
                    .owner = chain(owner, database_.shared->name),
                    .usage = nullptr},
                   fill.coverage);
  if (found->whole_table.empty()) return "";
  return fmt::format("any tenant's write to {} voids it", found->whole_table);
}

void LocalCache::note_fill(const catalog::Verdict& verdict, Result<std::string> outcome) {
  Shape& shape = shape_of(verdict);
  if (outcome) {
    shape.refusals = 0;
    shape.remark = std::move(*outcome);
    return;
  }
  shape.refused_until = worker_.now() + kFirstRefusal * (1 << shape.refusals);
  shape.refusals = std::min(shape.refusals + 1, kMostRefusalDoublings);
  shape.remark = std::move(outcome.error());
}

void LocalCache::tend_catalog() {
  const std::shared_ptr<LocalPool> pool = last_pool_.lock();
  const Time now = worker_.now();
  if (!pool || !database_.layout().cache || database_.shared->removed ||
      now - last_used_ > kCatalogTendingSpan) {
    return catalog_timer_.stop();
  }
  const pool::Pool& servers = *pool->shared->pool;
  if (!servers.paused() && servers.established() > 0 &&
      database_.shared->catalog.step_due(now, false))
    database_.primary_borrower().borrow_for(*pool);
}

void LocalCache::add_rows(std::vector<stats::CacheShapeRow>& rows) const {
  for (const auto& [id, shape] : shapes_) {
    rows.push_back({database_.shared->name, id.low, shape.text,
                    shape.fixed_remark != nullptr ? shape.fixed_remark : shape.remark, shape.hits,
                    shape.misses, shape.saved});
  }
}

}  // namespace pgbraid::engine
