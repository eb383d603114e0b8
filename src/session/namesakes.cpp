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
  wire::write_parse(backend.outbox, statement->name, statement->text,
                    statement->types_on(backend.database));
  backend.ledger.push(
      {Kind::kParse, Receiver::kBehalf, named ? Duty::kLiteral : Duty::kNone, 0, statement});
  (named ? backend.residue.literals[statement->name] : backend.residue.unnamed) = statement->serial;
  scene.context.counters->add(stats::Count::kServerParses);
  if (!statement->needs_check_on(backend.database)) return false;
  backend.describe(statement, statement->name, Receiver::kBehalf);
  return true;
}

const Report& report_in_force(const Scene& scene) {
  return *scene.traces.literal_settings.in_force(scene.client.report);
}

// A statement's literals mean what they did at its first Parse. So the settings that have changed
// since, its `drift`, come back for as long as `parse` takes.
template <typename Parse>
auto under_old_settings(const Scene& scene, const std::vector<Report::Item>& drift, Parse parse) {
  const auto set = [&scene](std::string_view setting, std::string_view value) {
    scene.backend.run_once(set_statement(setting, value, true), {.receiver = Receiver::kBehalf});
  };
  for (const auto& [setting, value] : drift) set(setting, value);
  auto result = parse();
  for (const auto& [setting, value] : drift) set(setting, report_in_force(scene).value(setting));
  return result;
}

bool parse_as_at_first(const Scene& scene, const StatementRef& statement) {
  return under_old_settings(scene, statement->drift(report_in_force(scene)),
                            [&] { return parse_as_itself(scene, statement); });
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
            !stands_as_itself(backend, *statement) && parse_as_at_first(scene, statement)};
  }
  const std::vector<Report::Item> drift = statement->drift(report_in_force(scene));
  for (const auto& [setting, value] : drift)
    environment = chain(chain(environment, setting), value);
  if (const std::string* name = backend.copies.find(*statement, environment)) return {*name};

  scene.context.counters->add(stats::Count::kServerParses);
  std::string name = under_old_settings(scene, drift, [&] {
    return backend.prepare_copy(statement, environment, {.receiver = Receiver::kBehalf},
                                scene.context.options.max_copies);
  });
  return {std::move(name), statement->needs_check_on(backend.database)};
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
      scene.context.classify(*statement);
      // EXECUTE describes its own rows, so only a change in the catalog is worth a round trip.
      const std::uint64_t picture = scene.context.picture_version();
      unverified |= parse_as_at_first(scene, statement) &&
                    (picture == 0 || picture != statement->described_in);
    }
  }
  return unverified;
}

bool executes_under_other_settings(const Scene& scene, const catalog::Verdict& verdict) {
  return std::ranges::any_of(verdict.analysis.commands, [&scene](const sql::Command& command) {
    if (command.verb != sql::Verb::kExecute) return false;
    const StatementRef& statement = scene.client.statement(command.name);
    if (!statement) return false;
    scene.context.classify(*statement);
    return !statement->drift(report_in_force(scene)).empty();
  });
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
      scene.context.classify(*statement);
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
