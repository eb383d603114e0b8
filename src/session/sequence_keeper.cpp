#include "pgbraid/session/sequence_keeper.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "pgbraid/session/executed.h"

namespace pgbraid::session {
namespace {

constexpr int kTrialSavesPerPool = 256;
constexpr int kTrialSavesPerClient = 2;
constexpr int kFruitlessSavesPerPool = 64;
// How many of a database's sequences are searched for the ones that a new shape advances.
constexpr int kTrialScan = 200;
constexpr int kFullScan = 10'000;
constexpr std::size_t kMostShapesRemembered = 10'000;

bool may_advance(const catalog::Verdict& verdict) {
  return (verdict.effects & sql::effect::kNextval) != 0 || verdict.kind == catalog::Class::kUnknown;
}

bool reads_values(const catalog::Verdict& verdict) {
  return (verdict.effects & sql::effect::kLastval) != 0;
}

// The same, with the prepared statements that the text executes.
bool reads_values(const Visit& visit, const catalog::Verdict& verdict) {
  return reads_values(verdict) ||
         std::ranges::any_of(executed_statements(verdict, visit.client, visit.context),
                             [](const Executed& run) { return reads_values(*run.verdict); });
}

// Whether the command may end the transaction, or discard the session's values.
bool may_hide_draws(const sql::Command& command, const catalog::Verdict& verdict) {
  using sql::Verb;
  return (command.verb == Verb::kOther && verdict.runs_code) ||
         command.verb == Verb::kDiscardSequences || command.verb == Verb::kDiscardAll ||
         (sql::may_undo_settings(command.verb) && command.verb != Verb::kRollbackTo);
}

// Of names that the snapshot lacks, only a lone read is taken not to draw.
bool draws_values(const Visit& visit, const catalog::Verdict& verdict) {
  const bool has_unlisted_names = verdict.kind == catalog::Class::kUnknown &&
                                  (verdict.names_missing || !visit.context.snapshot);
  return (verdict.effects & sql::effect::kNextval) != 0 ||
         (has_unlisted_names && sole_verb(verdict) != sql::Verb::kRead) ||
         (verdict.analysis.commands.size() > 1 &&
          (verdict.runs_code || count_verbs(verdict, {sql::Verb::kExecute}) > 0));
}

// Whether the backend has values other than the client's latest.
bool has_foreign_marks(const Visit& visit) {
  const BackendState& state = visit.backend.state;
  if (state.marks != BackendState::Marks::kOneClient)
    return state.marks == BackendState::Marks::kMixed;
  return state.marked_by != VisitId{visit.client.id, visit.client.sequence_visit};
}

bool saves(const ClientSession& client, const Context& context) {
  const PoolFacts& facts = *context.facts;
  const auto& own = client.extras;
  return facts.reads_lastval.load(std::memory_order_relaxed) ||
         facts.sequence_saves.load(std::memory_order_relaxed) < kTrialSavesPerPool || !own ||
         own->sequence_saves < kTrialSavesPerClient;
}

}  // namespace

bool SequenceKeeper::would_read_back(const catalog::Verdict& verdict, const ClientSession& client,
                                     const Context& context) {
  return may_advance(verdict) && saves(client, context);
}

void SequenceKeeper::note_shared_run(const catalog::Verdict& verdict, ClientSession& client,
                                     Backend& backend) {
  if (!may_advance(verdict)) return;
  BackendState& state = backend.state;
  state.marks = BackendState::Marks::kMixed;
  state.known_values.reset();
  state.holds_cached_values |= (verdict.effects & sql::effect::kCachedNextval) != 0;
  // Neither its saved values nor those on its last backend are the client's latest any more.
  if (client.extras) client.extras->sequences = {};
  client.sequence_visit = 0;
}

bool SequenceKeeper::discards_first(const Visit& visit, const catalog::Verdict* first, bool lone) {
  if (!has_foreign_marks(visit)) return false;
  const BackendState& state = visit.backend.state;
  if (first != nullptr && reads_values(visit, *first)) return true;
  const bool will_save = first != nullptr && would_read_back(*first, visit.client, visit.context);
  if (!state.holds_cached_values) {
    return !lone || will_save || first->kind != catalog::Class::kInert;
  }
  return (will_save && !state.known_values) ||
         (!lone && visit.context.facts->reads_lastval.load(std::memory_order_relaxed));
}

bool SequenceKeeper::must_discard(const Visit& visit, const catalog::Verdict& verdict) {
  return reads_values(visit, verdict) && has_foreign_marks(visit);
}

std::optional<std::string> SequenceKeeper::rewrite(const Visit& visit, std::string_view text,
                                                   const catalog::Verdict& verdict,
                                                   const catalog::Verdict& sent) const {
  using sql::Verb;
  const auto& own = visit.client.extras;
  if (verdict.analysis.sequence_reads.empty() || !own || own->sequences.values.empty() ||
      outlived_transaction_) {
    return std::nullopt;
  }
  Draws draws = advanced_ ? Draws::kLikely : Draws::kNone;
  if (!advanced_ && (marked_ || draws_values(visit, verdict) ||
                     (sent.analysis.commands.size() > 1 && draws_values(visit, sent))))
    draws = Draws::kPossible;
  // A COMMIT ahead of a call matters only if something may have been drawn before it.
  const auto& commands = sent.analysis.commands;
  const auto hides = [&](const sql::Command& command) {
    return may_hide_draws(command, sent) &&
           (draws != Draws::kNone || !sql::may_undo_settings(command.verb));
  };
  if (std::any_of(commands.begin(), commands.end() - 1, hides)) return std::nullopt;
  // The arguments of CALL and EXECUTE cannot have subqueries.
  if (draws != Draws::kNone &&
      (count_verbs(verdict, {Verb::kOther, Verb::kExecute}) > 0 ||
       !visit.backend.defaults->support().has(Feature::kLocks, Feature::kSequences)))
    return std::nullopt;
  const auto analysis = sql::analyze(text, visit.dialect());
  return with_saved_values(text, analysis.sequence_reads, own->sequences, visit.backend.database,
                           draws);
}

// Code that cannot be seen through may have outdated the values that the client has.
bool SequenceKeeper::wants_to_ask(const Visit& visit) const {
  const PoolFacts& facts = *visit.context.facts;
  // A read of unknown names hardly ever draws, so the trial of those is the pool's alone.
  const bool unlikely = !visit.effects.wrote && !visit.effects.has(sql::effect::kNextval);
  if (advanced_ && unlikely && facts.fruitless_saves >= kFruitlessSavesPerPool)
    return facts.reads_lastval;
  if (advanced_) return saves(visit.client, visit.context);
  return marked_ && visit.client.extras && !visit.client.extras->sequences.values.empty() &&
         visit.context.facts->reads_lastval.load(std::memory_order_relaxed);
}

void SequenceKeeper::note(const Visit& visit, const catalog::Verdict& verdict) {
  if (reads_values(verdict)) {
    const auto& reads = verdict.analysis.sequence_reads;
    const auto is_currval = [](const sql::SequenceRead& read) { return !read.argument.empty(); };
    visit.context.facts->reads_lastval = true;
    if (std::any_of(reads.begin(), reads.end(), is_currval))
      visit.context.facts->reads_currval = true;
  }
  const bool ends = std::ranges::any_of(
      verdict.analysis.commands,
      [&](const sql::Command& command) { return may_hide_draws(command, verdict); });
  if (ends) note_transaction_end();
  if (may_advance(verdict)) {
    advanced_ = true;
    called_ |= (verdict.analysis.effects & sql::effect::kNextval) != 0;
    visit.effects.advancers = chain(visit.effects.advancers, verdict.shape);
  } else if (verdict.kind == catalog::Class::kInert || !verdict.runs_code) {
    return;
  }
  BackendState& state = visit.backend.state;
  state.marks =
      has_foreign_marks(visit) ? BackendState::Marks::kMixed : BackendState::Marks::kOneClient;
  state.marked_by = state.last_visit;
  state.holds_cached_values |= (verdict.effects & sql::effect::kCachedNextval) != 0;
  visit.client.sequence_visit = state.last_visit.number;
  marked_ = true;
  if (ends) note_transaction_end();
}

// Only PL/pgSQL can try currval() without an error in the server's log. A role that may not use
// that language has its lastval() read, which a statement that drew a value has surely set.
void SequenceKeeper::ask(const Visit& visit) {
  Backend& backend = visit.backend;
  question_ = visit.context.facts->lacks_plpgsql ? Question::kLastvalAlone : Question::kBlock;
  backend.run(Own::kProbe, Receiver::kDiscard);
  backend.suspend_timeouts(Receiver::kDiscard);
  backend.run(Own::kLimitLockWait, Receiver::kDiscard);
  backend.run_once(
      question_ == Question::kBlock ? choose_block(visit) : "SELECT pg_catalog.lastval()",
      {.receiver = Receiver::kDiscard, .purpose = Purpose::kSequences});
  backend.sync(Receiver::kDiscard);
}

std::string SequenceKeeper::choose_block(const Visit& visit) {
  Context& context = visit.context;
  SessionEffects& effects = visit.effects;
  effects.advancers = chain(effects.advancers, context.environment(*visit.client.settings));
  const auto known = context.sequences_of.find(effects.advancers);
  std::span<const std::uint32_t> sequences;
  int scan = 0;
  if (known != context.sequences_of.end()) {
    sequences = known->second;
  }
  // Texts of one shape may name different sequences.
  if (called_ || (sequences.empty() && (effects.wrote || effects.has(sql::effect::kNextval)))) {
    if (context.facts->sequence_saves < kTrialSavesPerPool) scan = kTrialScan;
    if (context.facts->reads_currval) scan = sequences.empty() ? kFullScan : kTrialScan;
  }
  const ServerSupport support = visit.backend.defaults->support();
  if (!support.has(Feature::kSequences, Feature::kLocks)) scan = 0;
  scanned_ = sequences.empty() && scan > 0;
  return read_sequences_sql(sequences, scan, effects.unknown && support.has(Feature::kSequences));
}

void SequenceKeeper::on_reply(const Visit& visit, const wire::Frame& reply) {
  if (reply.type == wire::back::kNoticeResponse) {
    if (auto report = parse_sequence_notice(wire::read_error(reply.body()).message))
      answer_ = std::move(report);
  } else if (reply.type == wire::back::kDataRow) {
    wire::Reader row(reply.body());
    row.uint16();
    std::int64_t value = 0;
    if (absl::SimpleAtoi(std::string(row.value().value_or("")), &value))
      answer_ = SequenceReport{{{kLastvalKey, value}}};
  } else if (reply.type == wire::back::kErrorResponse && question_ == Question::kBlock) {
    // The language is forbidden, or has been dropped.
    const std::string code = wire::read_error(reply.body()).code;
    if (code != "42501" && code != "42704") return;
    visit.context.facts->lacks_plpgsql = true;
    question_ = Question::kRefused;
  }
}

void SequenceKeeper::absorb(const Visit& visit) {
  if (!marked_) return;
  BackendState& state = visit.backend.state;
  SavedSequences& saved = visit.client.ensure_extras().sequences;
  state.holds_cached_values |=
      answer_ && answer_->values.erase(kCachesKey) > 0 && !answer_->values.empty();
  // A value that may have changed, and was not read, must not be given out again.
  const bool whole = answer_ && question_ == Question::kBlock;
  if (advanced_ && (!whole || saved.database != visit.backend.database)) saved = {};
  if (answer_) {
    saved.database = visit.backend.database;
    for (const std::uint32_t key : answer_->unread) saved.values.erase(key);
    keep(visit, answer_->values);
  }
  state.known_values.reset();
  if (answer_ && std::ranges::count(answer_->unread, kLastvalKey) == 0)
    state.known_values = std::move(answer_->values);
  begin();
}

// Takes the values that are certainly this client's, and drops those that may be out of date.
void SequenceKeeper::keep(const Visit& visit, const SequenceValues& values) const {
  const BackendState& state = visit.backend.state;
  SessionExtras& own = visit.client.ensure_extras();
  const auto moved = [&state](std::uint32_t key, std::int64_t value, bool if_unseen) {
    if (state.marks != BackendState::Marks::kMixed) return true;
    if (!state.known_values) return false;
    const auto before = state.known_values->find(key);
    return before == state.known_values->end() ? if_unseen : before->second != value;
  };
  const auto found = values.find(kLastvalKey);
  const bool drew = found != values.end() && moved(kLastvalKey, found->second, true);
  SequenceValues fresh;
  std::uint32_t drawn_from = kLastvalKey;
  for (const auto& [key, value] : values) {
    const bool is_lastval = drew && value == found->second;
    if (key == kLastvalKey || !moved(key, value, is_lastval)) continue;
    fresh[key] = value;
    if (is_lastval) drawn_from = key;
  }

  // Something has moved that was not looked at, or has given the number that another had given.
  const bool repeated = found != values.end() && visit.effects.has(sql::effect::kNextval);
  if (drew ? drawn_from == kLastvalKey : fresh.empty() && (called_ || repeated)) {
    own.sequences = {.database = visit.backend.database};
    visit.context.sequences_of.erase(visit.effects.advancers);
  }
  SequenceValues& saved = own.sequences.values;
  for (const auto& [key, value] : fresh) saved[key] = value;
  if (!drew) {
    std::atomic<int>& fruitless = visit.context.facts->fruitless_saves;
    if (fruitless < kFruitlessSavesPerPool) ++fruitless;
    // setval changes lastval if it is given the sequence that was last drawn from.
    if (const auto set = fresh.find(own.sequences.last_sequence); set != fresh.end())
      saved[kLastvalKey] = set->second;
    return;
  }
  saved[kLastvalKey] = found->second;
  own.sequences.last_sequence = drawn_from;

  Context& context = visit.context;
  own.sequence_saves = std::min<std::uint8_t>(own.sequence_saves + 1, kTrialSavesPerClient);
  if (context.facts->sequence_saves < kTrialSavesPerPool) ++context.facts->sequence_saves;
  if (!scanned_ || drawn_from == kLastvalKey) return;
  if (context.sequences_of.size() >= kMostShapesRemembered) context.sequences_of.clear();
  auto& known = context.sequences_of[visit.effects.advancers];
  for (const auto& [key, value] : fresh) known.push_back(key);
}

}  // namespace pgbraid::session
