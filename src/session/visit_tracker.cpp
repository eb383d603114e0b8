#include "pgbraid/session/visit_tracker.h"

#include "pgbraid/session/executed.h"
#include "pgbraid/session/statement_names.h"

namespace pgbraid::session {

namespace {

// Whether it may run code that cannot be seen through, compute a setting's name, or make such code.
bool is_doubtful(const catalog::Verdict& verdict) {
  return (verdict.kind != catalog::Class::kInert && verdict.runs_code) ||
         (verdict.effects & (sql::effect::kAnySetting | sql::effect::kDdl)) != 0;
}

}  // namespace

void VisitTracker::begin(ClientSession& client, Context& context) {
  client_ = &client;
  context_ = &context;
  environment_.reset(context.environment(*client.settings));
}

bool VisitTracker::note_run(const catalog::Verdict& verdict, Arguments& arguments) {
  cached_settings_ |= verdict.caches_settings;
  effects_.note(verdict, arguments, *client_, *context_);
  environment_.note(verdict, arguments, *context_);
  if (!text_only()) sequences_.note(visit(), verdict);
  return verdict.kind == catalog::Class::kStateful;
}

void VisitTracker::note_clues(const catalog::Verdict& verdict, std::string_view text,
                              const Arguments& arguments) {
  effects_.clues.note(verdict, text, arguments, visit().dialect(), *backend_.defaults, *context_);
}

void VisitTracker::note_parse(const catalog::Verdict& verdict, std::string_view text) {
  namespace effect = sql::effect;
  constexpr sql::Effects kLasting = effect::kSettings | effect::kAnySetting | effect::kLocks |
                                    effect::kTemp | effect::kCursors | effect::kListen;
  const sql::Effects reached = verdict.effects & ~verdict.analysis.effects & kLasting;
  if (verdict.kind == catalog::Class::kInert || !visit().pooled() ||
      (!verdict.runs_code && reached == 0 && verdict.reached_settings.empty()) ||
      !depends_on_literal_settings(text)) {
    return;
  }
  effects_.ran_code = true;
  effects_.flags |= reached;
  for (const std::string& name : verdict.reached_settings) effects_.watch(name);
  if (verdict.runs_code) note_clues(verdict, text, {});
}

bool VisitTracker::note_statement(const catalog::Verdict& verdict, std::string_view text,
                                  Arguments& arguments) {
  effects_.literal_settings.note(verdict, arguments);
  if (!visit().pooled()) {
    effects_.flags |= verdict.effects;
    return false;
  }
  bool stateful = note_run(verdict, arguments);

  // Any name may be bound to a set_config.
  const bool computes = effects_.has(sql::effect::kAnySetting);
  if (is_doubtful(verdict) || computes) note_clues(verdict, text, arguments);
  for (const Executed& run : executed_statements(verdict, *client_, *context_)) {
    Arguments unknown;
    stateful |= note_run(*run.verdict, unknown);
    if (is_doubtful(*run.verdict)) {
      if (run.statement) note_clues(*run.verdict, run.statement->text, unknown);
      note_clues(*run.verdict, text, arguments);
    }
    // A value of a declared type may pass through a domain's check.
    effects_.ran_code |= run.statement && !run.statement->exact_types.empty();
  }
  return stateful;
}

void VisitTracker::give_sequence_values_to_executed(const catalog::Verdict& verdict) {
  for (const Executed& run : executed_statements(verdict, *client_, *context_)) {
    // The types that a PREPARE of this visit has declared have not been read back yet.
    if (!run.statement || std::ranges::count(effects_.undescribed, run.statement) > 0) continue;
    if (const auto text = sequences_.rewrite(visit(), run.statement->text, *run.verdict, verdict))
      substitute_text(visit(), *run.statement, *text);
  }
}

void VisitTracker::note_deferred_local(const std::string& name, const std::string& value) {
  const Arguments::Known known{sql::Operand::Kind::kLiteral, value};
  effects_.note_local(name, *client_, *context_);
  effects_.note_value(name, known);
  effects_.literal_settings.note_assigned(name);
  environment_.note_setting(name, known, *context_);
}

bool VisitTracker::resolves_names_as_usual() const {
  return client_->pins == 0 && !effects_.has(sql::effect::kDdl | sql::effect::kTemp) &&
         environment_.key() == context_->environment(*client_->settings);
}

// By then a LISTEN must be in force, and the client's own notifications must have arrived.
bool VisitTracker::needs_listener() const {
  if (client_->mode == Mode::kSession) return false;
  if (effects_.has(sql::effect::kListen) || !effects_.unlistened.empty()) return true;
  return client_->listens() && (effects_.unknown || effects_.has(sql::effect::kNotify));
}

bool VisitTracker::start_read_back() {
  if (text_only()) {
    if (!ShowProbe::needed(visit())) return false;
    show_probe_.start(visit());
    return true;
  }
  const bool probes = Probe::needed(visit());
  const bool reads_sequences = sequences_.wants_to_ask(visit());
  if (probes) probe_.start(visit());
  if (reads_sequences) sequences_.ask(visit());
  return probes || reads_sequences;
}

void VisitTracker::on_reply(const Entry& entry, const wire::Frame& reply) {
  text_only() ? show_probe_.on_reply(entry, reply) : probe_.on_reply(entry, reply);
  if (entry.purpose == Purpose::kSequences) sequences_.on_reply(visit(), reply);
}

bool VisitTracker::finish_read_back() {
  if (text_only()) return show_probe_.finish(visit());
  if (sequences_.must_ask_again()) {
    sequences_.ask(visit());
    return false;
  }
  return !Probe::needed(visit()) || probe_.finish(visit());
}

void VisitTracker::conclude() {
  sequences_.absorb(visit());
  if (effects_.has(sql::effect::kDdl) && !effects_.has(sql::effect::kSaysTemp))
    context_->facts->parses.forget();
  const bool unseen = effects_.doubtful() || effects_.has(sql::effect::kAnySetting);
  // What an earlier probe has shown does not hold after a further visit.
  if (unseen && !text_only() && probe_.found_no_objects()) {
    backend_.reuse.require_light_scrub();
  } else if (unseen || backend_.reuse.needs_scrub()) {
    backend_.reuse.require_scrub();
  }
  distrust_statements(unseen || effects_.has(sql::effect::kPrepared));
  if (unseen || cached_settings_) {
    // Plans cached under two environments get a key that no client has.
    constexpr Digest kMixed{1, 0};
    std::optional<Digest>& plans = backend_.state.plans;
    plans = plans.value_or(environment_.key()) == environment_.key() ? environment_.key() : kMixed;
  }
  if (effects_.has(sql::effect::kSeed | sql::effect::kImmovable)) client_->pins |= pin::kForever;
  std::erase_if(effects_.touched,
                [this](const Setting& touched) { return client_->settings->find(touched.name); });
  if (!effects_.touched.empty()) client_->settings = client_->settings->with(effects_.touched);
}

// A seal is bound to a statement that assigns settings, so those are parsed afresh after any visit.
void VisitTracker::distrust_statements(bool may_have_replaced) {
  if (!context_->options.hostile_clients) return;
  backend_.doubt_setters();
  if (may_have_replaced) backend_.reuse.require_deallocation();
}

void VisitTracker::break_off() {
  distrust_statements(true);
  backend_.reuse.require_scrub();
  backend_.state.known_values.reset();
  if (effects_.unknown || effects_.has(sql::effect::kTemp))
    backend_.note_temp_use(effects_.temp_buffers);
  if (effects_.has(sql::effect::kSeed | sql::effect::kImmovable) ||
      (visit().pooled() && effects_.ran_code && effects_.has(sql::effect::kPrepared)) ||
      (visit().pooled() && text_only() && ShowProbe::needed(visit())) ||
      (visit().pooled() && effects_.has(sql::effect::kLocks) &&
       !backend_.defaults->support().has(Feature::kUnlock))) {
    backend_.reuse.require_close("its client left state that cannot be undone");
  }
}

void VisitTracker::clear() {
  client_ = nullptr;
  effects_.clear();
  cached_settings_ = false;
  sequences_.begin();
}

}  // namespace pgbraid::session
