// The part of Client that deals with the shared listener.

#include "pgbraid/proxy/client.h"
#include "pgbraid/proxy/server.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {

// The listener is reached before a server is taken, as it may need that server's slot.
// Returns true if the request has been parked for that.
bool Client::awaits_listener(const catalog::Verdict* verdict) {
  const bool will_listen = verdict != nullptr && (verdict->effects & sql::effect::kListen) != 0;
  if ((!will_listen && !session_.listens()) || to_replica_ ||
      (subscriptions_ && subscriptions_->follows(*pool_))) {
    return false;
  }
  std::vector<std::string> channels;
  if (will_listen) {
    for (const sql::Command& command : verdict->analysis.commands) {
      if (command.verb == sql::Verb::kListen) channels.push_back(command.name);
    }
  }
  if (channels.empty() && !session_.listens()) return false;
  if (!subscriptions_) subscriptions_ = std::make_unique<Subscriptions>(*this, *self_.stream);
  park();
  subscriptions_->widen(pool_, channels, false, [this] { reroute(); });
  return true;
}

void Client::sync_listener(std::span<const std::string> channels, bool afresh) {
  if (!subscriptions_) subscriptions_ = std::make_unique<Subscriptions>(*this, *self_.stream);
  if (server_->link().phase() != session::Link::Phase::kWithholding) {
    return subscriptions_->widen(pool_, channels, afresh, [this] {
      if (state_ != State::kLinked) return;
      server_->link().listener_ready();
      proceed();
    });
  }
  subscriptions_->settle(pool_, [this] {
    subscriptions_->write();
    if (!session_.listens()) subscriptions_.reset();
    server_->link().listener_ready();
    proceed();
  });
}

// A client knows its own notifications by its own pid.
std::int32_t Client::shown_pid(std::int32_t sender) const {
  return state_ == State::kLinked && server_->pid() == sender ? self_.key.pid() : sender;
}

void Client::send_notification(std::string_view body) {
  auto notification = notify::read_notification(body);
  if (!notification) return;
  notification->pid = shown_pid(notification->pid);
  Buffer message;
  notify::write_notification(message, *notification);
  send(message.view());
}

// Notifications wait while a transaction is open, and while the client is not reading.
void Client::deliver_notifications() {
  if (subscriptions_ && state_ != State::kLinked && session_.status == wire::Status::kIdle &&
      self_.stream->pending_output() < net::Stream::kReadSize) {
    subscriptions_->write();
  }
}

}  // namespace pgbraid::proxy
