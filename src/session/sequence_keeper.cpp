#include "pgbraid/session/sequence_keeper.h"

#include <absl/strings/numbers.h>

#include <algorithm>

namespace pgbraid::session {
namespace {

constexpr int kTrialSavesPerPool = 256;
constexpr int kTrialSavesPerClient = 2;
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

// Whether the text's verdict would show it if the command advanced or discarded a sequence.
bool shows_all_it_does(const sql::Command& command) {
  using sql::Verb;
  return command.verb != Verb::kOther && command.verb != Verb::kExecute &&
         command.verb != Verb::kDiscardSequences && command.verb != Verb::kDiscardAll;
}

// Whether the backend has values other than the client's latest.
bool has_foreign_marks(const Scene& scene) {
  const Residue& residue = scene.backend.residue;
  if (residue.marks != Residue::Marks::kOneClient) return residue.marks == Residue::Marks::kMixed;
  const auto& own = scene.client.belongings;
  return !own || residue.marked_by != Visit{scene.client.id, own->sequence_visit};
}

}  // namespace

bool SequenceKeeper::saves(const Scene& scene) {
  const SharedLore& lore = *scene.context.lore;
  const auto& own = scene.client.belongings;
  return lore.reads_lastval.load(std::memory_order_relaxed) ||
         lore.sequence_saves.load(std::memory_order_relaxed) < kTrialSavesPerPool || !own ||
         own->sequence_saves < kTrialSavesPerClient;
}

bool SequenceKeeper::discards_first(const Scene& scene, const catalog::Verdict* first, bool lone) {
  if (!has_foreign_marks(scene)) return false;
  const Residue& residue = scene.backend.residue;
  if (first != nullptr && reads_values(*first)) return true;
  const bool will_save = first != nullptr && may_advance(*first) && saves(scene);
  if (!residue.holds_cached_values) {
    return !lone || will_save || first->kind != catalog::Class::kInert;
  }
  return (will_save && !residue.known_values) ||
         (!lone && scene.context.lore->reads_lastval.load(std::memory_order_relaxed));
}

bool SequenceKeeper::must_discard(const Scene& scene, const catalog::Verdict& verdict) {
  return reads_values(verdict) && has_foreign_marks(scene);
}

std::optional<std::string> SequenceKeeper::rewrite(const Scene& scene, std::string_view text,
                                                   const catalog::Verdict& verdict) const {
  const auto& own = scene.client.belongings;
  if (verdict.analysis.sequence_reads.empty() || !own || own->sequences.values.empty() ||
      advanced_ || (verdict.effects & sql::effect::kNextval) != 0) {
    return std::nullopt;
  }
  // No command may change the values ahead of a call. Of names that the picture lacks, only a lone
  // read is taken not to.
  const auto& commands = verdict.analysis.commands;
  const bool strange =
      verdict.kind == catalog::Class::kUnknown && (verdict.names_missing || !scene.context.picture);
  if (strange && sole_verb(verdict) != sql::Verb::kRead) return std::nullopt;
  if (commands.size() > 1 && !std::ranges::all_of(commands, shows_all_it_does)) return std::nullopt;
  const auto analysis = sql::analyze(text, scene.dialect());
  return with_saved_values(text, analysis.sequence_reads, own->sequences, scene.backend.database);
}

void SequenceKeeper::note(const Scene& scene, const catalog::Verdict& verdict) {
  if (reads_values(verdict)) {
    const auto& reads = verdict.analysis.sequence_reads;
    const auto is_currval = [](const sql::SequenceRead& read) { return !read.argument.empty(); };
    scene.context.lore->reads_lastval = true;
    if (std::any_of(reads.begin(), reads.end(), is_currval))
      scene.context.lore->reads_currval = true;
  }
  if (may_advance(verdict)) {
    advanced_ = true;
    called_ |= (verdict.analysis.effects & sql::effect::kNextval) != 0;
    scene.traces.advancers = chain(scene.traces.advancers, verdict.shape);
  } else if (verdict.kind == catalog::Class::kInert || !verdict.runs_code) {
    return;
  }
  Residue& residue = scene.backend.residue;
  residue.marks = has_foreign_marks(scene) ? Residue::Marks::kMixed : Residue::Marks::kOneClient;
  residue.marked_by = residue.last_visit;
  residue.holds_cached_values |= (verdict.effects & sql::effect::kCachedNextval) != 0;
  scene.client.own().sequence_visit = residue.last_visit.number;
  marked_ = true;
}

// Only PL/pgSQL can try currval() without an error in the server's log. A role that may not use
// that language has its lastval() read, which a statement that drew a value has surely set.
void SequenceKeeper::ask(const Scene& scene) {
  Backend& backend = scene.backend;
  question_ = scene.context.lore->lacks_plpgsql ? Question::kLastvalAlone : Question::kBlock;
  backend.run(Own::kProbe, Receiver::kNobody);
  backend.suspend_timeouts(Receiver::kNobody);
  backend.run(Own::kLimitSequenceRead, Receiver::kNobody);
  backend.run_once(
      question_ == Question::kBlock ? choose_block(scene) : "SELECT pg_catalog.lastval()",
      {.receiver = Receiver::kNobody, .duty = Duty::kSequences});
  backend.sync(Receiver::kNobody);
}

std::string SequenceKeeper::choose_block(const Scene& scene) {
  Context& context = scene.context;
  Traces& traces = scene.traces;
  traces.advancers = chain(traces.advancers, context.environment(*scene.client.settings));
  const auto known = context.sequences_of.find(traces.advancers);
  std::span<const std::uint32_t> sequences;
  int scan = 0;
  if (known != context.sequences_of.end()) {
    sequences = known->second;
  }
  // Texts of one shape may name different sequences.
  if (called_ || (sequences.empty() && (traces.wrote || traces.has(sql::effect::kNextval)))) {
    if (context.lore->sequence_saves < kTrialSavesPerPool) scan = kTrialScan;
    if (context.lore->reads_currval) scan = sequences.empty() ? kFullScan : kTrialScan;
  }
  scanned_ = sequences.empty() && scan > 0;
  return read_sequences_sql(sequences, scan, traces.unknown);
}

void SequenceKeeper::on_reply(const Scene& scene, const wire::Frame& reply) {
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
    scene.context.lore->lacks_plpgsql = true;
    question_ = Question::kRefused;
  }
}

