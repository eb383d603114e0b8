#include "service.h"

#include <systemd/sd-daemon.h>

#include <csignal>
#include <future>

#include "pgbraid/config/load.h"
#include "pgbraid/login/setup.h"

namespace pgbraid::app {

namespace log = log;

Service::Service(Invocation invocation, std::unique_ptr<runtime::Proxy> proxy)
    : invocation_(std::move(invocation)), proxy_(std::move(proxy)) {}

// The workers stop before the console is destroyed, as one may be handing it a client.
Service::~Service() {
  on_accept_loop([this] { listeners_.clear(); });
  proxy_->stop();
}

Result<> Service::start() {
  watch_signals();
  auto admin = admin::Admin::start(loop_, *proxy_, console_hooks());
  if (!admin) return fail(admin.error());
  admin_ = std::move(*admin);
  proxy_->set_console(*admin_);
  return listen();
}

void Service::watch_signals() {
  using admin::Shutdown;
  signals_.emplace_back(loop_, SIGHUP, [this] {
    log::info("got SIGHUP, re-reading config");
    (void)reload();  // It logs its own failure.
  });
  signals_.emplace_back(loop_, SIGUSR1, [this] { perform("SIGUSR1", runtime::Operation::kPause); });
  signals_.emplace_back(loop_, SIGUSR2,
                        [this] { perform("SIGUSR2", runtime::Operation::kResume); });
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
          .on_stats = [this](const std::string& line) { report_stats(line); }};
}

Result<> Service::listen() {
  const config::SnapshotPtr running = proxy_->config();
  auto opened = open_listeners(running->settings);
  if (!opened) return fail(opened.error());
  Result<> started;
  on_accept_loop([&] {
    listeners_ = std::move(*opened);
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
  Result<> replaced = replace_configuration(*proxy_, invocation_, std::move(loaded));
  files_.follow_configuration();
  const net::SocketOptions options = login::socket_options(proxy_->config()->settings);
  on_accept_loop([&] {
    for (const auto& listener : listeners_) listener->set_socket_options(options);
  });
  return replaced;
}

void Service::report_stats(const std::string& line) {
  if (proxy_->config()->settings.log_stats) log::info("{}", line);
  sd_notify(0, ("STATUS=" + line).c_str());
  const std::uint64_t drops = log::dropped_lines();
  if (const std::uint64_t fresh = drops - std::exchange(reported_drops_, drops); fresh > 0) {
    log::warning("{} log lines were lost: the log's destination was full or too slow", fresh);
  }
}

void Service::perform(std::string_view signal, runtime::Operation operation) {
  if (drain_.begun()) return log::info("got {} while shutting down, ignoring", signal);
  log::info("got {}, {}", signal,
            operation == runtime::Operation::kPause ? "pausing all activity" : "continuing");
  signalled_operation_ = proxy_->perform(operation, "", [signal](const Result<>& done) {
    if (!done) log::warning("{}: {}", signal, done.error());
  });
}

void Service::on_stop_signal(std::string_view signal, admin::Shutdown mode) {
  log::info("got {}", signal);
  shut_down(drain_.begun() ? admin::Shutdown::kNow : mode);
}

void Service::shut_down(admin::Shutdown mode) {
  constexpr const char* kPlans[] = {"at once", "when all server connections are released",
                                    "when all clients have disconnected"};
  sd_notify(0, "STOPPING=1");
  admin_->begin_draining();
  // Our own unix socket stays, for the console and for the cancels that peers pass on. A socket of
  // systemd's does not: what arrives there from now on is for the next process.
  const bool keep_unix = !socket_activated();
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
