#include "pgbraid/session/outlook.h"

#include <algorithm>

namespace pgbraid::session {
namespace {

bool may_lead(sql::Verb verb) {
  using sql::Verb;
  return verb == Verb::kBegin || verb == Verb::kSet || verb == Verb::kSetConfig ||
         verb == Verb::kResetAll || verb == Verb::kDiscardAll;
}

// For what follows the leading statements. An assignment there may name a tenant whose writes the
// replica lacks, and any other statement may be a SET TRANSACTION that a standby refuses.
bool suits_standby(const sql::Command& command, const catalog::Verdict& verdict) {
  using sql::Verb;
  if (!command.assignments.empty()) return false;
  if (command.verb == Verb::kRead) {
    const bool seen_through = !verdict.runs_code && verdict.analysis.commands.size() == 1;
    return verdict.standby_safe || (!seen_through && verdict.kind != catalog::Class::kUnknown);
  }
  return command.verb == Verb::kShow || command.verb == Verb::kCommit ||
         command.verb == Verb::kRollback;
}

// Gathers an Outlook from the statements of one request, in the order they would run.
class Scout {
 public:
  Scout(const Client& client, SettingWatch* watch) : watch_(watch) {
    if (client.status == wire::Status::kIdle) return;
    block_ = client.belongings->deferred.read_only ? Block::kReadOnly : Block::kWritable;
  }

  void see(const catalog::Verdict& verdict) {
    table_free_ = table_free_ && verdict.table_free;
    // What a standby refuses, or what would have to stay there.
    constexpr sql::Effects kPrimaryOnly = ~(sql::effect::kLocalSettings | sql::effect::kSettings);
    harmless_ = harmless_ && (verdict.effects & kPrimaryOnly) == 0;
  }

  void run(const catalog::Verdict& verdict, Arguments arguments) {
    see(verdict);
    for (const sql::Command& command : verdict.analysis.commands) {
      const sql::Verb verb = command.verb;
      leading_ = leading_ && may_lead(verb);
      if (leading_ && watch_ != nullptr) watch_->apply(command, arguments);
      harmless_ = harmless_ && (leading_ || suits_standby(command, verdict));
      if (verb == sql::Verb::kBegin && block_ == Block::kNone && !ran_) {
        block_ = command.read_only ? Block::kReadOnly : Block::kWritable;
      } else if (ended_ || verb == sql::Verb::kBegin) {
        block_ = Block::kWritable;
      }
      ended_ = verb == sql::Verb::kCommit || verb == sql::Verb::kRollback;
      ran_ = true;
    }
    reads_only_ = reads_only_ && verdict.standby_safe;
  }

  [[nodiscard]] Outlook outlook(bool whole) const {
    const bool standby =
        block_ == Block::kNone ? whole && ran_ && reads_only_ : block_ == Block::kReadOnly;
    // Shards have one schema, so any can describe a statement, unless that starts a transaction.
    const bool only_described = !ran_ && block_ == Block::kNone;
    return {table_free_ || only_described, standby && harmless_};
  }

 private:
  enum class Block : std::uint8_t { kNone, kReadOnly, kWritable };

