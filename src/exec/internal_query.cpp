#include "pgbraid/exec/internal_query.h"

#include <array>

#include "pgbraid/session/prefix.h"

namespace pgbraid::exec {

using namespace session;

void InternalQuery::ask(const std::vector<Question>& questions, const SettingsRef& settings,
                        Context& context) {
  write_prefix(backend_, {settings}, context);
  if (!questions.empty() && has_own_sql()) {
    // The role's default may be SERIALIZABLE READ ONLY DEFERRABLE, which would wait.
    backend_.run(Own::kProbe, Receiver::kPrefix);
    backend_.suspend_timeouts(Receiver::kPrefix);
  }
  // Another pooler's console would not take even a Sync.
  questions.empty() && !has_own_sql() ? try_each(std::array{std::string_view()})
                                      : ask_as_it_is(questions);
}

void InternalQuery::ask_as_it_is(const std::vector<Question>& questions) {
  rows_.assign(questions.size(), {});
  for (std::uint32_t i = 0; i < questions.size(); ++i) {
    const std::vector<wire::Value> values(questions[i].parameters.begin(),
                                          questions[i].parameters.end());
    wire::write_parse(backend_.outbox, "", marked(questions[i].text));
    backend_.ledger.push({Kind::kParse, Receiver::kPooler});
    wire::write_bind(backend_.outbox, "", "", values);
    backend_.ledger.push({Kind::kBind, Receiver::kPooler});
    wire::write_execute(backend_.outbox, "");
    backend_.ledger.push({Kind::kExecute, Receiver::kPooler, Purpose::kNone, i});
  }
  backend_.state.unnamed = 0;
  backend_.sync(Receiver::kPooler);
}

namespace {

// PgBouncer's console hangs up on any command that it does not know, an empty one too.
std::string_view as_understood(std::string_view query, const Report& report) {
  return query.empty() && report.from_console() ? "SHOW VERSION" : query;
}

}  // namespace

void InternalQuery::write_connect_query(std::string_view connect_query) {
  if (!connect_query.empty()) backend_.query(connect_query, {.receiver = Receiver::kDiscard});
}

void InternalQuery::try_each(std::span<const std::string_view> queries) {
  rows_.assign(queries.size(), {});
  for (std::uint32_t i = 0; i < queries.size(); ++i)
    backend_.query(as_understood(queries[i], backend_.report),
                   {.receiver = Receiver::kPooler, .purpose = Purpose::kTrial, .tag = i});
}

void InternalQuery::roll_back() {
  if (backend_.status != wire::Status::kIdle)
    backend_.query("ROLLBACK", {.receiver = Receiver::kPooler});
}

void InternalQuery::scrub(Context& context) {
  backend_.reuse.require_scrub();
  write_prefix(backend_, {Settings::none()}, context);
  backend_.sync(Receiver::kPooler);
}

void InternalQuery::clean_up(Context& context) {
  roll_back();
  scrub(context);
}

void InternalQuery::reset(std::string_view reset_query, Context& context) {
  roll_back();
  Classified classified;
  const catalog::Verdict& verdict =
      context.classify(classified, reset_query, backend_.report.dialect());
  if (sole_verb(verdict) == sql::Verb::kDiscardAll) {
    backend_.query(reset_query, {.receiver = Receiver::kPooler});
    backend_.forget_session();
    return;
  }
  // Nothing else can clean such a server, so its query must succeed, and is taken to be enough.
  if (!has_own_sql()) {
    reset_query.empty() ? try_each(std::array{reset_query}) : check(reset_query);
    backend_.close_pooler_statements(Receiver::kDiscard);
    if (backend_.ledger.open()) backend_.sync(Receiver::kDiscard);
    backend_.state.base_lost = true;
    return;
  }
  if (!reset_query.empty()) backend_.query(reset_query, {.receiver = Receiver::kDiscard});
  backend_.query("DEALLOCATE ALL; DISCARD SEQUENCES; DISCARD PLANS",
                 {.receiver = Receiver::kPooler});
  backend_.forget_statements();
  backend_.forget_sequences();
  scrub(context);
}

void InternalQuery::deallocate() {
  backend_.query("DEALLOCATE ALL", {.receiver = Receiver::kPooler});
  backend_.forget_statements();
  backend_.reuse.note_deallocated();
}

void InternalQuery::check(std::string_view text) {
  backend_.query(as_understood(text, backend_.report), {.receiver = Receiver::kPooler});
}

void InternalQuery::arm_tripwire(Context& context) {
  backend_.run(Own::kProbe, Receiver::kPrefix);
  backend_.tripwire.arm(context);
  backend_.sync(Receiver::kPooler);
}

bool InternalQuery::disarm(Context& context) {
  const EnforcedSettings& enforced = backend_.state.settings->enforced();
  const Duration statement = enforced.statement_timeout.value_or(Duration::zero());
  if (enforced.idle_session_timeout.value_or(Duration::zero()) == Duration::zero() &&
      (statement == Duration::zero() || statement >= kShortestSafeTimeout)) {
    return false;
  }
  constexpr std::array kHarmful{kIdleSessionTimeout, kStatementTimeout};
  write_prefix(backend_, {backend_.state.settings->without(kHarmful)}, context);
  backend_.sync(Receiver::kPooler);
  return true;
}

void InternalQuery::on_reply(const Entry* entry, const wire::Frame& reply) {
  if (entry == nullptr) return;
  if (reply.type == wire::back::kErrorResponse) {
    wire::Error error = wire::read_error(reply.body());
    if (entry->purpose == Purpose::kTrial && is_refusal(error.code))
      return rows_.at(entry->tag).push_back({std::move(error.message)});
    if (entry->receiver == Receiver::kPrefix && entry->kind == Kind::kQuery)
      backend_.reuse.require_close("it has refused a setting");
    auto& slot = entry->receiver == Receiver::kDiscard ? warning_ : error_;
    if (!slot) slot = std::move(error);
  } else if (reply.type == wire::back::kCopyInResponse) {
    wire::write_empty(backend_.outbox, wire::front::kTerminate);  // Nobody has data to send.
  } else if (reply.type == wire::back::kDataRow && entry->kind == Kind::kExecute &&
             entry->receiver == Receiver::kPooler) {
    if (auto row = wire::read_data_row(reply.body()))
      rows_.at(entry->tag).push_back(std::move(*row));
  }
}

Answers InternalQuery::take_answers() {
  auto rows = std::exchange(rows_, {});
  if (auto error = std::exchange(error_, {})) return tl::unexpected(std::move(*error));
  return rows;
}

}  // namespace pgbraid::exec
