#include "pgbraid/session/statement_names.h"

#include "pgbraid/session/executed.h"
#include "pgbraid/session/prefix.h"

namespace pgbraid::session {
namespace {

// Parses the statement under its own name, the unnamed one included. Returns whether its columns
// are being checked.
bool parse_as_itself(const Visit& visit, const StatementRef& statement) {
  Backend& backend = visit.backend;
  const bool named = !statement->name.empty();
  if (named) backend.close_statement(statement->name, {.receiver = Receiver::kClientOnError});
  wire::write_parse(backend.outbox, statement->name, statement->text,
                    backend.parameter_types(*statement));
  backend.ledger.push({Kind::kParse, Receiver::kClientOnError,
                       named ? Purpose::kNamedParse : Purpose::kNone, 0, statement});
  (named ? backend.state.named_statements[statement->name] : backend.state.unnamed) =
      statement->serial;
  visit.context.counters->add(stats::Count::kServerParses);
  if (!statement->needs_check_on(backend.database)) return false;
  backend.describe(statement, statement->name, Receiver::kClientOnError);
  return true;
}

std::vector<Drift> drift_of(const Visit& visit, const Statement& statement) {
  return statement.drift(*visit.effects.literal_settings.in_force(visit.client.report),
                         *visit.client.settings, visit.backend.defaults->values());
}

// A statement's literals mean what they did at its first Parse. So the settings that have changed
// since, its `drift`, come back for as long as `parse` takes.
template <typename Parse>
auto under_old_settings(const Visit& visit, const std::vector<Drift>& drift, Parse parse) {
  const auto set = [&visit](std::string_view setting, std::string_view value) {
    visit.backend.run_once(set_statement(setting, value, true),
                           {.receiver = Receiver::kClientOnError});
  };
  for (const Drift& setting : drift) set(setting.name, setting.at_parse);
  auto result = parse();
  for (const Drift& setting : drift) set(setting.name, setting.now);
  return result;
}

bool parse_as_at_first(const Visit& visit, const StatementRef& statement) {
  return under_old_settings(visit, drift_of(visit, *statement),
                            [&] { return parse_as_itself(visit, statement); });
}

bool stands_as_itself(const Backend& backend, const Statement& statement) {
  if (statement.name.empty()) return backend.state.unnamed == statement.serial;
  const auto literal = backend.state.named_statements.find(statement.name);
  return literal != backend.state.named_statements.end() && literal->second == statement.serial;
}

}  // namespace

Placed place_statement(const Visit& visit, const StatementRef& statement, Digest environment) {
  Backend& backend = visit.backend;
  if (statement->name.empty() || statement->from_sql) {
    return {statement->name,
            !stands_as_itself(backend, *statement) && parse_as_at_first(visit, statement)};
  }
  const std::vector<Drift> drift = drift_of(visit, *statement);
  for (const Drift& setting : drift)
    environment = chain(chain(environment, setting.name), setting.at_parse);
  // The server would read its literals again under the present settings.
  if (!drift.empty()) environment = chain(environment, Digest{backend.state.plan_discards, 0});
  if (const std::string* name = backend.copies.find(*statement, environment)) return {*name};

  visit.context.counters->add(stats::Count::kServerParses);
  std::string name = under_old_settings(visit, drift, [&] {
    return backend.prepare_copy(statement, environment, {.receiver = Receiver::kClientOnError},
                                visit.context.options.max_copies);
  });
  return {std::move(name), statement->needs_check_on(backend.database)};
}

void mirror_existence(const Visit& visit, std::string_view name) {
  Backend& backend = visit.backend;
  const StatementRef& statement = visit.client.statement(name);
  if (statement && stands_as_itself(backend, *statement)) return;
  if (name.empty()) {
    backend.close_statement(name, {.receiver = Receiver::kClientOnError});
    backend.state.unnamed = 0;
    return;
  }
  const auto literal = backend.state.named_statements.find(significant(name));
  if (literal != backend.state.named_statements.end()) {
    backend.close_statement(name, {.receiver = Receiver::kClientOnError});
    literal->second = 0;
  }
  if (!statement) return;
  // An empty statement holds the name, and unlike the real one it cannot fail to parse.
  wire::write_parse(backend.outbox, name, "");
  backend.ledger.push({Kind::kParse, Receiver::kClientOnError});
  backend.state.named_statements[statement->name] = 0;
}

bool place_executed(const Visit& visit, const catalog::Verdict& verdict) {
  bool unverified = false;
  for (const sql::Command& command : verdict.analysis.commands) {
    if (command.verb != sql::Verb::kExecute || command.name.empty()) continue;
    const StatementRef& statement = visit.client.statement(command.name);
    if (!statement) {
      mirror_existence(visit, command.name);
    } else if (!stands_as_itself(visit.backend, *statement)) {
      visit.context.classify(*statement);
      // EXECUTE describes its own rows, so only a change in the catalog is worth a round trip.
      const std::uint64_t snapshot = visit.context.snapshot_version();
      unverified |= parse_as_at_first(visit, statement) &&
                    (snapshot == 0 || snapshot != statement->described_in);
    }
  }
  return unverified;
}

void substitute_text(const Visit& visit, const Statement& statement, std::string_view text) {
  Backend& backend = visit.backend;
  backend.close_statement(statement.name, {.receiver = Receiver::kClientOnError});
  backend.state.named_statements[statement.name] = 0;
  under_old_settings(visit, drift_of(visit, statement), [&] {
    wire::write_parse(backend.outbox, statement.name, text, backend.parameter_types(statement));
    backend.ledger.push({Kind::kParse, Receiver::kClientOnError});
    return true;
  });
}

bool executes_under_other_settings(const Visit& visit, const catalog::Verdict& verdict) {
  return std::ranges::any_of(executed_statements(verdict, visit.client, visit.context),
                             [&visit](const Executed& run) {
                               return run.statement && !drift_of(visit, *run.statement).empty();
                             });
}

void place_mentioned(const Visit& visit, std::string_view text) {
  constexpr std::string_view kExecute = "execute ";
  const std::string lower = lower_case(text);
  for (std::size_t at = lower.find(kExecute); at != std::string::npos;
       at = lower.find(kExecute, at)) {
    at += kExecute.size();
    const std::string_view rest = std::string_view(lower).substr(at, 64);
    const StatementRef& statement =
        visit.client.statement(rest.substr(0, rest.find_first_of(" ('\"$;\n")));
    if (statement && statement->from_sql && !stands_as_itself(visit.backend, *statement)) {
      visit.context.classify(*statement);
      parse_as_itself(visit, statement);
    }
  }
}

void mirror_named(const Visit& visit, const catalog::Verdict& verdict) {
  for (const sql::Command& command : verdict.analysis.commands) {
    if ((command.verb == sql::Verb::kPrepare || command.verb == sql::Verb::kDeallocate) &&
        !command.name.empty()) {
      mirror_existence(visit, command.name);
    }
  }
}

std::string with_client_name(std::string_view error_body, std::string_view name) {
  std::string body(error_body);
  const std::size_t begin = body.find("\"" + std::string(own_prefix()));
  const std::size_t end = begin == std::string::npos ? begin : body.find('"', begin + 1);
  if (end != std::string::npos) body.replace(begin + 1, end - begin - 1, name);
  return body;
}

}  // namespace pgbraid::session
