#pragma once

#include <list>
#include <memory>
#include <optional>

#include "file_reloader.h"
#include "pgbraid/admin/admin.h"
#include "pgbraid/app/listeners.h"
#include "pgbraid/net/signal_watcher.h"
#include "pgbraid/runtime/proxy.h"
#include "reload.h"
#include "setting_changer.h"
#include "shutdown.h"
#include "upgrader.h"

namespace pgbraid::app {

// The running pooler. The main thread's loop serves signals, reloads and the console, so none of
// those can hold up a query.
class Service {
 public:
  Service(Invocation invocation, std::unique_ptr<runtime::Proxy> proxy);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service();

  [[nodiscard]] Result<> start(const std::optional<upgrade::Inheritance>& inherited);
  // Returns when a shutdown is complete.
  void run() { loop_.run(); }

 private:
  void watch_signals();
  [[nodiscard]] admin::ProcessHooks console_hooks();
  [[nodiscard]] Result<> listen();
  [[nodiscard]] Result<> start_listeners();
  void upgrade(const Upgrader::Done& done);
  // Whether an upgrade has given this process's work to another. If so, it logs that it ignores the
  // signal.
  [[nodiscard]] bool ignores(std::string_view signal);
  void on_accept_loop(io::Task task);
  Result<> reload();
  Result<> replace(Result<config::SnapshotPtr> loaded);
  void report_stats(const std::string& line);
  void perform(std::string_view signal, runtime::Operation operation);
  void on_stop_signal(std::string_view signal, admin::Shutdown mode);
  void shut_down(admin::Shutdown mode);

  Invocation invocation_;
  net::Loop loop_;
  std::unique_ptr<runtime::Proxy> proxy_;
  Drain drain_{loop_, *proxy_};
  FileReloader files_{loop_, *proxy_};
  SettingChanger changer_{[this](auto loaded) { return replace(std::move(loaded)); }};
  std::list<net::SignalWatcher> signals_;
  std::unique_ptr<admin::Admin> admin_;
  std::optional<Upgrader> upgrader_;
  Listeners listeners_;  // Touched only through on_accept_loop().
  runtime::Control::Ticket signalled_operation_;
  std::uint64_t reported_drops_ = 0;
};

}  // namespace pgbraid::app
