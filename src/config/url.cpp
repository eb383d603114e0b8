#include <fmt/format.h>
#include <libpq-fe.h>

#include <algorithm>

#include "draft.h"

namespace pgbraid::config {
namespace {

using Rename = std::pair<std::string_view, std::string_view>;

constexpr Rename kUrlDefaults[] = {{"listen_addr", "127.0.0.1"},
                                   {"max_client_conn", "500"},
                                   {"metrics_port", "9127"},
                                   {"pool_mode", "transaction"},
                                   {"auth_type", "scram-sha-256"}};
constexpr Rename kUrlSettings[] = {{"sslmode", "server_tls_sslmode"},
                                   {"sslrootcert", "server_tls_ca_file"},
                                   {"sslcert", "server_tls_cert_file"},
                                   {"sslkey", "server_tls_key_file"},
                                   {"connect_timeout", "server_connect_timeout"},
                                   {"keepalives", "tcp_keepalive"},
                                   {"keepalives_idle", "tcp_keepidle"},
                                   {"keepalives_interval", "tcp_keepintvl"},
                                   {"keepalives_count", "tcp_keepcnt"},
                                   {"tcp_user_timeout", "tcp_user_timeout"}};
constexpr std::string_view kEncodingAdvice =
    "; percent-encode any @ : / ? % in the user or password";

// The URL's parameters, over those of PGPASSWORD, PGHOST and their like.
Result<TextMap> url_parameters(const std::string& url, const TextMap& environment) {
  char* error = nullptr;
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(url.c_str(), &error), PQconninfoFree);
  if (!options) {
    const std::string why = error == nullptr ? "out of memory" : error;
    PQfreemem(error);
    // What libpq puts in quotes may be the password, so its message is cut there.
    if (why.find("IPv6 host") != std::string::npos)
      return fail("an IPv6 host is malformed; write it as [::1]");
    return fail(
        fmt::format("{}{}", trim(why.substr(0, why.find_first_of(":\""))), kEncodingAdvice));
  }
  TextMap parameters;
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    std::string value = option->val == nullptr ? "" : option->val;
    const auto variable = environment.find(option->envvar == nullptr ? "" : option->envvar);
    if (value.empty() && variable != environment.end()) value = variable->second;
    if (!value.empty()) parameters[option->keyword] = value;
  }
  return parameters;
}

std::string take_parameter(TextMap& parameters, std::string_view name,
                           std::string_view otherwise = "") {
  auto node = parameters.extract(std::string(name));
  return node ? std::move(node.mapped()) : std::string(otherwise);
}

Result<Pairs> take_server(TextMap& parameters) {
  const std::string host = take_parameter(parameters, "host", "/var/run/postgresql");
  const std::string port = take_parameter(parameters, "port");
  // These are the shapes that an unencoded password leaves behind, so they are not shown.
  if (host.find('@', 1) != std::string::npos ||
      port.find_first_not_of("0123456789,") != std::string::npos) {
    return fail(fmt::format("the host or port is malformed{}", kEncodingAdvice));
  }
  Names ports;
  for (const auto item : split(port, ',')) ports.emplace_back(item.empty() ? "5432" : item);
  // libpq stays with the first host that answers.
  Pairs pairs{{"host", host}, {"port", print_value(ports)}, {"load_balance_hosts", "disable"}};
  for (const char* name : {"application_name", "client_encoding", "target_session_attrs"}) {
    std::string value = take_parameter(parameters, name);
    if (name == std::string_view("target_session_attrs") && value == "read-write")
      value = "primary";
    if (!value.empty()) pairs.emplace_back(name, std::move(value));
  }
  return pairs;
}

Result<> take_settings(TextMap& parameters, Draft& draft) {
  // As in libpq, a root certificate makes `require` verify, and the system's roots verify fully.
  if (const auto root = parameters.find("sslrootcert"); root != parameters.end()) {
    if (root->second == "system") {
      parameters.erase(root);
      parameters["sslmode"] = "verify-full";
    } else if (parameters["sslmode"] == "require") {
      parameters["sslmode"] = "verify-ca";
    }
  }
  for (const auto& [name, value] : kUrlDefaults) assume(draft.set(name, value, "URL"));
  for (const auto& [parameter, setting] : kUrlSettings) {
    const std::string value = take_parameter(parameters, parameter);
    if (value.empty()) continue;
    if (auto set = draft.set(setting, value, "URL"); !set) return set;
  }
  return {};
}

Result<> fill_from_url(Draft& draft, const std::string& url, const TextMap& environment) {
  auto parameters = url_parameters(url, environment);
  if (!parameters) return fail(parameters.error());
  const auto server = take_server(*parameters);
  if (!server) return fail(server.error());
  const std::string user = take_parameter(*parameters, "user");
  const std::string password = take_parameter(*parameters, "password");
  const std::string name = take_parameter(*parameters, "dbname", user);
  if (user.empty()) return fail("it names no user; write postgresql://user:password@host/database");
  if (password.empty())
    return fail("clients log in with its password, but it has none; add one or set PGPASSWORD");
  if (auto added = draft.add_database(name, *server, "URL"); !added) return added;
  if (auto set = take_settings(*parameters, draft); !set) return set;

  for (const auto& [parameter, value] : *parameters) {
    // Only a demand has to be honoured.
    if ((parameter == "channel_binding" || parameter == "gssencmode") && value != "require")
      continue;
    return fail(fmt::format(
        "the parameter {} is not supported; leave it out, and unset its PG variable", parameter));
  }
  draft.snapshot.url = url;
  draft.snapshot.userlist[user] = password;
  draft.snapshot.settings.admin_users = {user};
  return {};
}

}  // namespace

bool is_url(std::string_view argument) {
  return argument.starts_with("postgresql://") || argument.starts_with("postgres://");
}

Result<Draft> draft_from_url(const std::string& url, const TextMap& environment) {
  Draft draft;
  if (auto filled = fill_from_url(draft, url, environment); !filled)
    return fail("URL: " + filled.error());
  return draft;
}

}  // namespace pgbraid::config
