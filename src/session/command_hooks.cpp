#include "pgbraid/session/command_hooks.h"

#include <algorithm>

#include "pgbraid/session/prefix.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::session {
namespace {

using sql::Verb;

bool edits_tables(const sql::Command& command) {
  return command.verb == Verb::kPrepare || command.verb == Verb::kDeallocate ||
         command.verb == Verb::kDeallocateAll || command.verb == Verb::kDiscardAll ||
         command.verb == Verb::kDiscardSequences;
}

bool unlistens(const sql::Command& command, const Visit& visit) {
  return (command.verb == Verb::kUnlisten || command.verb == Verb::kUnlistenAll) &&
         visit.client.listens();
}

bool resets(const sql::Command& command) {
  const auto to_default = [](const sql::Assignment& assignment) {
    return assignment.value.kind == sql::Operand::Kind::kDefault;
  };
  return command.verb == Verb::kResetAll ||
         std::any_of(command.assignments.begin(), command.assignments.end(), to_default);
}

void add_prepared(const sql::Command& command, const Visit& visit) {
  // An error gives its position within the PREPARE, so the body keeps its place.
  constexpr std::size_t kMostPadding = 1024;
  const std::string padding(std::min(command.end - command.body.size(), kMostPadding), ' ');
  StatementRef statement =
      visit.context.make_statement(command.name, padding + command.body, "", visit.client);
  statement->from_sql = true;
  const LiteralSettings& settings = visit.effects.literal_settings;
  statement->parsed_under = settings.known() ? settings.in_force(visit.client.report) : nullptr;
  statement->described_in = visit.context.snapshot_version();
  visit.backend.state.named_statements[command.name] = statement->serial;
  if (visit.client.mode != Mode::kSession) visit.effects.undescribed.push_back(statement);
  visit.client.put(command.name, std::move(statement));
}

void apply_command(const sql::Command& command, const Visit& visit) {
  Backend& backend = visit.backend;
  const bool discards_all = command.verb == Verb::kDiscardAll;
  if (command.verb == Verb::kPrepare) add_prepared(command, visit);
  if (command.verb == Verb::kDeallocate) {
    std::erase(visit.effects.undescribed, visit.client.statement(command.name));
    visit.client.put(command.name, nullptr);
    backend.state.named_statements.erase(command.name);
    if (command.name.starts_with(own_prefix()))
      backend.reuse.require_close("a client deallocated a statement of the pooler's");
  }
  if (discards_all || command.verb == Verb::kDeallocateAll) {
    visit.client.drop_statements();
    visit.effects.undescribed.clear();
    backend.forget_statements();
  }
  if (discards_all || command.verb == Verb::kDiscardSequences) {
    visit.client.ensure_extras().sequences = {};
    backend.forget_sequences();
  }
  if (discards_all && visit.client.listens()) {
    visit.client.ensure_extras().channels.clear();
    visit.effects.flags |= sql::effect::kListen;
  }
}

}  // namespace

bool CommandHooks::needed(const catalog::Verdict& verdict, const Visit& visit) {
  const auto& commands = verdict.analysis.commands;
  return std::any_of(commands.begin(), commands.end(), [&visit](const sql::Command& command) {
    return edits_tables(command) || unlistens(command, visit) || resets(command);
  });
}

bool CommandHooks::changes_statements(const catalog::Verdict& verdict) {
  const auto& commands = verdict.analysis.commands;
  return std::any_of(commands.begin(), commands.end(), edits_tables);
}

std::vector<std::string> CommandHooks::follow_ups(const sql::Command& command, const Visit& visit) {
  if (!unlistens(command, visit)) {
    return restorations(command, *visit.client.baseline, visit.backend.defaults->reset_base());
  }
  auto& unlistened = visit.effects.unlistened;
  unlistened.push_back(command.verb == Verb::kUnlisten ? command.name : "");
  return {"LISTEN " + unlisten_marker(unlistened.size() - 1)};
}

std::string CommandHooks::begin_query(VerdictRef verdict, std::string_view text,
                                      const TenantChecks& checks, const Visit& visit) {
  verdict_ = std::move(verdict);
  steps_.clear();
  rows_.clear();
  next_ = 0;
  // A verdict serves every text of its shape, so the offsets are found afresh.
  const auto commands = sql::analyze(text, visit.dialect()).commands;
  std::string spliced;
  std::size_t copied = 0;
  auto check = checks.items.begin();
  for (std::size_t i = 0; i < commands.size(); ++i) {
    steps_.push_back(i);
    std::vector<std::string> added = follow_ups(commands[i], visit);
    // The server has yet to report what an earlier command of the text has set.
    if (commands[i].verb == Verb::kPrepare && visit.pooled() &&
        visit.effects.literal_settings.changed() &&
        visit.backend.defaults->support().has(Feature::kOwnSql))
      added.emplace_back(LiteralSettings::query_within_text());
    for (; check != checks.items.end() && check->position <= i + 1; ++check) {
      if (check->position > 0) added.push_back(check->sql);
    }
    for (const std::string& follow_up : added) {
      spliced.append(text.substr(copied, commands[i].end - copied)).append(";").append(follow_up);
      copied = commands[i].end;
      steps_.push_back(kFollowUp);
    }
  }
  return spliced += text.substr(copied);
}

void CommandHooks::begin_command(VerdictRef verdict) {
  verdict_ = std::move(verdict);
  steps_.assign(1, 0);
  rows_.clear();
  next_ = 0;
}

bool CommandHooks::on_complete(const Visit& visit) {
  if (next_ >= steps_.size()) return true;
  const std::size_t step = steps_[next_++];
  if (step < verdict_->analysis.commands.size())
    apply_command(verdict_->analysis.commands[step], visit);
  // The only follow-up that has a row comes right after a PREPARE.
  const std::string rows = std::exchange(rows_, {});
  if (const wire::Frame row = wire::peek_frame(rows); row.whole()) {
    const sql::Command& prepare = verdict_->analysis.commands.at(steps_.at(next_ - 2));
    if (const StatementRef& statement = visit.client.statement(prepare.name))
      statement->parsed_under =
          LiteralSettings::report_within_text(row.body(), *visit.client.report);
  }
  return step != kFollowUp;
}

}  // namespace pgbraid::session
