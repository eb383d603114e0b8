#include "pgbraid/engine/worker.h"

#include "pgbraid/engine/client.h"

namespace pgbraid::engine {
namespace {

constexpr Duration kSweepPeriod = std::chrono::seconds(1);

}  // namespace

Worker::Worker(Shared& shared, unsigned index, config::SnapshotPtr config, io::Loop& loop,
               Network& network)
    : shared_(shared),
      index_(index),
      loop_(loop),
      network_(network),
      config_(std::move(config)),
      tick_timer_(loop_, [this] { tick(); }),
      deadlines_(loop_,
                 [this](std::uint64_t id) {
                   if (Client* due = client(id)) due->timeouts().check(now());
                 }),
      sweep_timer_(loop_, [this] { sweep(); }) {}

Worker::~Worker() = default;

void Worker::start() {
  sweep_timer_.repeat(kSweepPeriod);
  loop_.post([this] { keep_warm(); });
  if (index_ == 0) post([this] { shared_.services->prune(); });
}

void Worker::post(io::Task task) {
  loop_.post([this, task = std::move(task)]() mutable {
    if (!stopped_) task();
  });
}

void Worker::stop() {
  stopped_ = true;
  dismiss_if([](const Account& /*account*/) { return true; },
             pooler_error("pooler is shutting down"));
  if (index_ == 0) shared_.services->stop();
  warm_.clear();
  accounts_.clear();
  for (const auto& [shared, database] : databases_) database->close();
  for (const auto& [shared, pool] : pools_) pool->close_servers("pooler is shutting down");
  tick_timer_.stop();
  deadlines_.stop();
  sweep_timer_.stop();
  loop_.defer([this] {
    pools_.clear();
    databases_.clear();
  });
}

void Worker::reconfigure(config::SnapshotPtr config) {
  config_ = std::move(config);
  dismiss_if([](const Account& account) { return account.database->shared->removed.load(); },
             pooler_error("database removed"));
  for (const auto& [shared, database] : databases_) database->reconfigure();
  for (const auto& [shared, pool] : pools_) pool->reconfigure();
  if (index_ == 0) shared_.services->prune();
  for (const auto& [key, account] : accounts_) {
    if (!key.first->removed) account->reconfigure();
  }
  keep_warm();
  for_each_client([](Client& client) {
    client.timeouts().watch();
    if (!client.waits_in_place()) client.reroute();
  });
}

void Worker::keep_warm() {
  if (index_ != 0) return;
  std::vector<Membership> warm;
  for (const auto& [name, entry] : config().databases) {
    if (entry->user.empty() || config::effective(config(), *entry, entry->user).min_pool_size == 0)
      continue;
    if (const auto database = shared_.registry.database(name))
      warm.emplace_back(account(*database, entry->user), true);
  }
  warm_.swap(warm);
}

std::shared_ptr<LocalDatabase> Worker::local(const std::shared_ptr<SharedDatabase>& database) {
  if (const auto found = databases_.find(database.get()); found != databases_.end())
    return found->second;
  return databases_[database.get()] = std::make_shared<LocalDatabase>(*this, database);
}

std::shared_ptr<LocalPool> Worker::local(const std::shared_ptr<SharedPool>& pool) {
  if (const auto found = pools_.find(pool.get()); found != pools_.end()) return found->second;
  return pools_[pool.get()] = std::make_shared<LocalPool>(*this, pool);
}

std::shared_ptr<Account> Worker::account(const std::shared_ptr<SharedDatabase>& database,
                                         const std::string& user) {
  std::shared_ptr<Account>& account = accounts_[{database.get(), user}];
  if (!account) account = std::make_shared<Account>(*this, database, user);
  return account;
}

LocalDatabase* Worker::find(const SharedDatabase* database) const {
  const auto found = databases_.find(database);
  return found == databases_.end() ? nullptr : found->second.get();
}

LocalPool* Worker::find(const SharedPool* pool) const {
  const auto found = pools_.find(pool);
  return found == pools_.end() ? nullptr : found->second.get();
}

void Worker::add_connection(std::uint64_t id, std::unique_ptr<Connection> connection) {
  connections_[id].swap(connection);
  if (connection) loop_.destroy_later(std::move(connection));
}

void Worker::remove_connection(std::uint64_t id) {
  if (auto node = connections_.extract(id)) loop_.destroy_later(std::move(node.mapped()));
}

Connection* Worker::connection(std::uint64_t id) const {
  const auto found = connections_.find(id);
  return found == connections_.end() ? nullptr : found->second.get();
}

Client* Worker::client(std::uint64_t id) const { return dynamic_cast<Client*>(connection(id)); }

std::vector<std::uint64_t> Worker::connection_ids() const {
  std::vector<std::uint64_t> ids;
  ids.reserve(connections_.size());
  for (const auto& [id, connection] : connections_) ids.push_back(id);
  return ids;
}

void Worker::for_each_client(const std::function<void(Client&)>& visit) {
  for (const std::uint64_t id : connection_ids()) {
    if (Client* found = client(id)) visit(*found);
  }
}

void Worker::dismiss_if(const std::function<bool(const Account&)>& doomed,
                        const wire::Error& error) {
  for (const std::uint64_t id : connection_ids()) {
    Connection* found = connection(id);
    if (found != nullptr && doomed(found->account())) found->dismiss(error);
  }
}

void Worker::reroute() {
  for_each_client([this](Client& client) {
    if (shared_.draining() || !client.waits_in_place()) client.reroute();
  });
}

void Worker::dispatch() {
  while (!due_.empty() && !stopped_) {
    dispatching_.swap(due_);
    for (LocalPool* pool : dispatching_) pool->dispatch(now());
    dispatching_.clear();
  }
}

void Worker::tick_at(Time deadline) {
  if (deadline >= next_tick_ || stopped_) return;
  next_tick_ = deadline;
  tick_timer_.start(std::max(deadline, now()) - now());
}

void Worker::tick() {
  next_tick_ = Time::max();
  for (const auto& [shared, pool] : pools_) pool->tick(now());
}

void Worker::sweep() {
  queries.age(now());
  if (index_ == 0) {
    shared_.registry.sweep(now());
    shared_.services->prune();
  }
  std::erase_if(accounts_, [](const auto& slot) { return slot.second.use_count() == 1; });
  for (const auto& [shared, database] : databases_) {
    if (shared->removed) database->close();
  }
  absl::erase_if(pools_, [this](const auto& slot) {
    return slot.second->sweep(now(), slot.second.use_count() > 1);
  });
  absl::erase_if(databases_, [](const auto& slot) {
    return slot.first->removed && slot.second.use_count() == 1;
  });
}

}  // namespace pgbraid::engine
