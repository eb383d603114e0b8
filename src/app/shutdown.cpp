#include "shutdown.h"

#include "pgbraid/log/log.h"

namespace pgbraid::app {
namespace {

constexpr auto kLookInterval = std::chrono::milliseconds(50);

}  // namespace

Drain::Drain(net::Loop& loop, runtime::Proxy& proxy)
    : loop_(loop), proxy_(proxy), next_look_(loop, [this] { look(); }) {}

void Drain::begin(admin::Shutdown mode) {
  if (mode_ && *mode_ <= mode) return;
  mode_ = mode;
  if (mode == admin::Shutdown::kNow) return loop_.stop();
  if (mode == admin::Shutdown::kWaitForServers) {
    proxy_.drain_servers();
    pause_pools();
  }
  began_ = Clock::now();
  grace_period_ = proxy_.config()->settings.shutdown_grace_period;
  next_look_.repeat(kLookInterval);
}

void Drain::pause_pools() {
  pools_ = Pools::kAsked;
  proxy_.pause_unless_needed([this, mailbox = loop_.mailbox()](bool paused) {
    mailbox->post([this, paused] { pools_ = paused ? Pools::kPaused : Pools::kServing; });
  });
}

void Drain::look() {
  if (mode_ == admin::Shutdown::kWaitForServers) {
    if (pools_ == Pools::kServing) pause_pools();
    if (pools_ == Pools::kPaused && proxy_.server_count() == 0) finish("server");
    return;
  }
  if (grace_period_ > Duration::zero()) {
    const double progress = std::chrono::duration<double>(Clock::now() - began_) / grace_period_;
    if (progress >= 1) {
      log::warning("shutdown_grace_period is over, with {} clients left", proxy_.client_count());
      return finish("client");
    }
    proxy_.close_clients_in_turn(progress);
  }
  if (proxy_.client_count() > 0) return;
  // Clients that are still logging in count too. The loop never runs again once it has stopped,
  // so the posted task cannot outlive this object.
  proxy_.gather({}, [this, mailbox = loop_.mailbox()](const stats::Snapshot& state) {
    if (state.login_clients > 0) return;
    mailbox->post([this] {
      if (proxy_.client_count() == 0) finish("client");
    });
  });
}

void Drain::finish(std::string_view side) {
  log::info("{} connections dropped, exiting", side);
  next_look_.stop();
  loop_.stop();
}

}  // namespace pgbraid::app
