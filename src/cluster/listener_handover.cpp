#include "pgbraid/cluster/listener_handover.h"

#include <fmt/format.h>

#include <random>

#include "pgbraid/engine/worker.h"

namespace pgbraid::cluster {
namespace {

// Clients' LISTEN and UNLISTEN wait while the channels are frozen.
constexpr Duration kLongestFreeze = std::chrono::seconds(2);

std::string random_channel() {
  std::random_device random;
  return fmt::format("pgbraid_fence_{:08x}{:08x}", random(), random());
}

}  // namespace

ListenerHandover::ListenerHandover(const std::shared_ptr<engine::LocalPool>& pool,
                                   SideConnection& old,
                                   const notify::WorkerChannels& worker_channels,
                                   io::Callback<Outcome> done)
    : old_(old),
      worker_channels_(worker_channels),
      done_(std::move(done)),
      fence_(random_channel()),
      deadline_(pool->worker.loop(), [this] { give_up("the server did not answer in time"); }) {
  new_ = std::make_unique<SideConnection>(
      pool, SideConnection::Handlers{
                [this](const SideConnection::Failure& failure) { give_up(failure.error.message); },
                [this](notify::Notification heard) { on_new_notification(std::move(heard)); }});
  run(*new_, "LISTEN " + fence_, [this] { subscribe(); });
}

ListenerHandover::~ListenerHandover() { SideConnection::discard(std::move(new_)); }

void ListenerHandover::run(SideConnection& connection, std::string text, io::Task next) {
  connection.query(std::move(text), [this, alive = std::weak_ptr(alive_), next = std::move(next)](
                                        const SideConnection::Answer& answer) mutable {
    if (alive.expired()) return;
    answer ? next() : give_up(answer.error().message);
  });
}

// The old connection's answer also shows that it has dealt with every earlier change of channels.
void ListenerHandover::subscribe() {
  phase_ = Phase::kFencing;
  deadline_.start(kLongestFreeze);
  run(old_, "LISTEN " + fence_, [this] {
    run(*new_, worker_channels_.listen_to_all(), [this] { run(*new_, "NOTIFY " + fence_, [] {}); });
  });
}

bool ListenerHandover::passes(const notify::Notification& notification) {
  if (old_past_fence_) {
    old_past_fence_->push_back(notification);
    return false;
  }
  if (notification.channel != fence_) return true;
  old_past_fence_.emplace();
  finish_if_fenced();
  return false;
}

void ListenerHandover::on_new_notification(notify::Notification notification) {
  if (new_past_fence_) return new_past_fence_->push_back(std::move(notification));
  if (notification.channel != fence_) return;
  new_past_fence_.emplace();
  finish_if_fenced();
}

void ListenerHandover::finish_if_fenced() {
  if (!old_past_fence_ || !new_past_fence_) return;
  new_->query("UNLISTEN " + fence_);
  io::call_last(done_, Outcome{std::move(new_), std::move(*new_past_fence_)});
}

void ListenerHandover::give_up(std::string why) {
  if (freezes_channels()) old_.query("UNLISTEN " + fence_);
  Outcome outcome{fail(std::move(why)), {}};
  if (old_past_fence_) outcome.undelivered = std::move(*old_past_fence_);
  io::call_last(done_, std::move(outcome));
}

}  // namespace pgbraid::cluster
