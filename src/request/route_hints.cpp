#include "pgbraid/request/route_hints.h"

#include <algorithm>

namespace pgbraid::request {

using namespace session;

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
    return verdict.standby_safe || verdict.was_standby_safe ||
           (!seen_through && verdict.kind != catalog::Class::kUnknown);
  }
  return command.verb == Verb::kShow || command.verb == Verb::kCommit ||
         command.verb == Verb::kRollback;
}

// Gathers an RouteHints from the statements of one request, in the order they would run.
class HintCollector {
 public:
  HintCollector(const ClientSession& client, SettingTracker* tracker) : tracker_(tracker) {
    if (client.status == wire::Status::kIdle) return;
    const bool read_only = client.extras && client.extras->deferred.read_only;
    block_ = read_only ? Block::kReadOnly : Block::kWritable;
  }

  void see(const catalog::Verdict& verdict) {
    table_free_ = table_free_ && verdict.table_free;
    primary_only_ = primary_only_ || verdict.primary_only;
    computes_settings_ |= verdict.reaches_hidden_setting || !verdict.reached_settings.empty();
  }

  void run(const catalog::Verdict& verdict, Arguments arguments) {
    see(verdict);
    for (const sql::Command& command : verdict.analysis.commands) {
      const sql::Verb verb = command.verb;
      leading_ = leading_ && may_lead(verb);
      if (leading_ && tracker_ != nullptr) tracker_->apply(command, arguments);
      computes_settings_ |= !leading_ && !command.assignments.empty();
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

  [[nodiscard]] RouteHints hints(bool whole) const {
    const bool standby =
        block_ == Block::kNone ? whole && ran_ && reads_only_ : block_ == Block::kReadOnly;
    // Shards have one schema, so any can describe a statement, unless that starts a transaction.
    const bool only_described = !ran_ && block_ == Block::kNone;
    return {table_free_ || only_described, standby && harmless_ && !primary_only_, primary_only_,
            computes_settings_};
  }

 private:
  enum class Block : std::uint8_t { kNone, kReadOnly, kWritable };

  SettingTracker* tracker_;
  Block block_ = Block::kNone;
  bool table_free_ = true;
  bool harmless_ = true;
  bool primary_only_ = false;
  bool computes_settings_ = false;
  bool reads_only_ = true;
  bool leading_ = true;
  bool ran_ = false;
  bool ended_ = false;
};

// Reads messages up to the first that ends a group. Returns whether it got that far.
template <typename Collector>
bool collect_from_messages(std::string_view input, Collector& collector,
                           const ClientSession& client, Context& context) {
  using namespace wire::front;
  struct Parsed {
    Parse parse;
    Classified classified;
  };
  std::vector<Parsed> parsed;
  const sql::Dialect dialect = client.report->dialect();
  for (std::size_t count = 0; count < Request::kMostMessages; ++count) {
    const wire::Frame frame = wire::peek_frame(input);
    if (frame.bytes.empty() || (!frame.whole() && frame.type != kBind)) return false;
    input.remove_prefix(frame.bytes.size());
    if (frame.type == kSync) return true;
    if (frame.type == kFunctionCall) collector.run({}, {});
    if (frame.type == kQuery) {
      Classified classified;
      collector.run(context.classify(classified, read_query(frame.body()).value_or(""), dialect),
                    {});
      return true;
    }
    if (const auto parse = frame.type == kParse ? read_parse(frame.body()) : std::nullopt) {
      collector.see(
          context.classify(parsed.emplace_back(Parsed{*parse}).classified, parse->text, dialect));
    }
    const auto bind = frame.type == kBind ? read_bind(frame.body()) : std::nullopt;
    if (!bind) continue;
    const auto fresh = std::find_if(
        parsed.rbegin(), parsed.rend(),
        [&bind](const Parsed& candidate) { return candidate.parse.name == bind->statement; });
    if (fresh != parsed.rend()) {
      collector.run(*fresh->classified.verdict, {bind->rest, fresh->parse.types});
    } else if (const StatementRef& statement = client.statement(bind->statement)) {
      collector.run(context.classify(*statement), {bind->rest, statement->types});
    }
  }
  return false;
}

template <typename Collector>
bool collect(const Request& request, Collector& collector, const ClientSession& client,
             Context& context) {
  if (!request.shape() || !request.synced())
    return collect_from_messages(request.input(), collector, client, context);
  for (const Step& step : request.steps()) collector.run(*step.verdict, step.arguments());
  return true;
}

struct RunCollector {
  VerdictVisitor visit;
  bool visits_parses = false;

  void see(const catalog::Verdict& verdict) const {
    if (visits_parses) visit(verdict);
  }
  void run(const catalog::Verdict& verdict, const Arguments& /*arguments*/) const {
    visit(verdict);
  }
};

}  // namespace

void for_each_run(const Request& request, const ClientSession& client, Context& context,
                  VerdictVisitor visit) {
  RunCollector collector{visit};
  collect(request, collector, client, context);
}

void for_each_text(const Request& request, const ClientSession& client, Context& context,
                   VerdictVisitor visit) {
  RunCollector collector{visit, true};
  collect(request, collector, client, context);
}

RouteHints read_route_hints(const Request& request, const ClientSession& client, Context& context,
                            SettingTracker* tracker) {
  HintCollector collector(client, tracker);
  return collector.hints(collect(request, collector, client, context));
}

}  // namespace pgbraid::request
