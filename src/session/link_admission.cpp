// The part of Link that decides whether a statement may run yet, and notes what it may leave.

#include <algorithm>

#include "pgbraid/session/link.h"
#include "pgbraid/session/namesakes.h"

namespace pgbraid::session {
namespace {

// More than any PostgreSQL has.
constexpr std::size_t kMostBuiltinSettings = 1000;

std::size_t count_verb(const catalog::Verdict& verdict, sql::Verb verb) {
  const auto& commands = verdict.analysis.commands;
  return static_cast<std::size_t>(
      std::count_if(commands.begin(), commands.end(),
                    [verb](const sql::Command& command) { return command.verb == verb; }));
}

bool names_statements(const catalog::Verdict& verdict) {
  return count_verb(verdict, sql::Verb::kExecute) + count_verb(verdict, sql::Verb::kPrepare) +
             count_verb(verdict, sql::Verb::kDeallocate) >
         0;
}

bool commits(const catalog::Verdict& verdict) {
  return count_verb(verdict, sql::Verb::kCommit) + count_verb(verdict, sql::Verb::kChain) > 0;
}

bool is_ordinary(const catalog::Verdict& verdict) {
  const sql::Verb verb = sole_verb(verdict);
  return verdict.effects == 0 && (verb == sql::Verb::kRead || verb == sql::Verb::kWrite);
}

}  // namespace

// Gives nothing if the statement may be sent now. It is called again after a wait, so all that it
// sends is either needed once only or comes after the last wait.
std::optional<Link::Step> Link::admit(const catalog::Verdict& verdict, Arguments& arguments,
                                      bool simple) {
  if (verdict.analysis.unread) {
    return refuse({"54000", "too many statements in one query (max_query_statements is " +
                                std::to_string(context_->options.max_query_statements) + ")"},
                  simple);
  }
  check_execute_order(!progress_.awaits_execute);
  if (terms_.guarded && !std::exchange(head_.vetted, true)) {
    if (auto objection = host_->objection(verdict, arguments))
      return refuse(std::move(*objection), simple);
  }
  if (!pooled()) return std::nullopt;
  if (is_ordinary(verdict)) return std::nullopt;
  if (auto error = over_limit(verdict)) return refuse(std::move(*error), simple);

  if ((verdict.effects & sql::effect::kReadsChannels) != 0 && client_->listens() &&
      !progress_.shows_channels) {
    context_->lore->reads_channels = true;
    return refuse(
        {"40001", "this transaction's server connection does not hold the session's channels",
         "Try again: later transactions will."},
        simple);
  }
  Ledger& ledger = backend_.ledger;
  if (SequenceKeeper::must_discard(scene(), verdict)) {
    // An Execute may stand ahead of a simple query only inside a transaction block.
    if (simple && ledger.awaits_ready()) return Step::kWait;
    backend_.run_once("DISCARD SEQUENCES", {.receiver = Receiver::kBehalf});
    backend_.forget_sequences();
  }
  if (!listener_synced(verdict)) return Step::kWait;
  if (!names_statements(verdict)) return std::nullopt;

  if (ledger.has_doubtful_changes()) return Step::kWait;
  // What is placed ahead of a simple query gets its own Sync in two cases. A Parse takes the
  // snapshot that BEGIN ISOLATION LEVEL must precede; and outside a block, PostgreSQL 18 leaves the
  // transaction of an Execute open.
  const bool resets = simple && executes_under_other_settings(scene(), verdict);
  if (resets && ledger.awaits_ready()) return Step::kWait;
  const bool apart = simple && group_.statements == 0 &&
                     (verdict.analysis.commands.front().verb == sql::Verb::kBegin ||
                      (resets && backend_.status == wire::Status::kIdle && !group_.opens));
  if (!head_.mirrored) {
    const bool unverified = head_.check != Check::kFailed && place_executed(scene(), verdict);
    if (const auto step = await_check(unverified, simple)) return step;
    mirror_named(scene(), verdict);
    head_.mirrored = true;
  }
  if (apart && ledger.open()) {
    if (!ledger.empty()) return Step::kWait;
    backend_.sync(Receiver::kNobody);
  }
  return std::nullopt;
}

std::optional<wire::Error> Link::over_limit(const catalog::Verdict& verdict) const {
  const Options& options = context_->options;
  const auto past = [](std::size_t held, std::size_t more, std::size_t limit) {
    return more > 0 && limit > 0 && held + more > limit;
  };
  std::size_t bytes = 0;
  for (const sql::Command& command : verdict.analysis.commands) bytes += command.body.size();
  if (auto error = lacks_room(*client_, count_verb(verdict, sql::Verb::kPrepare), bytes, options))
    return error;
  const std::size_t channels = client_->belongings ? client_->belongings->channels.size() : 0;
  if (past(channels + traces_.listens, count_verb(verdict, sql::Verb::kListen),
           options.max_channels) ||
      past(traces_.unlistened.size(),
           count_verb(verdict, sql::Verb::kUnlisten) + count_verb(verdict, sql::Verb::kUnlistenAll),
           options.max_channels)) {
    return past_limit("channels", "max_client_channels", options.max_channels);
  }
  // Only custom names count, as there are only so many others, unless a text makes them up.
  std::set<std::string_view> fresh;
  std::set<std::string_view> others;
  bool bound = false;
  for (const sql::Command& command : verdict.analysis.commands) {
    for (const sql::Assignment& assignment : command.assignments) {
      const std::string& name = assignment.name.text;
      bound |= assignment.name.kind == sql::Operand::Kind::kParameter;
      if (!is_custom(name) && others.size() <= kMostBuiltinSettings) others.insert(name);
      if (is_custom(name) && fresh.size() <= options.max_settings &&
          client_->settings->find(name) == nullptr && traces_.find(name) == nullptr) {
        fresh.insert(name);
      }
    }
  }
  if (past(client_->settings->all().size() + traces_.settings.size() + traces_.touched.size(),
           fresh.size() + (bound ? 1 : 0), options.max_settings) ||
      (options.max_settings > 0 &&
       (others.size() > kMostBuiltinSettings ||
        traces_.settings.size() > options.max_settings + kMostBuiltinSettings))) {
    return past_limit("settings", "max_client_settings", options.max_settings);
  }
  return std::nullopt;
}

// The shared listener is subscribed before a LISTEN can commit, so that nothing is missed. Just
// before the commit it is asked again, so that nothing from before is delivered.
bool Link::listener_synced(const catalog::Verdict& verdict) {
  if (head_.listener != Listener::kUnasked) return head_.listener == Listener::kReady;
  std::vector<std::string> channels;
  for (const sql::Command& command : verdict.analysis.commands) {
    if (command.verb == sql::Verb::kListen) channels.push_back(command.name);
  }
  if (channels.empty() && (traces_.listens == 0 || !commits(verdict))) return true;
  head_.listener = Listener::kAsked;
  host_->sync_listener(channels, !progress_.listen_committed);
  return false;
}

// A statement that was parsed again runs only once the server has shown the same columns.
std::optional<Link::Step> Link::await_check(bool unverified, bool simple) {
  if (std::exchange(head_.check, Check::kNone) == Check::kFailed)
    return refuse(changed_result_type(), simple);
  if (!unverified) return std::nullopt;
  head_.check = Check::kAwaited;
  return Step::kWait;
}

// The server is made to fail in the statement's place, so that it aborts the transaction itself.
Link::Step Link::refuse(wire::Error error, bool simple) {
  refusal_ = std::move(error);
  first_ = {};
  backend_.provoke_error({.receiver = Receiver::kClient, .duty = Duty::kRefusal});
  progress_.hold = Hold::kNextMessage;
  group_.unpredictable = true;
  if (simple) take_sync();
  return Step::kDropped;
}

void Link::note_statement(const catalog::Verdict& verdict, Arguments& arguments) {
  const bool seen_through = !verdict.runs_code || verdict.kind == catalog::Class::kUnknown;
  group_.writes |= !seen_through || sole_verb(verdict) != sql::Verb::kRead;
  if (is_ordinary(verdict) && verdict.kind == catalog::Class::kInert) return;
  traces_.literal_settings.note(verdict, arguments);
  if (!verdict.analysis.needs_unused_database.empty())
    host_->vacate_database(verdict.analysis.needs_unused_database);
  if (!pooled()) {
    traces_.effects |= verdict.effects;
    return;
  }
  const auto note = [this](const catalog::Verdict& run, Arguments& values) {
    traces_.note(run, values, *client_, *context_);
    environment_.note(run, values, *context_);
    sequences_.note(scene(), run);
    group_.stateful |= run.kind == catalog::Class::kStateful;
  };
  note(verdict, arguments);
  traces_.listens += count_verb(verdict, sql::Verb::kListen);
  progress_.listen_committed |= traces_.listens > 0 && commits(verdict);

  // EXECUTE does what its statement does, which an earlier command of the text may have prepared.
  NameTable<std::string_view> bodies;
  for (const sql::Command& command : verdict.analysis.commands) {
    if (command.verb == sql::Verb::kPrepare) bodies[command.name] = command.body;
    if (command.verb != sql::Verb::kExecute) continue;
    Arguments unknown;
    if (const auto body = bodies.find(command.name); body != bodies.end()) {
      Classified classified;
      note(context_->classify(classified, body->second, scene().dialect()), unknown);
    }
    if (const StatementRef& statement = client_->statement(command.name)) {
      note(context_->classify(*statement), unknown);
      // A value of a declared type may pass through a domain's check.
      traces_.ran_code |= !statement->exact_types.empty();
    }
  }
}

// What the text does to the transaction and to the protocol, as it starts to run.
void Link::note_commands(const catalog::Verdict& verdict) {
  using sql::Verb;
  Arguments unknown;
  traces_.literal_settings.note(verdict, unknown);
  for (const sql::Command& command : verdict.analysis.commands) {
    ++group_.statements;
    group_.opens |= command.verb == Verb::kBegin || command.verb == Verb::kChain;
    group_.closes |= command.verb == Verb::kCommit || command.verb == Verb::kRollback;
    if (command.verb == Verb::kCopyIn) progress_.copy = Copy::kAwaited;
  }
  group_.unpredictable |= progress_.copy != Copy::kNone || Script::changes_statements(verdict);
}

}  // namespace pgbraid::session
