#include "pgbraid/session/script.h"

#include <algorithm>

#include "pgbraid/session/replay.h"

namespace pgbraid::session {
namespace {

using sql::Verb;

bool edits_tables(const sql::Command& command) {
  return command.verb == Verb::kPrepare || command.verb == Verb::kDeallocate ||
         command.verb == Verb::kDeallocateAll || command.verb == Verb::kDiscardAll ||
         command.verb == Verb::kDiscardSequences;
}

bool unlistens(const sql::Command& command, const Scene& scene) {
  return (command.verb == Verb::kUnlisten || command.verb == Verb::kUnlistenAll) &&
         scene.client.listens();
}

bool resets(const sql::Command& command) {
  const auto to_default = [](const sql::Assignment& assignment) {
    return assignment.value.kind == sql::Operand::Kind::kDefault;
  };
  return command.verb == Verb::kResetAll ||
         std::any_of(command.assignments.begin(), command.assignments.end(), to_default);
}

void add_prepared(const sql::Command& command, const Scene& scene) {
  // An error gives its position within the PREPARE, so the body keeps its place.
  constexpr std::size_t kMostPadding = 1024;
  const std::string padding(std::min(command.end - command.body.size(), kMostPadding), ' ');
  StatementRef statement =
      scene.context.make_statement(command.name, padding + command.body, "", scene.client);
  statement->from_sql = true;
  // What an earlier command of the same text has set has not been reported yet.
  if (!scene.traces.literal_settings.known()) statement->parsed_under.reset();
  statement->described_in = scene.context.picture_version();
  scene.backend.residue.literals[command.name] = statement->serial;
  if (scene.client.mode != Mode::kSession) scene.traces.undescribed.push_back(statement);
  scene.client.put(command.name, std::move(statement));
}

void apply_command(const sql::Command& command, const Scene& scene) {
  Backend& backend = scene.backend;
  const bool discards_all = command.verb == Verb::kDiscardAll;
  if (command.verb == Verb::kPrepare) add_prepared(command, scene);
  if (command.verb == Verb::kDeallocate) {
    std::erase(scene.traces.undescribed, scene.client.statement(command.name));
    scene.client.put(command.name, nullptr);
    backend.residue.literals.erase(command.name);
    backend.spoilt |= command.name.starts_with(own_prefix());
  }
  if (discards_all || command.verb == Verb::kDeallocateAll) {
    scene.client.drop_statements();
    scene.traces.undescribed.clear();
    backend.forget_statements();
  }
  if (discards_all || command.verb == Verb::kDiscardSequences) {
    scene.client.own().sequences = {};
    backend.forget_sequences();
  }
  if (discards_all && scene.client.listens()) {
    scene.client.own().channels.clear();
    scene.traces.effects |= sql::effect::kListen;
  }
}

}  // namespace

bool Script::needed(const catalog::Verdict& verdict, const Scene& scene) {
  const auto& commands = verdict.analysis.commands;
  return std::any_of(commands.begin(), commands.end(), [&scene](const sql::Command& command) {
    return edits_tables(command) || unlistens(command, scene) || resets(command);
  });
}

bool Script::changes_statements(const catalog::Verdict& verdict) {
  const auto& commands = verdict.analysis.commands;
  return std::any_of(commands.begin(), commands.end(), edits_tables);
}

std::vector<std::string> Script::follow_ups(const sql::Command& command, const Scene& scene) {
  if (!unlistens(command, scene)) {
    return restorations(command, *scene.client.baseline, scene.backend.defaults->reset_base());
  }
  auto& unlistened = scene.traces.unlistened;
  unlistened.push_back(command.verb == Verb::kUnlisten ? command.name : "");
  return {"LISTEN " + unlisten_marker(unlistened.size() - 1)};
}

std::string Script::begin_query(VerdictRef verdict, std::string_view text, const Scene& scene) {
  verdict_ = std::move(verdict);
  steps_.clear();
  next_ = 0;
  // A verdict serves every text of its shape, so the offsets are found afresh.
  const auto commands = sql::analyze(text, scene.dialect()).commands;
  std::string spliced;
  std::size_t copied = 0;
  for (std::size_t i = 0; i < commands.size(); ++i) {
    steps_.push_back(i);
    for (const std::string& follow_up : follow_ups(commands[i], scene)) {
      spliced.append(text.substr(copied, commands[i].end - copied)).append(";").append(follow_up);
      copied = commands[i].end;
      steps_.push_back(kFollowUp);
    }
  }
  return spliced += text.substr(copied);
}

void Script::begin_command(VerdictRef verdict) {
  verdict_ = std::move(verdict);
  steps_.assign(1, 0);
  next_ = 0;
}

bool Script::next_is_clients() const {
  return next_ >= steps_.size() || steps_[next_] != kFollowUp;
}

void Script::on_complete(const Scene& scene) {
  if (next_ >= steps_.size()) return;
  const std::size_t step = steps_[next_++];
  if (step < verdict_->analysis.commands.size())
    apply_command(verdict_->analysis.commands[step], scene);
}

}  // namespace pgbraid::session
