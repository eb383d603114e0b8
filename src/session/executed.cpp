#include "pgbraid/session/executed.h"

namespace pgbraid::session {

std::vector<Executed> executed_statements(const catalog::Verdict& verdict,
                                          const ClientSession& client, Context& context) {
  std::vector<Executed> found;
  const auto& commands = verdict.analysis.commands;
  if (commands.size() == 1 && commands.front().verb != sql::Verb::kExecute) return found;
  NameTable<std::string_view> bodies;
  for (std::size_t index = 0; index < commands.size(); ++index) {
    const sql::Command& command = commands[index];
    if (command.verb == sql::Verb::kPrepare) bodies[command.name] = command.body;
    if (command.verb != sql::Verb::kExecute || command.name.empty()) continue;
    if (const auto body = bodies.find(command.name); body != bodies.end()) {
      Classified classified;
      context.classify(classified, body->second, client.report->dialect());
      found.push_back({index, std::move(classified.verdict), nullptr});
    } else if (const StatementRef& statement = client.statement(command.name)) {
      context.classify(*statement);
      found.push_back({index, statement->classified.verdict, statement});
    }
  }
  return found;
}

}  // namespace pgbraid::session
