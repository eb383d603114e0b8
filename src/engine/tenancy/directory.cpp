#include "pgbraid/engine/tenancy/directory.h"

#include <fmt/format.h>

#include <set>

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/pooled_query.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

using Cache = routing::DirectoryCache;

constexpr std::size_t kMostRecentAnswers = 20'000;
constexpr Duration kListenRetry = std::chrono::seconds(1);

Cache::Answer read_shard(const session::Answers& answers, const routing::ShardMap& shards) {
  if (!answers) return fail(answers.error().message);
  if (answers->front().size() > 1) return fail("directory_query returned more than one row");
  const std::string shard = session::sole_value(answers->front());
  if (shard.empty()) return std::nullopt;
  const auto index = shards.index_of(shard);
  if (!index) return fail(fmt::format("\"{}\" is not one of the database's shards", shard));
  return index;
}

// Returns the next in turn of the users that this worker's clients have in the database. Any one of
// them may have been dropped on the server.
std::string user_after(const Worker& worker, const std::string& database, const std::string& user) {
  std::set<std::string> users;
  for (const auto& [key, account] : worker.accounts()) {
    if (account->database->shared->name == database) users.insert(account->server_user());
  }
  if (users.empty()) return user;
  const auto next = users.upper_bound(user);
  return next == users.end() ? *users.begin() : *next;
}

}  // namespace

Directory::Directory(Worker& worker, DatabaseLayout layout)
    : worker_(worker),
      layout_(std::move(layout)),
      retry_(worker.loop(), [this] { listen_again(); }) {}

Directory::~Directory() {
  for (const auto& [tenant, query] : asking_) {
    // Other workers' clients may be waiting for these answers.
    while (layout_.directory->finish(tenant, std::nullopt, worker_.now()) == Cache::Next::kLookUp) {
    }
  }
  if (!listening_) return;
  notify::ChannelChange change;
  listening_->database->subscriber_table.set_channels(*this, {}, change);
  listening_->database->change_channels(listening_->shared, std::move(change), nullptr);
}

std::optional<Cache::Hit> Directory::find(std::string_view tenant, Time now) {
  if (const auto known = recent_.find(tenant);
      known != recent_.end() && layout_.directory->still_good(known->second, now)) {
    return known->second;
  }
  const auto hit = layout_.directory->find(tenant, now);
  if (recent_.size() >= kMostRecentAnswers) recent_.clear();
  if (hit) recent_[tenant] = *hit;
  return hit;
}

void Directory::look_up(const std::string& tenant, const std::string& user, std::uint64_t client) {
  auto resume = [&worker = worker_, client](const Cache::Answer& answer) {
    worker.post([&worker, client, answer] {
      Client* waiting = worker.client(client);
      if (waiting == nullptr || !waiting->parked()) return;
      answer
          ? waiting->reroute()
          : waiting->refuse({"58000", "the tenant directory could not be read: " + answer.error()});
    });
  };
  if (layout_.directory->wait(tenant, worker_.now(), std::move(resume)) == Cache::Next::kLookUp)
    ask(tenant, user);
}

// The channel is listened to before the query runs, so that no change can fall between them.
void Directory::ask(const std::string& tenant, const std::string& user) {
  const auto target = Target::named(worker_, layout_.config->directory_db, user);
  asking_[tenant] = nullptr;
  if (!target) return finish(tenant, user, fail(target.error()));
  user_ = user;
  listen(*target, [this, tenant, user, target = *target] { query(tenant, user, target); });
}

// Calls `done` once the channel is listened to, or that has failed.
void Directory::listen(const Target& target, io::Task done) {
  if (layout_.config->directory_channel.empty()) return done();
  const auto* primary = target.primary();
  if (primary == nullptr) {
    if (!listening_) on_listener_lost({"08006", "no host is known to be the primary"});
    return done();
  }
  notify::ChannelChange change;
  if (!listening_) {
    listening_ = *primary;
    listening_->database->subscriber_table.subscribe(*this, layout_.config->directory_channel,
                                                     change);
  }
  listening_->database->change_channels(
      listening_->shared, std::move(change),
      [this, alive = std::weak_ptr(alive_), done = std::move(done)]() mutable {
        if (alive.expired()) return;
        if (listening_ && std::exchange(may_have_missed_, false))
          layout_.directory->invalidate_all();
        done();
      });
}

void Directory::listen_again() {
  if (!may_have_missed_ || listening_) return;
  retry_.start(kListenRetry);
  if (refused_) layout_.directory->expire_all();
  user_ = user_after(worker_, layout_.config->name, user_);
  if (const auto target = Target::named(worker_, layout_.config->directory_db, user_))
    listen(*target, [] {});
}

void Directory::query(const std::string& tenant, const std::string& user, const Target& target) {
  asking_[tenant] = std::make_unique<PooledQuery>(
      target, std::vector<session::Question>{{layout_.config->directory_query, {tenant}}},
      [this, tenant, user](const session::Answers& answers, session::Backend* /*backend*/) {
        finish(tenant, user, read_shard(answers, *layout_.shards));
      });
}

void Directory::finish(const std::string& tenant, const std::string& user,
                       const Cache::Answer& answer) {
  asking_.erase(tenant);
  if (layout_.directory->finish(tenant, answer, worker_.now()) == Cache::Next::kLookUp)
    ask(tenant, user);
}

void Directory::on_notification(const notify::NotificationRef& notification) {
  const auto key = config::TenantKey::parse(layout_.config->tenant_type, notification->payload);
  // Its rows may just have been copied to a shard whose replicas lack them.
  for (const config::Shard& shard : layout_.config->shards) {
    const auto database = worker_.shared().registry.database(shard.name);
    if (const auto writes = database ? (*database)->layout().writes : nullptr)
      writes->record(key ? key->text() : "", Clock::now());
  }
  key ? layout_.directory->invalidate(key->text()) : layout_.directory->invalidate_all();
}

// While the directory's server is down, the answers at hand go on serving until they are too old.
// While it only refuses the listener, they last until the next attempt.
void Directory::on_listener_lost(const wire::Error& why) {
  listening_.reset();
  refused_ = !is_outage(why);
  const bool was_deaf = std::exchange(may_have_missed_, true);
  if (!was_deaf || !retry_.active()) retry_.start(was_deaf ? kListenRetry : Duration::zero());
}

}  // namespace pgbraid::engine
