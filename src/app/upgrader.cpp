#include "upgrader.h"

#include <absl/strings/ascii.h>
#include <systemd/sd-daemon.h>

#include "pgbraid/app/process.h"
#include "pgbraid/log/log.h"
#include "pgbraid/runtime/process.h"

namespace pgbraid::app {

config::Sources sources_with(const std::map<std::string, std::string>& settings) {
  config::Sources sources = config::system_sources();
  for (const auto& [name, value] : settings)
    sources.environment["PGBRAID_" + absl::AsciiStrToUpper(name)] = value;
  return sources;
}

Upgrader::Upgrader(const Invocation& invocation, net::Loop& loop, runtime::Proxy& proxy,
                   admin::Admin& admin, Host host)
    : invocation_(invocation),
      proxy_(proxy),
      host_(std::move(host)),
      coordinator_(loop, proxy, admin, hooks()) {}

upgrade::ProcessHooks Upgrader::hooks() {
  return {.pass_pidfile_to = [this](pid_t owner) { pass_pidfile_to(owner); },
          .lend_listeners = [this] { return lend_listeners(); },
          .resume_listening =
              [this] {
                if (const Result<> started = host_.start_listeners(); !started)
                  log::error("cannot accept connections again: {}", started.error());
              },
          .on_replaced = [this](pid_t successor) { on_replaced(successor); },
          .adopt_listeners = [this](auto lent) { return adopt_listeners(std::move(lent)); },
          .own_socket_file =
              [this](std::size_t index) {
                host_.with_listeners([index](Listeners& listeners) {
                  if (index < listeners.size()) listeners[index]->set_owns_file(true);
                });
              }};
}

void Upgrader::begin(const std::map<std::string, std::string>& assigned, const Done& done) {
  const auto finish = [done](const Result<pid_t>& successor) {
    if (!successor)
      log::error("upgrade failed, and this process carries on: {}", successor.error());
    done(successor.map([](pid_t pid) {
      log::info("upgrade: process {} has taken over", pid);
      return fmt::format("process {} has taken over", pid);
    }));
  };
  auto preamble = coordinator_.check_ready().and_then([&] { return prepare(assigned); });
  if (!preamble) return finish(fail(preamble.error()));
  log::info("upgrade: starting {}", preamble->program);
  coordinator_.begin(std::move(*preamble), invocation_.arguments, finish);
}

// The successor reads the files. Taking them here first gives both processes one configuration, and
// puts a change through all the checks of a reload.
Result<upgrade::Preamble> Upgrader::prepare(const std::map<std::string, std::string>& assigned) {
  if (auto replaced =
          host_.replace_configuration(config::reload(*proxy_.config(), sources_with(assigned)));
      !replaced) {
    return fail(replaced.error());
  }
  const config::SnapshotPtr running = proxy_.config();
  const std::string& file = running->settings.conffile;
  upgrade::Preamble preamble{.program = invocation_.program,
                             .source = file.empty() ? invocation_.source : file,
                             .assigned = assigned,
                             .socket_activated = invocation_.socket_activated};
  // The sockets and files are inherited as they are, but the threads are new.
  for (const config::SettingRow& row : config::show_config(running->settings)) {
    if (row.key != "workers" && std::ranges::count(running->restart_needed, row.key) > 0)
      preamble.fixed.emplace(row.key, row.value);
  }
  preamble.passwords = proxy_.process().passwords.save();
  return preamble;
}

Result<upgrade::ProcessHooks::Listeners> Upgrader::lend_listeners() const {
  Result<upgrade::ProcessHooks::Listeners> lent;
  host_.with_listeners([&lent](Listeners& listeners) {
    for (const auto& listener : listeners) {
      listener->stop();
      auto duplicate = listener->socket().duplicate();
      if (!duplicate) lent = fail(duplicate.error());
      if (lent) lent->push_back({std::move(*duplicate), listener->owns_file()});
    }
  });
  return lent;
}

Result<> Upgrader::adopt_listeners(upgrade::ProcessHooks::Listeners lent) const {
  host_.with_listeners([&lent](Listeners& listeners) {
    for (auto& each : lent)
      listeners.push_back(std::make_unique<net::Listener>(std::move(each.socket)));
  });
  return host_.start_listeners();
}

void Upgrader::on_replaced(pid_t successor) {
  host_.with_listeners([](Listeners& listeners) {
    for (const auto& listener : listeners) listener->set_owns_file(false);
    listeners.clear();
  });
  pass_pidfile_to(successor);
  sd_notify(0, fmt::format("MAINPID={}", successor).c_str());
}

void Upgrader::pass_pidfile_to(pid_t owner) const {
  const config::SnapshotPtr running = proxy_.config();
  if (const std::string& path = running->settings.pidfile; !path.empty()) {
    if (auto passed = Pidfile::pass_to(path, owner); !passed) log::error("{}", passed.error());
  }
}

}  // namespace pgbraid::app
