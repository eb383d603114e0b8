#include "pgbraid/engine/query_recorder.h"

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/stats/count_names.h"

namespace pgbraid::engine {
namespace {

using stats::Way;

stats::QueryTable::Entry& entry_of(Client& client, const catalog::Verdict& verdict,
                                   Duration backend_time) {
  const LocalDatabase& database = *client.account().database;
  return client.worker().queries.entry_for(
      {verdict.query_id, database.name_key, database.shared->name, verdict.shape_text},
      backend_time);
}

// The words are those of the metrics' `reason` labels, as docs/batching.md explains them.
std::string_view why_alone(Client& client, const catalog::Verdict& verdict) {
  const session::ClientSession& session = client.session();
  if (session.mode == session::Mode::kSession) return "session mode";
  if (session.pins != 0) return "pinned";
  if (client.server() != nullptr && client.server()->lease().has_counted()) return "transaction";
  if (const auto reason = client.checkout().reason_to_relay()) return stats::reason_name(*reason);
  if (verdict.kind == catalog::Class::kUnknown) return "catalog";
  if (!verdict.batchable)
    return verdict.kind != catalog::Class::kInert && verdict.runs_code ? "code" : "statement";
  if (client.checkout().resent()) return "retry";
  return client.checkout().quick() ? "quiet" : "history";
}

[[gnu::noinline]] void note_sample(Client& client, const catalog::Verdict& verdict, bool ran_alone,
                                   stats::QueryRow& row, std::uint64_t weight) {
  if (const std::string tenant = client.checkout().tenant_key(); !tenant.empty())
    row.tenant.add(tenant, weight);
  row.application.add(client.session().report->value(session::kApplicationName), weight);
  if (ran_alone) row.why_alone.add(why_alone(client, verdict), weight);
}

[[gnu::always_inline]] inline stats::QueryRow& record_call(Client& client,
                                                           const catalog::Verdict& verdict,
                                                           const stats::Call& call) {
  stats::QueryTable::Entry& entry = entry_of(client, verdict, call.backend_time);
  if (const std::uint64_t weight = entry.count(call))
    note_sample(client, verdict, call.way == Way::kAlone && call.backend_time > Duration::zero(),
                entry.row, weight);
  return entry.row;
}

// Takes one statement's messages from the front of a reply, and gives the number of its rows.
std::uint64_t take_rows(std::string_view& reply) {
  std::uint64_t rows = 0;
  for (wire::Frame frame = wire::peek_frame(reply); frame.whole();
       frame = wire::peek_frame(reply)) {
    reply.remove_prefix(frame.size);
    if (frame.type == wire::back::kCommandComplete) return exec::rows_in_tag(frame.bytes);
    if (frame.type == wire::back::kPortalSuspended) break;
    if (frame.type == wire::back::kDataRow) ++rows;
  }
  return rows;
}

// As session::VisitTracker decides it, but for one statement. Empty if it needs no scrub.
std::string_view why_scrubbed(const catalog::Verdict& verdict) {
  if ((verdict.effects & sql::effect::kDdl) != 0) return "DDL";
  if (verdict.kind == catalog::Class::kUnknown) return "not in the catalog snapshot";
  if (verdict.kind != catalog::Class::kInert && verdict.runs_code) return "opaque code";
  return (verdict.effects & sql::effect::kAnySetting) != 0 ? "a setting of unknown name" : "";
}

[[gnu::noinline]] void note_slow_ways(Client& client, const session::VerdictRef& ran,
                                      stats::QueryRow& row) {
  const session::ClientSession& session = client.session();
  const catalog::Verdict& verdict = *ran;
  if (client.server() != nullptr) client.server()->lease().note_possible_pin(ran);
  if (session.pins != 0) {
    ++row.pinned;
    if (row.why_pinned.empty()) row.why_pinned = session::describe_pins(session.pins);
  } else if (const std::string_view why = why_scrubbed(verdict);
             !why.empty() && session.mode != session::Mode::kSession) {
    ++row.scrubbed;
    row.why_scrubbed = why;
  }
}

[[gnu::always_inline]] inline void record_one(Client& client,
                                              const exec::SentStatements::Statement& statement,
                                              bool failed, Duration took, Duration wait) {
  const catalog::Verdict* verdict = statement.verdict.get();
  if (verdict == nullptr) return;
  stats::QueryRow& row =
      record_call(client, *verdict, {Way::kAlone, failed, statement.rows, took, wait, wait + took});
  if (verdict->kind != catalog::Class::kInert || client.session().pins != 0)
    note_slow_ways(client, statement.verdict, row);
}

// The server answers a request's statements together, so they get equal shares of its time.
[[gnu::noinline]] void record_several(Client& client,
                                      const exec::SentStatements::Finished& finished, Duration took,
                                      Duration wait) {
  const auto is_work = [](const auto& each) { return !exec::is_preamble(each.verdict.get()); };
  const std::ptrdiff_t working = std::ranges::count_if(finished.statements, is_work);
  for (const exec::SentStatements::Statement& statement : finished.statements) {
    const bool failed = &statement == finished.failed;
    if (working > 0 && !is_work(statement)) {
      record_one(client, statement, failed, {}, {});
    } else {
      record_one(client, statement, failed,
                 took / (working > 0 ? working : std::ssize(finished.statements)),
                 std::exchange(wait, {}));
    }
  }
}

}  // namespace

void record_answered(Client& client, const request::Request& request, Way way,
                     std::string_view reply, Time sent, std::size_t batch_size) {
  const Time now = client.worker().now();
  const Time arrived = client.clock().request_start();
  stats::Call call{.way = way, .latency = now - arrived};
  if (sent != Time{}) {
    call.wait = sent - arrived;
    call.backend_time = (now - sent) / static_cast<Duration::rep>(batch_size);
  }
  const std::span<const request::Step> steps = request.steps();
  for (const request::Step& step : steps) {
    // Most replies are one statement's, and end with its tag.
    const bool tagged = steps.size() == 1 && step.row_limit == 0;
    call.rows = tagged ? exec::rows_in_tag(reply) : take_rows(reply);
    if (step.verdict != nullptr) record_call(client, *step.verdict, call);
    call.wait = {};
  }
}

void record_unserved(Client& client, const request::Request& request) {
  const Duration wait = client.worker().now() - client.clock().request_start();
  if (const catalog::Verdict* verdict = request.first_verdict())
    record_call(client, *verdict, {.failed = true, .wait = wait, .latency = wait});
}

void record_relayed(Client& client, const exec::SentStatements::Finished& finished, Duration took,
                    Duration wait) {
  if (finished.statements.size() != 1) return record_several(client, finished, took, wait);
  record_one(client, finished.statements.front(), finished.failed != nullptr, took, wait);
}

void record_pin(Client& client, const catalog::Verdict& verdict) {
  stats::QueryRow& row = entry_of(client, verdict, {}).row;
  ++row.pinned;
  row.why_pinned = session::describe_pins(client.session().pins);
}

}  // namespace pgbraid::engine