void SequenceKeeper::absorb(const Scene& scene) {
  if (!marked_) return;
  Residue& residue = scene.backend.residue;
  SavedSequences& saved = scene.client.own().sequences;
  residue.holds_cached_values |=
      answer_ && answer_->values.erase(kCachesKey) > 0 && !answer_->values.empty();
  // A value that may have changed, and was not read, must not be given out again.
  const bool whole = answer_ && question_ == Question::kBlock;
  if (advanced_ && (!whole || saved.database != scene.backend.database)) saved = {};
  if (answer_) {
    saved.database = scene.backend.database;
    for (const std::uint32_t key : answer_->unread) saved.values.erase(key);
    keep(scene, answer_->values);
  }
  residue.known_values.reset();
  if (answer_ && std::ranges::count(answer_->unread, kLastvalKey) == 0)
    residue.known_values = std::move(answer_->values);
  begin();
}

// Takes the values that are certainly this client's, and drops those that may be out of date.
void SequenceKeeper::keep(const Scene& scene, const SequenceValues& values) const {
  const Residue& residue = scene.backend.residue;
  Belongings& own = scene.client.own();
  const auto moved = [&residue](std::uint32_t key, std::int64_t value, bool if_unseen) {
    if (residue.marks != Residue::Marks::kMixed) return true;
    if (!residue.known_values) return false;
    const auto before = residue.known_values->find(key);
    return before == residue.known_values->end() ? if_unseen : before->second != value;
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
  const bool repeated = found != values.end() && scene.traces.has(sql::effect::kNextval);
  if (drew ? drawn_from == kLastvalKey : fresh.empty() && (called_ || repeated)) {
    own.sequences = {.database = scene.backend.database};
    scene.context.sequences_of.erase(scene.traces.advancers);
  }
  SequenceValues& saved = own.sequences.values;
  for (const auto& [key, value] : fresh) saved[key] = value;
  if (!drew) {
    // setval changes lastval if it is given the sequence that was last drawn from.
    if (const auto set = fresh.find(own.sequences.last_sequence); set != fresh.end())
      saved[kLastvalKey] = set->second;
    return;
  }
  saved[kLastvalKey] = found->second;
  own.sequences.last_sequence = drawn_from;

  Context& context = scene.context;
  own.sequence_saves = std::min<std::uint8_t>(own.sequence_saves + 1, kTrialSavesPerClient);
  if (context.lore->sequence_saves < kTrialSavesPerPool) ++context.lore->sequence_saves;
  if (!scanned_ || drawn_from == kLastvalKey) return;
  if (context.sequences_of.size() >= kMostShapesRemembered) context.sequences_of.clear();
  auto& known = context.sequences_of[scene.traces.advancers];
  for (const auto& [key, value] : fresh) known.push_back(key);
}

}  // namespace pgbraid::session
