#include "service.h"

#include <systemd/sd-daemon.h>

#include <csignal>
#include <future>

#include "pgbraid/config/load.h"
#include "pgbraid/login/setup.h"
#include "pgbraid/runtime/process.h"

namespace pgbraid::app {

namespace log = log;

Service::Service(Invocation invocation, std::unique_ptr<runtime::Proxy> proxy)
    : invocation_(std::move(invocation)), proxy_(std::move(proxy)) {}

// The workers stop before the console is destroyed, as one may be handing it a client.
Service::~Service() {
  on_accept_loop([this] { listeners_.clear(); });
  if (upgrader_) upgrader_->coordinator().stop();
  proxy_->stop();
}

Result<> Service::start(const std::optional<upgrade::Inheritance>& inherited) {
  watch_signals();
  auto admin = admin::Admin::start(loop_, *proxy_, console_hooks(), !inherited);
  if (!admin) return fail(admin.error());
  admin_ = std::move(*admin);
  proxy_->set_console(*admin_);
  upgrader_.emplace(
      invocation_, loop_, *proxy_, *admin_,
      Upgrader::Host{[this](const auto& task) { on_accept_loop([&] { task(listeners_); }); },
                     [this] { return start_listeners(); },
                     [this](auto loaded) { return replace(std::move(loaded)); }});
  if (!inherited) return listen();
  changer_.assigned = inherited->preamble.assigned;
  proxy_->process().passwords.restore(inherited->preamble.passwords);
  return upgrader_->coordinator().take_over_from(inherited->socket);
}

void Service::watch_signals() {
  using admin::Shutdown;
  signals_.emplace_back(loop_, SIGHUP, [this] {
    if (ignores("SIGHUP")) return;
    log::info("got SIGHUP, re-reading config");
    (void)reload();  // It logs its own failure.
  });
  signals_.emplace_back(loop_, SIGUSR1, [this] { perform("SIGUSR1", runtime::Operation::kPause); });
  signals_.emplace_back(loop_, SIGUSR2,
                        [this] { perform("SIGUSR2", runtime::Operation::kResume); });
  // A release that cannot upgrade ignores this signal, where most others would end it.
  signals_.emplace_back(loop_, SIGURG, [this] {
    log::info("got SIGURG, upgrading");
    upgrade([](const auto& /*outcome*/) {});  // It logs that.
  });
  signals_.emplace_back(loop_, SIGINT,
                        [this] { on_stop_signal("SIGINT", Shutdown::kWaitForServers); });
  signals_.emplace_back(loop_, SIGTERM,
                        [this] { on_stop_signal("SIGTERM", Shutdown::kWaitForClients); });
  signals_.emplace_back(loop_, SIGQUIT, [this] { on_stop_signal("SIGQUIT", Shutdown::kNow); });
}

admin::ProcessHooks Service::console_hooks() {
  return {.reload = [this] { return reload(); },
          .set =
              [this](const std::string& name, const std::string& value) {
                return changer_.set(*proxy_->config(), name, value).map([](const auto& notice) {
                  if (!notice.empty()) log::warning("{}", notice);
                  return notice;
                });
              },
          .shutdown = [this](admin::Shutdown mode) { shut_down(mode); },
          .on_stats = [this](const std::string& line) { report_stats(line); },
          .upgrade = [this](const Upgrader::Done& done) { upgrade(done); }};
}

Result<> Service::listen() {
  auto opened = open_listeners(proxy_->config()->settings);
  if (!opened) return fail(opened.error());
  on_accept_loop([&] { listeners_ = std::move(*opened); });
  return start_listeners();
}

void Service::upgrade(const Upgrader::Done& done) {
  if (drain_.begun()) return done(fail("the pooler is shutting down"));
  upgrader_->begin(changer_.assigned, done);
}

bool Service::ignores(std::string_view signal) {
  if (!upgrader_->coordinator().superseded()) return false;
  log::info("got {} after an upgrade, ignoring: this process ends with its last client", signal);
  return true;
}

Result<> Service::start_listeners() {
  const config::SnapshotPtr running = proxy_->config();
  Result<> started;
  on_accept_loop([&] {
    for (const auto& listener : listeners_) {
      listener->set_socket_options(login::socket_options(running->settings));
      started = listener->start(proxy_->accept_loop(),
                                [this](net::Socket socket) { proxy_->adopt(std::move(socket)); });
      if (!started) return;
      log::info("listening on {}", listener->address().text());
    }
  });
  return started;
}

// Returns once the task has run.
void Service::on_accept_loop(io::Task task) {
  std::packaged_task<void()> job(std::move(task));
  const std::future<void> finished = job.get_future();
  proxy_->accept_loop().post(std::move(job));
  finished.wait();
}

Result<> Service::reload() {
  const auto microseconds = Clock::now().time_since_epoch() / std::chrono::microseconds(1);
  sd_notify(0, fmt::format("RELOADING=1\nMONOTONIC_USEC={}", microseconds).c_str());
  const config::SnapshotPtr running = proxy_->config();
  Result<> replaced = files_.reload_everything([&] { return replace(config::reload(*running)); });
  if (replaced) {
    changer_.forget();
    log::info("configuration reloaded");
  } else {
    // A rotated log must be reopened even when the files are bad.
    const Result<> reopened = log::configure(log_options(running->settings, invocation_));
    if (!reopened) log::warning("{}", reopened.error());
    log::error("reload failed, and nothing has changed: {}", replaced.error());
  }
  sd_notify(0, drain_.begun() ? "STOPPING=1" : "READY=1");
  return replaced;
}

Result<> Service::replace(Result<config::SnapshotPtr> loaded) {
  upgrader_->coordinator().abandon("the configuration has changed meanwhile");
  Result<> replaced = replace_configuration(*proxy_, invocation_, std::move(loaded));
  files_.follow_configuration();
  const net::SocketOptions options = login::socket_options(proxy_->config()->settings);
  on_accept_loop([&] {
    for (const auto& listener : listeners_) listener->set_socket_options(options);
  });
  return replaced;
}

void Service::report_stats(const std::string& line) {
  if (upgrader_->coordinator().superseded()) return;
  if (proxy_->config()->settings.log_stats) log::info("{}", line);
  sd_notify(0, ("STATUS=" + line).c_str());
  const std::uint64_t drops = log::dropped_lines();
  if (const std::uint64_t fresh = drops - std::exchange(reported_drops_, drops); fresh > 0) {
    log::warning("{} log lines were lost: the log's destination was full or too slow", fresh);
  }
}

void Service::perform(std::string_view signal, runtime::Operation operation) {
  if (ignores(signal)) return;
  if (drain_.begun()) return log::info("got {} while shutting down, ignoring", signal);
  log::info("got {}, {}", signal,
            operation == runtime::Operation::kPause ? "pausing all activity" : "continuing");
  signalled_operation_ = proxy_->perform(operation, "", [signal](const Result<>& done) {
    if (!done) log::warning("{}: {}", signal, done.error());
  });
}

void Service::on_stop_signal(std::string_view signal, admin::Shutdown mode) {
  // systemd signals both processes, and the new one may need this one to finish its transactions.
  if (mode != admin::Shutdown::kNow && ignores(signal)) return;
  log::info("got {}", signal);
  // systemd and the image stop the process with SIGINT, so a grace period holds for that too.
  if (mode == admin::Shutdown::kWaitForServers &&
      proxy_->config()->settings.shutdown_grace_period > Duration::zero()) {
    mode = admin::Shutdown::kWaitForClients;
  }
  shut_down(drain_.begun() ? admin::Shutdown::kNow : mode);
}

void Service::shut_down(admin::Shutdown mode) {
  constexpr const char* kPlans[] = {"at once", "when all server connections are released",
                                    "when all clients have disconnected"};
  upgrader_->coordinator().abandon("the pooler is shutting down");
  if (!upgrader_->coordinator().superseded()) sd_notify(0, "STOPPING=1");
  admin_->begin_draining();
  // Our own unix socket stays, for the console and for the cancels that peers pass on. A socket of
  // systemd's does not: what arrives there from now on is for the next process.
  const bool keep_unix = !invocation_.socket_activated;
  if (keep_unix) proxy_->refuse_unix_logins();
  on_accept_loop([&] {
    for (auto& listener : std::exchange(listeners_, {})) {
      if (keep_unix && listener->address().is_unix()) {
        listeners_.push_back(std::move(listener));
      } else if (mode == admin::Shutdown::kWaitForClients) {
        // The kernel queues one more than the backlog.
        listener->accept_some(listen_backlog(proxy_->config()->settings) + 1);
      }
    }
  });
  drain_.begin(mode);
  log::info("shutting down {}", kPlans[static_cast<int>(mode)]);
}

}  // namespace pgbraid::app
