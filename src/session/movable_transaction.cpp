#include "pgbraid/session/movable_transaction.h"

#include <algorithm>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::session {

void MovableTransaction::begin(const ClientSession& client, const Defaults& defaults) {
  open_ = client.status != wire::Status::kIdle;
  record_ = open_ ? client.extras->deferred : Deferred{};
  read_committed_by_default_ = is_read_committed(*client.settings, defaults);
  movable_ = true;
}

void MovableTransaction::note(const catalog::Verdict& verdict, Arguments& arguments) {
  movable_ = movable_ && verdict.kind == catalog::Class::kInert && !verdict.changes_rows;
  for (const sql::Command& command : verdict.analysis.commands)
    movable_ = movable_ && record(command, verdict, arguments);
}

// Returns false if the command leaves something that cannot be made again.
bool MovableTransaction::record(const sql::Command& command, const catalog::Verdict& verdict,
                                Arguments& arguments) {
  using sql::Verb;
  if (command.verb == Verb::kBegin && !std::exchange(open_, true)) {
    record_.begin = "BEGIN" + command.modes;
    record_.read_only = command.read_only;
    return command.well_formed;
  }
  if (command.verb == Verb::kRead || command.verb == Verb::kShow)
    return command.assignments.empty() && verdict.reached_settings.empty();
  if (command.verb != Verb::kSet && command.verb != Verb::kSetConfig) return false;
  for (const sql::Assignment& assignment : command.assignments) {
    const std::string name = lower_case(arguments.resolve(assignment.name).text);
    const auto value = arguments.resolve(assignment.value);
    if (!assignment.local || name.empty() || name.starts_with("transaction_") || !value.literal() ||
        !std::ranges::all_of(value.text, sql::is_ascii) || !record_.has_room_for(1)) {
      return false;
    }
    record_.add_local({name, std::string(value.text)});
  }
  return true;
}

std::optional<Deferred> MovableTransaction::take() {
  if (!std::exchange(movable_, false) || !open_ ||
      !record_.is_read_committed(read_committed_by_default_))
    return std::nullopt;
  return std::move(record_);
}

}  // namespace pgbraid::session
