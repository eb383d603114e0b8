#include "pgbraid/cluster/feed_keeper.h"

#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"

namespace pgbraid::cluster {
namespace {

constexpr Duration kFeedTickPeriod = std::chrono::milliseconds(50);
constexpr Duration kFirstFeedRetry = std::chrono::milliseconds(100);
constexpr Duration kLongestFeedRetry = std::chrono::seconds(3);

}  // namespace

FeedKeeper::FeedKeeper(engine::Worker& worker, std::shared_ptr<engine::SharedDatabase> database)
    : worker_(worker),
      database_(std::move(database)),
      config_(worker.local(database_)->layout().config),
      cache_(worker.local(database_)->layout().cache),
      timer_(worker.loop(), [this] { tick(); }) {
  timer_.repeat(kFeedTickPeriod);
}

FeedKeeper::~FeedKeeper() {
  last_complaint_ = "the change feed has been stopped";  // That is no news.
  interrupt(last_complaint_);
}

bool FeedKeeper::fits(const engine::DatabaseLayout& layout) const {
  const config::Database& entry = *layout.config;
  return layout.cache == cache_ && config::same_target(entry, *config_) &&
         entry.cache_source == config_->cache_source;
}

void FeedKeeper::prove(engine::ProofRequest request) {
  feed_ ? feed_->prove(std::move(request))
        : answer_proof_request(worker_, std::move(request), false);
}

void FeedKeeper::interrupt(const std::string& why, Duration rest) {
  if (feed_) feed_->end(why);
  next_attempt_ = std::max(next_attempt_, worker_.now() + rest);
}

Result<int> FeedKeeper::host() const {
  if (database_->paused || database_->killed || worker_.shared().registry.paused())
    return fail("the database is paused");
  const engine::LocalDatabase& database = *worker_.local(database_);
  if (!database.layout().watches_hosts()) return engine::SharedPool::kAnyHost;
  if (!database.hosts().primary) return fail("no host is known to be the primary");
  return static_cast<int>(*database.hosts().primary);
}

void FeedKeeper::tick() {
  const Result<int> wanted = host();
  if (feed_ && (!wanted || *wanted != feed_->pool().host || feed_->pool().pool->paused()))
    return interrupt(wanted ? "its pool has been paused or replaced" : wanted.error());
  if (feed_ && cache_->live() && retry_delay_ != Duration::zero()) {
    log::info("{}: the cache is in use again", database_->name);
    retry_delay_ = {};
    last_complaint_.clear();
  }
  if (feed_) return feed_->tick();
  if (worker_.now() < next_attempt_) return;
  if (!wanted) return cache_->suspend(wanted.error());

  const config::CacheSource& source = config_->cache_source;
  if (const std::string_view obstacle = config::cache_obstacle(*config_); !obstacle.empty())
    return on_failure(std::string(obstacle));
  feed_ = std::make_unique<ChangeFeed>(
      worker_.local(worker_.shared().registry.pool(database_, source.user, *wanted)), cache_,
      CatalogGuard::Source{source.publication, source.tenant_column},
      [this](const std::string& why) { on_failure(why); });
}

void FeedKeeper::on_failure(const std::string& why) {
  cache_->suspend(why);
  if (why != last_complaint_) {
    log::warning("{}: the cache is not in use, so all reads go to the server: {}", database_->name,
                 why);
    last_complaint_ = why;
  }
  retry_delay_ = std::clamp(2 * retry_delay_, kFirstFeedRetry, kLongestFeedRetry);
  next_attempt_ = worker_.now() + retry_delay_;
  if (feed_) worker_.loop().destroy_later(std::move(feed_));
}

}  // namespace pgbraid::cluster
