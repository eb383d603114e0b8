#include "reload.h"

#include "advice.h"
#include "pgbraid/config/load.h"
#include "pgbraid/login/setup.h"
#include "pgbraid/runtime/proxy.h"

namespace pgbraid::app {

namespace {

// Only the kernel knows which values it takes, and a bad one would fail every connection.
Result<config::SnapshotPtr> try_socket_options(config::SnapshotPtr snapshot) {
  if (const auto trial = net::Socket::open(AF_INET)) {
    const Result<> applied = trial->apply(login::socket_options(snapshot->settings), AF_INET);
    if (!applied) return fail("tcp_* settings: " + applied.error());
  }
  return snapshot;
}

}  // namespace

Result<config::SnapshotPtr> load_configuration(const std::string& source,
                                               const config::Sources& sources) {
  return (config::is_url(source) ? config::from_url(source, sources)
                                 : config::load(source, sources))
      .and_then(try_socket_options);
}

log::Options log_options(const config::Settings& settings, const Invocation& invocation) {
  using log::Level;
  const int verbose = std::max(settings.verbose, invocation.verbose);
  const Level chatty = verbose == 1 ? Level::kDebug : Level::kNoise;
  return {.level = verbose == 0 ? Level::kInfo : chatty,
          .json = settings.log_format == config::LogFormat::kJson,
          .to_stderr = !invocation.quiet,
          .file = settings.logfile,
          .syslog = settings.syslog,
          .syslog_ident = settings.syslog_ident,
          .syslog_facility = settings.syslog_facility};
}

void log_notes(const config::Snapshot& snapshot) {
  for (const std::string& sentence : advice_on(snapshot)) log::warning("{}", sentence);
}

Result<> replace_configuration(runtime::Proxy& proxy, const Invocation& invocation,
                               Result<config::SnapshotPtr> loaded) {
  const auto next = std::move(loaded).and_then(try_socket_options);
  if (!next) return fail(next.error());
  const log::Options logging = log_options((*next)->settings, invocation);
  if (Result<> usable = log::validate(logging); !usable) return usable;
  // The last step that may refuse.
  if (Result<> taken = proxy.apply(*next); !taken) return taken;
  if (const Result<> opened = log::configure(logging); !opened) {
    log::warning("{}", opened.error());
  }
  log_notes(**next);
  return {};
}

}  // namespace pgbraid::app
