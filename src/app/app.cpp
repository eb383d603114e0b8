#include "pgbraid/app/app.h"

#include <sys/auxv.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cstdlib>
#include <exception>
#include <fstream>
#include <iostream>
#include <sstream>

#include "advice.h"
#include "pgbraid/admin/version.h"
#include "pgbraid/app/check.h"
#include "pgbraid/app/process.h"
#include "pgbraid/config/load.h"
#include "pgbraid/config/text.h"
#include "pgbraid/login/setup.h"
#include "pgbraid/routing/plan.h"
#include "pgbraid/token/authority.h"
#include "service.h"

namespace pgbraid::app {
namespace {

// Only the configuration files are read before privileges are dropped. The fork comes before the
// first thread, which is the log's.
Result<> serve(Invocation invocation, const std::optional<upgrade::Inheritance>& inherited) {
  std::map<std::string, std::string> kept;
  if (inherited) {
    const upgrade::Preamble& preamble = inherited->preamble;
    invocation.source = preamble.source;
    invocation.program = preamble.program;
    invocation.socket_activated = preamble.socket_activated;
    invocation.daemon = false;  // Its predecessor has gone into the background already.
    kept = preamble.assigned;
    kept.insert(preamble.fixed.begin(), preamble.fixed.end());
  }
  const auto configuration = load_configuration(invocation.source, sources_with(kept));
  if (!configuration) return fail(configuration.error());
  const config::Settings& settings = (*configuration)->settings;
  if (invocation.daemon && settings.pidfile.empty()) return fail("-d needs the setting pidfile");

  const std::string& user = invocation.user.empty() ? settings.user : invocation.user;
  if (Result<> changed = user.empty() ? Result<>() : become_user(user); !changed) return changed;
  std::optional<Daemon> daemon;
  if (invocation.daemon) {
    const auto forked = Daemon::fork();
    if (!forked) return fail(forked.error());
    daemon = *forked;
  }
  if (Result<> opened = log::configure(log_options(settings, invocation)); !opened) {
    return opened;
  }
  if (geteuid() == 0) log::warning("running as root; name another user with -u or `user`");
  log_notes(**configuration);

  std::unique_ptr<Pidfile> pidfile;
  if (!settings.pidfile.empty() && inherited) {
    pidfile = std::make_unique<Pidfile>(settings.pidfile);  // The predecessor passes it on.
  } else if (!settings.pidfile.empty()) {
    auto created = Pidfile::create(settings.pidfile);
    if (!created) return fail(created.error());
    pidfile = std::move(*created);
  }
  // A successor opens no server connection until it knows how many its predecessor has.
  auto proxy = runtime::Proxy::start(*configuration, inherited.has_value());
  if (!proxy) return fail(proxy.error());
  Service service(invocation, std::move(*proxy));
  if (Result<> started = service.start(inherited); !started) return started;
  log::info("process up: {}", admin::kVersion);
  if (!inherited) sd_notify(0, "READY=1");
  if (daemon) {
    log::flush();
    daemon->ready();
  }
  service.run();
  return {};
}

// libpq would take a password or a host from these, which the pooler does not.
void forget_libpq_environment() {
  for (const auto& [name, value] : config::system_sources().environment) {
    if (name.starts_with("PG")) unsetenv(name.c_str());
  }
}

Result<> check(const Invocation& invocation) {
  const auto configuration = load_configuration(invocation.source);
  if (!configuration) return fail(configuration.error());
  const config::Snapshot& snapshot = **configuration;
  // Keys must be readable by the user who will serve. Others than root can check only as
  // themselves.
  const bool by_setting = invocation.user.empty() && geteuid() == 0;
  const std::string& user = by_setting ? snapshot.settings.user : invocation.user;
  if (Result<> changed = user.empty() ? Result<>() : become_user(user); !changed) return changed;
  if (const auto logins = login::prepare_logins(snapshot); !logins) return fail(logins.error());
  std::cout << "ok       the configuration is valid\n";
  for (const auto& sentences : {advice_on(snapshot), missing_directories(snapshot.settings)}) {
    for (const std::string& sentence : sentences) std::cout << "warning  " << sentence << '\n';
  }
  forget_libpq_environment();
  const int problems = check_databases(snapshot, std::cout);
  if (problems > 0)
    return fail(fmt::format("found {} problem{}", problems, problems > 1 ? "s" : ""));
  return {};
}

Result<> plan(const Invocation& invocation) {
  const auto before = config::load(invocation.source);
  if (!before) return fail(before.error());
  const auto after = config::load(invocation.new_source);
  if (!after) return fail(after.error());
  if (isatty(STDIN_FILENO) != 0) std::cerr << "Type a tenant on each line, then Ctrl-D.\n";
  return routing::plan(*before, *after, std::cin, std::cerr).map([](const auto& text) {
    std::cout << text;
  });
}

Result<> print_tenant_sql(const Invocation& invocation) {
  const auto configuration = config::load(invocation.source);
  if (!configuration) return fail(configuration.error());
  const config::DatabasePtr database = (*configuration)->database(invocation.database);
  const std::string name = config::shown(invocation.database);
  if (!database) return fail(fmt::format("database {} is not in [databases]", name));
  if (!database->confines_tenants)
    return fail(fmt::format("database {} has no tenant_claim=", name));
  const std::string& path = (*configuration)->settings.tenant_key_file;
  if (path.empty()) return fail("tenant-sql needs the setting tenant_key_file");
  return token::SealKey::read(path).map([&](const auto& key) {
    std::cout << key.installation(token::claims_served_with(**configuration, *database));
  });
}

Result<std::vector<move::Order>> orders_of(const Invocation::Move& wanted) {
  if (wanted.order) return std::vector{*wanted.order};
  if (wanted.plan.empty() && isatty(STDIN_FILENO) != 0)
    return fail("name a tenant and its new shard, or pipe in the output of `pgbraid plan`");
  std::ifstream file(wanted.plan);
  if (!wanted.plan.empty() && !file)
    return fail(
        fmt::format("name the new shard of {0}, or a plan: there is no file {0}", wanted.plan));
  std::ostringstream text;
  text << (wanted.plan.empty() ? std::cin.rdbuf() : file.rdbuf());
  return move::read_plan(text.view(), wanted.database);
}

Result<> move_tenants(const Invocation& invocation) {
  const auto configuration = config::load(invocation.source);
  if (!configuration) return fail(configuration.error());
  return orders_of(invocation.move).and_then([&](const auto& orders) {
    return move::run(*configuration, invocation.move.database, orders, invocation.move.options,
                     std::cout, isatty(STDOUT_FILENO) != 0);
  });
}

int exit_status(const Result<>& outcome) {
  std::cout.flush();
  if (!outcome) std::cerr << "pgbraid: " << outcome.error() << '\n';
  return outcome ? 0 : 1;
}

// A daemon has no stderr, so the reason for an uncaught exception must reach its log.
[[noreturn]] void log_and_abort() {
  try {
    if (const auto thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    log::write(log::Level::kFatal, error.what());
    log::flush();
  }
  std::abort();
}

int serve_and_log(const Invocation& invocation) {
  std::set_terminate(log_and_abort);
  const auto inherited = upgrade::Inheritance::find();
  Result<> served;
  try {
    served = inherited ? serve(invocation, *inherited) : fail(inherited.error());
  } catch (const std::system_error& error) {
    served = fail(error.what());  // No thread or event loop could be had.
  }
  if (!served && inherited && *inherited) (*inherited)->refuse(served.error());
  if (!served) log::write(log::Level::kFatal, served.error());
  log::flush();
  return served ? 0 : 1;
}

}  // namespace

int run(int argc, const char* const* argv) {
  auto invocation = parse_command_line(argc, argv);
  if (!invocation) return exit_status(fail(invocation.error() + "\nTry `pgbraid --help`."));
  raise_descriptor_limit();
  switch (invocation->verb) {
    case Invocation::Verb::kServe:
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number.
      invocation->program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
      invocation->arguments.assign(argv, argv + argc);
      invocation->socket_activated = socket_activated();
      return serve_and_log(*invocation);
    case Invocation::Verb::kCheck:
      return exit_status(check(*invocation));
    case Invocation::Verb::kPlan:
      return exit_status(plan(*invocation));
    case Invocation::Verb::kTenantSql:
      return exit_status(print_tenant_sql(*invocation));
    case Invocation::Verb::kMove:
      return exit_status(move_tenants(*invocation));
    case Invocation::Verb::kPrint:
      std::cout << invocation->text;
  }
  return 0;
}

}  // namespace pgbraid::app
