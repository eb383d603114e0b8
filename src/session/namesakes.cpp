#include "pgbraid/session/namesakes.h"

#include "pgbraid/session/replay.h"

namespace pgbraid::session {
namespace {

// Parses the statement under its own name, the unnamed one included. Returns whether its columns
// are being checked.
bool parse_as_itself(const Scene& scene, const StatementRef& statement) {
  Backend& backend = scene.backend;
  const bool named = !statement->name.empty();
  if (named) backend.close_statement(statement->name, {.receiver = Receiver::kBehalf});
  wire::write_parse(backend.outbox, statement->name, statement->text, statement->types);
  backend.ledger.push(
      {Kind::kParse, Receiver::kBehalf, named ? Duty::kLiteral : Duty::kNone, 0, statement});
  (named ? backend.residue.literals[statement->name] : backend.residue.unnamed) = statement->serial;
  scene.context.counters->add(stats::Count::kServerParses);
  if (!statement->has_fixed_rows()) return false;
  backend.describe(statement, statement->name, Receiver::kBehalf);
  return true;
}

bool stands_as_itself(const Backend& backend, const Statement& statement) {
  if (statement.name.empty()) return backend.residue.unnamed == statement.serial;
  const auto literal = backend.residue.literals.find(statement.name);
  return literal != backend.residue.literals.end() && literal->second == statement.serial;
}

}  // namespace

Placed place_statement(const Scene& scene, const StatementRef& statement, Digest environment) {
  Backend& backend = scene.backend;
  if (statement->name.empty() || statement->from_sql) {
    return {statement->name,
            !stands_as_itself(backend, *statement) && parse_as_itself(scene, statement)};
  }
  // Its literals mean what they did at its Parse, so those settings come back for a moment.
  const std::vector<Report::Item> drift = statement->drift(*scene.client.report);
  for (const auto& [setting, value] : drift)
    environment = chain(chain(environment, setting), value);
  if (const std::string* name = backend.copies.find(*statement, environment)) return {*name};

  const auto set = [&backend](std::string_view setting, std::string_view value) {
    backend.run_once(set_statement(setting, value, true), {.receiver = Receiver::kBehalf});
  };
  for (const auto& [setting, value] : drift) set(setting, value);
  scene.context.counters->add(stats::Count::kServerParses);
  std::string name = backend.prepare_copy(statement, environment, {.receiver = Receiver::kBehalf},
                                          scene.context.options.max_copies);
  for (const auto& [setting, value] : drift) set(setting, scene.client.report->value(setting));
  return {std::move(name), statement->has_fixed_rows()};
}

void mirror_existence(const Scene& scene, std::string_view name) {
  Backend& backend = scene.backend;
  const StatementRef& statement = scene.client.statement(name);
  if (statement && stands_as_itself(backend, *statement)) return;
  if (name.empty()) {
    backend.close_statement(name, {.receiver = Receiver::kBehalf});
    backend.residue.unnamed = 0;
    return;
  }
  const auto literal = backend.residue.literals.find(significant(name));
  if (literal != backend.residue.literals.end()) {
    backend.close_statement(name, {.receiver = Receiver::kBehalf});
    literal->second = 0;
  }
  if (!statement) return;
  // An empty statement holds the name, and unlike the real one it cannot fail to parse.
  wire::write_parse(backend.outbox, name, "");
  backend.ledger.push({Kind::kParse, Receiver::kBehalf});
  backend.residue.literals[statement->name] = 0;
}

bool place_executed(const Scene& scene, const catalog::Verdict& verdict) {
  bool unverified = false;
  for (const sql::Command& command : verdict.analysis.commands) {
    if (command.verb != sql::Verb::kExecute || command.name.empty()) continue;
    const StatementRef& statement = scene.client.statement(command.name);
    if (!statement) {
      mirror_existence(scene, command.name);
    } else if (!stands_as_itself(scene.backend, *statement)) {
      scene.context.classify(*statement, scene.backend.report.dialect());
      // EXECUTE describes its own rows, so only a change in the catalog is worth a round trip.
      const std::uint64_t picture = scene.context.picture_version();
      unverified |=
          parse_as_itself(scene, statement) && (picture == 0 || picture != statement->described_in);
    }
  }
  return unverified;
}

void place_mentioned(const Scene& scene, std::string_view text) {
  constexpr std::string_view kExecute = "execute ";
  const std::string lower = lower_case(text);
  for (std::size_t at = lower.find(kExecute); at != std::string::npos;
       at = lower.find(kExecute, at)) {
    at += kExecute.size();
    const std::string_view rest = std::string_view(lower).substr(at, 64);
    const StatementRef& statement =
        scene.client.statement(rest.substr(0, rest.find_first_of(" ('\"$;\n")));
    if (statement && statement->from_sql && !stands_as_itself(scene.backend, *statement)) {
      scene.context.classify(*statement, scene.backend.report.dialect());
      parse_as_itself(scene, statement);
    }
  }
}

void mirror_named(const Scene& scene, const catalog::Verdict& verdict) {
  for (const sql::Command& command : verdict.analysis.commands) {
    if ((command.verb == sql::Verb::kPrepare || command.verb == sql::Verb::kDeallocate) &&
        !command.name.empty()) {
      mirror_existence(scene, command.name);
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
