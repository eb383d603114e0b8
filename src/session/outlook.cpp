#include "pgbraid/session/outlook.h"

#include <algorithm>

namespace pgbraid::session {
namespace {

constexpr int kMostMessagesRead = 64;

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
      leading_ = leading_ && (verb == sql::Verb::kBegin || verb == sql::Verb::kSet ||
                              verb == sql::Verb::kSetConfig);
      if (leading_ && watch_ != nullptr) watch_->apply(command, arguments);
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
    return {table_free_, standby && harmless_};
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
  for (int count = 0; count < kMostMessagesRead; ++count) {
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

void SettingWatch::read_state() {
  value_ = client_.settings->value(name_).value_or("");
  if (client_.status == wire::Status::kIdle || !client_.belongings) return;
  for (const Setting& local : client_.belongings->deferred.locals) {
    if (local.name == name_) value_ = local.value.value_or("");
  }
}

SettingWatch::Change SettingWatch::apply(const sql::Command& command, Arguments& arguments) {
  const auto startup = [this] { return client_.baseline->value(name_).value_or(""); };
  Change change = Change::kNone;
  if (command.verb == sql::Verb::kDiscardAll ||
      (command.verb == sql::Verb::kResetAll && !is_identity(name_))) {
    value_ = startup();
    change = Change::kKnown;
  }
  for (const sql::Assignment& assignment : command.assignments) {
    const auto name = arguments.resolve(assignment.name);
    if (!name.literal()) return Change::kHidden;
    if (name.text != name_ && (name.text.size() != name_.size() || lower_case(name.text) != name_))
      continue;
    const auto value = arguments.resolve(assignment.value);
    if (value.kind == sql::Operand::Kind::kUnknown) return Change::kHidden;
    value_ = value.literal() ? value.text : startup();
    change = Change::kKnown;
  }
  return change;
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
