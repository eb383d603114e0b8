#include "pgbraid/session/tripwire.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "pgbraid/base/assert.h"
#include "pgbraid/session/backend.h"
#include "pgbraid/session/prefix.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::session {
namespace {

using namespace std::chrono_literals;

// Arming costs the server up to a few milliseconds, so a migration must not cause it at each step.
constexpr Duration kArmingInterval = 250ms;
// A tripwire that another one's next check will prove needs no check of the catalog.
constexpr Duration kRecentCheck = 100ms;

constexpr std::string_view kFailureText =
    "pgbraid: the catalog may have changed, so this request is sent again";

const std::string& statement_name() {
  static const std::string kName = fmt::format("{}tripwire", own_prefix());
  return kName;
}

// The constant 'now' is read when the statement is analysed. The first column is that time if it
// equals $1, or $1 is NULL, and nothing has been added. Otherwise it is NULL, or the text in $3
// fails to be read as a time.
std::string statement_text(const catalog::TripwireSql& tripwire) {
  return fmt::format(
      "SELECT CASE WHEN COALESCE($1::{0} OPERATOR(pg_catalog.=) 'now'::{0}, true) AND NOT ({1}) "
      "THEN 'now'::{0} WHEN $2::pg_catalog.bool AND "
      "pg_catalog.set_config('default_transaction_read_only', 'on', false) IS NOT NULL THEN NULL "
      "ELSE $3::pg_catalog.text::{0} END, {2}",
      "pg_catalog.timestamptz", tripwire.additions, tripwire.watch);
}

// The server also analyses a statement again under another search path, which "$user" may be on.
constexpr std::array kPathSettings{kSearchPath, kRole, kSessionAuthorization};

}  // namespace

bool Tripwire::armed(const Context& context) const {
  // Each would fire in turn at what one of them has met.
  return !analysed_at_.empty() && context.snapshot &&
         prepared_ == context.snapshot->tripwire().id &&
         armed_at_ > context.facts->tripwire_fired_at.load();
}

// One tripwire that is proven and quiet confirms the snapshot for the others.
bool Tripwire::proven(const Context& context) const {
  return armed(context) && (armed_at_ < context.snapshot_confirmed_at ||
                            armed_at_ < context.facts->tripwire_quiet_at.load());
}

void Tripwire::note_scrubbed() {
  unchecked_.reset();
  answer_ = Answer::kQuiet;
}

void Tripwire::note_use(std::uint64_t client, bool watched, const Context& context) {
  if (!context.snapshot) return;  // Then only what is the same in any database counts as inert.
  const std::uint64_t snapshot = watched && !analysed_at_.empty() ? context.snapshot->version() : 0;
  if (!unchecked_) unchecked_ = {client, snapshot};
  if (unchecked_->client != client) unchecked_->client = kSeveralClients;
  if (unchecked_->snapshot != snapshot) unchecked_->snapshot = 0;
}

bool Tripwire::hand_over_to(std::uint64_t client, const Context& context) {
  if (answer_ == Answer::kAwaited) backend_.reuse.require_scrub();  // The server has skipped it.
  if (!unchecked_ || (unchecked_->client == client && client != kSeveralClients)) return false;
  if (proven(context) && unchecked_->snapshot == context.snapshot->version()) return true;
  backend_.reuse.require_scrub();
  return false;
}

void Tripwire::check(Reaction reaction, const Settings& in_force, Context& context) {
  PGBRAID_ASSERT(!analysed_at_.empty());
  context.counters->add(stats::Count::kTripwireChecks);
  if (const auto covered = std::exchange(unchecked_, {}); covered && covered->snapshot == 0)
    backend_.reuse.require_scrub();
  run(reaction, in_force, context);
}

void Tripwire::run(Reaction reaction, const Settings& in_force, Context& context) {
  context_ = &context;
  sent_at_ = context.now;
  answer_ = Answer::kAwaited;
  const auto is_set = [&in_force](std::string_view name) {
    return in_force.value(name).has_value();
  };
  if (std::ranges::any_of(kPathSettings, is_set))
    write_local_changes(backend_, in_force, *in_force.without(kPathSettings));
  const wire::Value expected = analysed_at_.empty() ? wire::Value() : analysed_at_;
  const std::string_view forbids(reaction == Reaction::kForbidWrites ? "\1" : "\0", 1);
  const wire::Value failure = reaction == Reaction::kFail ? kFailureText : wire::Value();
  backend_.run_prepared(statement_name(), {expected, forbids, failure},
                        {.receiver = Receiver::kPrefix, .purpose = Purpose::kTripwire});
}

bool Tripwire::wants_arming(const Context& context) const {
  if (!context.snapshot_current || context.now < next_arming_ || armed(context)) return false;
  // A standby may yet have to replay the DDL that the snapshot shows.
  return !backend_.defaults->standby() ||
         context.now - context.snapshot_since >= context.options.longest_replica_lag;
}

void Tripwire::arm(Context& context) {
  const catalog::TripwireSql& tripwire = context.snapshot->tripwire();
  disarm();
  armed_at_ = Time::max();
  next_arming_ = context.now + kArmingInterval;
  if (unchecked_) unchecked_->snapshot = 0;
  prepared_ = tripwire.id;
  backend_.close_statement(statement_name(), {.receiver = Receiver::kPrefix});
  wire::write_parse(backend_.outbox, statement_name(), marked(statement_text(tripwire)));
  backend_.ledger.push({Kind::kParse, Receiver::kPrefix, Purpose::kTripwire});
  run(Reaction::kNone, *backend_.state.settings, context);
}

void Tripwire::finish_arming(Time now, Context& context) {
  armed_at_ = now;
  const PoolFacts& facts = *context.facts;
  const Time quiet_at = facts.tripwire_quiet_at;
  if (quiet_at < now - kRecentCheck || quiet_at <= facts.tripwire_fired_at.load())
    context.tripwire_needs_check = true;
}

void Tripwire::on_reply(const wire::Frame& reply) {
  if (reply.type != wire::back::kDataRow && reply.type != wire::back::kErrorResponse) return;
  wire::Reader row(reply.body());
  row.uint16();
  const wire::Value time = reply.type == wire::back::kDataRow ? row.value() : std::nullopt;
  answer_ = time ? Answer::kQuiet : Answer::kFired;
  if (analysed_at_.empty()) {
    analysed_at_ = time.value_or("");
  } else if (time) {
    context_->facts->tripwire_quiet_at = sent_at_;
  } else {
    disarm();
    backend_.reuse.require_scrub();
    context_->facts->tripwire_fired_at = sent_at_;
    context_->tripwire_needs_check = true;
    context_->counters->add(stats::Count::kTripwireFirings);
  }
}

void Tripwire::close(Receiver receiver) {
  if (std::exchange(prepared_, {}) != Digest{})
    backend_.close_statement(statement_name(), {.receiver = receiver});
  disarm();
}

}  // namespace pgbraid::session