  SettingWatch* watch_;
  Block block_ = Block::kNone;
  bool table_free_ = true;
  bool harmless_ = true;
  bool reads_only_ = true;
  bool leading_ = true;
  bool ran_ = false;
  bool ended_ = false;
};

// Reads messages up to the first that ends a group. Returns whether it got that far.
bool scout_messages(std::string_view input, Scout& scout, const Client& client, Context& context) {
  using namespace wire::front;
  struct Parsed {
    Parse parse;
    Classified classified;
  };
  std::vector<Parsed> parsed;
  const sql::Dialect dialect = client.report->dialect();
  for (std::size_t count = 0; count < kMostMessagesRead; ++count) {
    const wire::Frame frame = wire::peek_frame(input);
    if (frame.bytes.empty() || (!frame.whole() && frame.type != kBind)) return false;
    input.remove_prefix(frame.bytes.size());
    if (frame.type == kSync) return true;
    if (frame.type == kFunctionCall) scout.run({}, {});
    if (frame.type == kQuery) {
      Classified classified;
      scout.run(context.classify(classified, read_query(frame.body()).value_or(""), dialect), {});
      return true;
    }
    if (const auto parse = frame.type == kParse ? read_parse(frame.body()) : std::nullopt) {
      scout.see(
          context.classify(parsed.emplace_back(Parsed{*parse}).classified, parse->text, dialect));
    }
    const auto bind = frame.type == kBind ? read_bind(frame.body()) : std::nullopt;
    if (!bind) continue;
    const auto fresh = std::find_if(
        parsed.rbegin(), parsed.rend(),
        [&bind](const Parsed& candidate) { return candidate.parse.name == bind->statement; });
    if (fresh != parsed.rend()) {
      scout.run(*fresh->classified.verdict, {bind->rest, fresh->parse.types});
    } else if (const StatementRef& statement = client.statement(bind->statement)) {
      scout.run(context.classify(*statement, dialect), {bind->rest, statement->types});
    }
  }
  return false;
}

}  // namespace

void WatchedValue::end_transaction(bool committed) {
  current = committed ? after_commit : after_rollback;
  after_commit = after_rollback = current;
}

bool SettingWatch::cleared_by(std::string_view other) const {
  return name_ == kRole && lower_case(other) == "session_authorization";
}

void SettingWatch::read_state() {
  value_.after_rollback = client_.settings->value(name_).value_or("");
  value_.end_transaction(false);
  if (client_.status == wire::Status::kIdle || !client_.belongings) return;
  for (const Setting& local : client_.belongings->deferred.locals) {
    if (local.name == name_) assign(local.value ? std::string_view(*local.value) : "", true);
    if (cleared_by(local.name)) assign("", true);
  }
}

bool SettingWatch::assign(std::string_view value, bool local) {
  const bool changes = value_.current != value || value == WatchedValue::kComputed;
  value_.current = value;
  if (!local) value_.after_commit = value;
  return changes;
}

bool SettingWatch::end_transaction(sql::Verb verb) {
  // AND CHAIN follows either ending.
  if (verb == sql::Verb::kChain && value_.after_commit != value_.after_rollback)
    value_.after_commit = value_.after_rollback = WatchedValue::kComputed;
  const bool commits = verb == sql::Verb::kCommit && client_.status != wire::Status::kFailed;
  const bool changes = value_.current != (commits ? value_.after_commit : value_.after_rollback);
  value_.end_transaction(commits);
  return changes;
}

bool SettingWatch::apply(const sql::Command& command, Arguments& arguments) {
  using sql::Verb;
  const Verb verb = command.verb;
  const auto startup = [this] { return client_.baseline->value(name_).value_or(""); };
  if (verb == Verb::kCommit || verb == Verb::kRollback || verb == Verb::kChain)
    return end_transaction(verb);
  if (verb == Verb::kDiscardAll || (verb == Verb::kResetAll && !is_identity(name_)))
    return assign(startup(), false);

  bool changed = false;
  for (const sql::Assignment& assignment : command.assignments) {
    const auto name = arguments.resolve(assignment.name);
    if (!name.literal()) return assign(WatchedValue::kComputed, assignment.local);
    if (cleared_by(name.text)) {
      // Versions differ on whether a RESET brings back the role of the startup packet.
      const bool sure =
          verb == Verb::kSet &&
          (assignment.value.kind == sql::Operand::Kind::kLiteral || startup().empty());
      changed |= assign(sure ? "" : WatchedValue::kComputed, assignment.local);
    }
    if (name.text != name_ && (name.text.size() != name_.size() || lower_case(name.text) != name_))
      continue;
    const auto value = arguments.resolve(assignment.value);
    // Inside a larger statement, some rows may be read before the call is made, if it ever is.
    const bool sure = verb == Verb::kSet || verb == Verb::kSetConfig ||
                      (value.literal() && value.text == value_.current);
    if (!sure || value.kind == sql::Operand::Kind::kUnknown)
      return assign(WatchedValue::kComputed, assignment.local);
    changed |= assign(value.literal() ? value.text : startup(), assignment.local);
  }
  return changed;
}

bool SettingWatch::apply_reached(const catalog::Verdict& verdict) {
  const auto& reached = verdict.reached_settings;
  const auto watched = [this](const std::string& name) {
    return name == name_ || cleared_by(name);
  };
  return (verdict.reaches_hidden_setting || std::any_of(reached.begin(), reached.end(), watched)) &&
         assign(WatchedValue::kComputed, false);
}

Outlook look_ahead(std::string_view input, const Request& request, const catalog::Verdict* verdict,
                   const Client& client, Context& context, SettingWatch* watch) {
  Scout scout(client, watch);
  if (verdict == nullptr || !request.runs()) {
    return scout.outlook(scout_messages(input, scout, client, context));
  }
  const bool named = !request.has_text();
  scout.run(*verdict, {request.bound,
                       named ? client.statement(request.parse.name)->types : request.parse.types});
  return scout.outlook(true);
}

}  // namespace pgbraid::session
