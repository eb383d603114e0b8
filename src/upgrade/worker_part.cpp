#include "worker_part.h"

#include <fmt/core.h>

#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/login/socket_network.h"

namespace pgbraid::upgrade {
namespace {

constexpr Duration kSplicePoll = std::chrono::milliseconds(5);

login::SocketNetwork& network_of(engine::Worker& worker) {
  return static_cast<login::SocketNetwork&>(worker.network());
}

}  // namespace

// A connect that starts once it has been granted.
class WorkerPart::GatedConnect final : public io::AsyncOperation {
 public:
  GatedConnect(WorkerPart& part, std::uint64_t ticket, login::SocketNetwork::Connect connect)
      : part_(part), ticket_(ticket), connect_(std::move(connect)) {
    part_.awaiting_grant_[ticket_] = this;
  }
  ~GatedConnect() override { part_.awaiting_grant_.erase(ticket_); }

  void start() { connecting_ = connect_(); }

 private:
  WorkerPart& part_;
  std::uint64_t ticket_;
  login::SocketNetwork::Connect connect_;
  io::Pending connecting_;
};

WorkerPart::WorkerPart(engine::Worker& worker, std::function<std::size_t()> logins)
    : worker_(worker), logins_(std::move(logins)) {}

void WorkerPart::stop() {
  for (const auto& [fence, splice] : splices_) {
    if (engine::Client* client = splice.client())
      client->subscriptions().intercept(splice.pool(), {});
  }
  splices_.clear();
  splice_timer_.reset();
  forwarders_.clear();
  streams_.close_bridges();
}

void WorkerPart::ask_before_connecting(Send send) {
  network_of(worker_).gate = [this, send = std::move(send)](engine::LocalPool& pool,
                                                            login::SocketNetwork::Connect connect) {
    const std::uint64_t ticket = worker_.shared().next_id();
    send(ConnectRequest{ticket, key_of(*pool.shared)});
    return std::make_unique<GatedConnect>(*this, ticket, std::move(connect));
  };
}

void WorkerPart::on_grant(std::uint64_t ticket) {
  if (const auto waiting = awaiting_grant_.extract(ticket)) waiting.mapped()->start();
}

std::vector<std::uint64_t> WorkerPart::choose_clients(std::size_t most) const {
  std::vector<std::uint64_t> waiting;
  std::vector<std::uint64_t> idle;
  for (const auto& [id, connection] : worker_.connections()) {
    const auto* client = dynamic_cast<const engine::Client*>(connection.get());
    if (client == nullptr) continue;
    auto& list = client->input().empty() ? idle : waiting;
    if (list.size() < most && client->can_leave()) list.push_back(id);
    if (waiting.size() == most) break;
  }
  waiting.insert(waiting.end(), idle.begin(), idle.end());
  waiting.resize(std::min(waiting.size(), most));
  return waiting;
}

Shipment WorkerPart::take_clients(std::size_t most) {
  worker_.set_upgrading(true);
  Shipment shipment;
  for (const std::uint64_t id : choose_clients(most)) {
    engine::Client& client = *worker_.client(id);
    auto plan = plan_export(client);
    if (!plan) continue;  // Descriptors are freed as others leave.
    shipment.slots.push_back(
        client.server() != nullptr ? client.pool().shared->pool->force_slot(false) : pool::Slot());
    std::vector<FeedRecord> feeds = replace_feeds(client);
    shipment.clients.records.push_back(export_client(client, std::move(*plan), streams_));
    shipment.clients.records.back().feeds = std::move(feeds);
  }
  return shipment;
}

std::vector<FeedRecord> WorkerPart::replace_feeds(engine::Client& client) {
  std::vector<FeedRecord> feeds;
  if (!client.session().listens()) return feeds;
  for (auto& [pool, queued] : client.subscriptions().take_backlogs()) {
    // The digest is keyed, so that no client can name the channel.
    const Digest unique = chain(digest("fence"), Digest{session::next_serial(), 0});
    const std::string fence = fmt::format("pgbraid_upgrade_{:x}{:x}", unique.high, unique.low);
    FeedForwarder& forwarder =
        forwarders_.try_emplace(fence, pool, client.session().extras->channels, fence)
            .first->second;
    for (notify::NotificationRef& notification : queued) forwarder.enqueue(std::move(notification));
    feeds.push_back({key_of(*pool->shared), fence});
  }
  return feeds;
}

void WorkerPart::forward_feeds(const std::vector<FeedId>& feeds, const Send& send) {
  for (const FeedId& feed : feeds) {
    forwarders_.at(feed.fence).start([send, feed](Notifications notifications) {
      notifications.feed = feed;
      send(std::move(notifications));
    });
  }
}

void WorkerPart::on_subscribed(const std::string& fence) {
  if (const auto found = forwarders_.find(fence); found != forwarders_.end())
    found->second.notify_fence();
}

void WorkerPart::take_back(Shipment shipment) {
  for (std::size_t i = 0; i < shipment.slots.size(); ++i) {
    ClientRecord& record = shipment.clients.records[i];
    engine::Client* client = import_client(worker_, record, std::move(shipment.slots[i]));
    for (const FeedRecord& feed : record.feeds) {
      const auto found = forwarders_.extract(feed.fence);
      if (client == nullptr) continue;
      FeedForwarder& forwarder = found.mapped();
      client->subscriptions().widen(forwarder.pool(), {}, false, [] {});
      if (!deliver_forwarded(*client, forwarder.pool(), forwarder.take())) client = nullptr;
    }
  }
}

void WorkerPart::carry_on() {
  network_of(worker_).gate = nullptr;
  while (!awaiting_grant_.empty()) on_grant(awaiting_grant_.begin()->first);
  std::erase_if(forwarders_, [](const auto& slot) { return slot.second.started(); });
  worker_.set_upgrading(false);
  worker_.for_each_client([](engine::Client& client) { client.proceed(); });
}

WorkerPart::Remainder WorkerPart::remainder() {
  std::erase_if(forwarders_, [](const auto& slot) { return slot.second.finished(); });
  return {worker_.connections().size() + logins_() + forwarders_.size(), streams_.bridges()};
}

std::size_t WorkerPart::tls_streams() const {
  const auto secure = [](const io::Stream& stream) {
    return static_cast<const net::Stream&>(stream).is_tls() ? 1U : 0U;
  };
  std::size_t count = 0;
  worker_.for_each_client([&](engine::Client& client) {
    count += secure(client.stream());
    if (client.server() != nullptr) count += secure(client.server()->stream());
  });
  return count;
}

void WorkerPart::adopt(Shipment shipment, const Send& send) {
  for (std::size_t i = 0; i < shipment.slots.size(); ++i) {
    ClientRecord& record = shipment.clients.records[i];
    engine::Client* client = import_client(worker_, record, std::move(shipment.slots[i]));
    for (const FeedRecord& feed : record.feeds) {
      auto subscribed = [send, id = FeedId{shipment.clients.number, feed.fence}] {
        send(Subscribed{id});
      };
      auto pool = client != nullptr ? find_pool(worker_, feed.pool) : nullptr;
      if (!pool) {
        subscribed();
        continue;
      }
      splices_.try_emplace(feed.fence, *client, std::move(pool), feed.fence, std::move(subscribed));
    }
  }
  if (splices_.empty() || splice_timer_) return;
  splice_timer_.emplace(worker_.loop(), [this] { poll_splices(); }).repeat(kSplicePoll);
}

void WorkerPart::poll_splices() {
  for (auto& [fence, splice] : splices_) splice.poll();
  std::erase_if(splices_, [](const auto& slot) { return slot.second.finished(); });
  if (splices_.empty()) splice_timer_.reset();
}

void WorkerPart::on_forwarded(const Notifications& forwarded) {
  if (const auto found = splices_.find(forwarded.feed.fence); found != splices_.end())
    found->second.on_forwarded(forwarded);
}

void WorkerPart::on_predecessor_gone() {
  for (auto& [fence, splice] : splices_)
    splice.on_forwarded({{}, {}, Notifications::End::kListenerLost});
}

}  // namespace pgbraid::upgrade
