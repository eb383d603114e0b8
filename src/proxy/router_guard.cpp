// The part of Router that sees each statement of a visit: it keeps a tenant's statements off other
// shards and off replicas that lag, and notes who writes.

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/proxy/directory.h"
#include "pgbraid/proxy/router.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

using sql::Verb;

constexpr std::string_view kNameItFirst = "Name the tenant before a transaction's first statement.";

bool leaves_transaction(Verb verb) {
  return verb == Verb::kCommit || verb == Verb::kRollback || verb == Verb::kChain;
}

bool may_touch_rows(Verb verb) {
  return verb == Verb::kRead || verb == Verb::kWrite || verb == Verb::kOther ||
         verb == Verb::kExecute || verb == Verb::kCopyIn;
}

bool keeps_server(const session::Client& client) {
  return client.pins != 0 || client.mode == session::Mode::kSession;
}

// EXECUTE does what its statement does, which may be one of the `prepared` earlier in the text.
// Returns whether that may change the watched setting.
bool follow_execute(const Router::Visit& visit, const NameTable<std::string_view>& prepared,
                    const std::string& name, session::SettingTracker& tracker) {
  session::Context& context = visit.pool.context;
  const sql::Dialect dialect = visit.client.report->dialect();
  const auto follow = [&tracker](const catalog::Verdict& run) {
    bool changed = tracker.apply_reached(run);
    session::Arguments unknown;
    for (const sql::Command& command : run.analysis.commands)
      changed |= tracker.apply(command, unknown);
    return changed;
  };
  if (const auto body = prepared.find(name); body != prepared.end()) {
    session::Classified classified;
    return follow(context.classify(classified, body->second, dialect));
  }
  const session::StatementRef& statement = visit.client.statement(name);
  return statement && follow(context.classify(*statement));
}

bool has_writes_of(const Router::Visit& visit, const pool::TenantRef& tenant) {
  const Layout& layout = visit.pool.database->layout();
  const routing::TopologyView& view = visit.pool.database->hosts();
  const auto host = static_cast<std::size_t>(visit.pool.shared->host);
  if (!layout.writes || host >= view.hosts.size()) return false;
  const Time last_write = layout.writes->last_write(tenant ? std::string_view(tenant->name()) : "",
                                                    layout.config->replica_consistency);
  return view.can_read(host, last_write, visit.account.worker.now());
}

// A serialization failure, which applications know to retry. They are then routed afresh.
wire::Error change_must_wait(std::string_view why) {
  return {"40001", fmt::format("cannot change to this tenant now: {}", why),
          fmt::format("Try again. {}", kNameItFirst)};
}

}  // namespace

void Router::resume(const Account& account, const session::Client& client) {
  vouched_ = false;
  // A pinned client can run statements that the pooler never saw prepared.
  wrote_ = client.pins == 0 ? Wrote::kNothing : Wrote::kForActing;
  read_only_ = client.status != wire::Status::kIdle && client.belongings &&
               client.belongings->deferred.read_only;
  if (account.tenant_source() == TenantSource::kSetting)
    setting_.read_state(account.database->config().tenant_from, client);
}

std::uint32_t Router::rules_version(const Account& account) {
  const auto& tenants = account.database->layout().tenants;
  return tenants ? static_cast<std::uint32_t>(tenants->version()) : 0;
}

void Router::note_reply(const Visit& visit) const {
  const auto& clocks = visit.pool.database->layout().noted_in;
  // A visit that began before a reload turned on replica_reads has not been watched.
  if (clocks.empty() || (noting_ && wrote_ == Wrote::kNothing) || visit.replica) return;
  // A reload may also have put the tenant in another group.
  const bool known =
      noting_ && wrote_ == Wrote::kForActing && acting_ && rules_ == rules_version(visit.account);
  for (const auto& clock : clocks)
    clock->record(known ? std::string_view(acting_->name()) : "", Clock::now());
}

void Router::note_out_of_order() {
  setting_.lose_order();
  vouched_ = read_only_ = false;
}

void Router::note_ready(const session::Ready& ready, const session::Client& client) {
  const bool idle = ready.status == wire::Status::kIdle;
  if (idle) guests_.clear();
  // The state of a pooled client that is idle is read afresh for its next visit.
  if (idle && client.mode != session::Mode::kSession) return;
  setting_.on_ready(ready.status, ready.failed);
  if (idle || ready.failed) vouched_ = read_only_ = false;
  if (!idle) return;
  wrote_ = Wrote::kNothing;
}

std::optional<wire::Error> Router::objection(const Visit& visit, const catalog::Verdict& verdict,
                                             session::Arguments& arguments) {
  const auto& commands = verdict.analysis.commands;
  if (commands.empty()) {
    if (verdict.table_free) return std::nullopt;
    auto error = vouch(visit);  // A FunctionCall.
    wrote_ = std::max(wrote_, Wrote::kForActing);
    const bool may_assign = verdict.kind == catalog::Class::kUnknown &&
                            visit.account.tenant_source() == TenantSource::kSetting;
    if (may_assign && !error && setting_.apply_unseen()) vouched_ = false;
    return error;
  }
  const bool ordinary = commands.size() == 1 && may_touch_rows(commands.front().verb) &&
                        commands.front().verb != Verb::kExecute &&
                        commands.front().assignments.empty() && verdict.reached_settings.empty() &&
                        !verdict.reaches_hidden_setting;
  if (ordinary) return follow(visit, verdict, arguments);

  // No part of a refused text runs. The copy keeps its memory from one statement to the next.
  thread_local session::SettingTracker before;
  before = setting_;
  auto error = follow(visit, verdict, arguments);
  if (error) {
    setting_ = before;
    vouched_ = false;
  }
  return error;
}

std::optional<wire::Error> Router::follow(const Visit& visit, const catalog::Verdict& verdict,
                                          session::Arguments& arguments) {
  const bool watching = visit.account.tenant_source() == TenantSource::kSetting;
  NameTable<std::string_view> prepared;
  bool in_transaction = visit.client.status != wire::Status::kIdle || wrote_ != Wrote::kNothing;
  for (const sql::Command& command : verdict.analysis.commands) {
    const Verb verb = command.verb;
    if (watching && setting_.apply(command, arguments)) {
      vouched_ = false;
      const bool stuck = in_transaction || keeps_server(visit.client);
      if (stuck && !sql::may_undo_settings(verb)) {
        if (auto error = check_place(visit, false)) return error;
      }
    }
    if (verb == Verb::kBegin || leaves_transaction(verb)) {
      in_transaction = verb == Verb::kBegin || verb == Verb::kChain;
      read_only_ = command.read_only;
    }
    // The transaction may have become READ ONLY only after the savepoint.
    read_only_ = read_only_ && verb != Verb::kRollbackTo;
    for (const sql::Assignment& assignment : command.assignments) {
      read_only_ = read_only_ && assignment.name.kind == sql::Operand::Kind::kLiteral &&
                   assignment.name.text != "transaction_read_only";
    }
    if (verb == Verb::kPrepare) prepared[command.name] = command.body;
    if (watching && verb == Verb::kExecute &&
        follow_execute(visit, prepared, command.name, setting_))
      vouched_ = false;
    if (!may_touch_rows(verb) || (verdict.table_free && verb != Verb::kExecute)) {
      read_only_ = read_only_ && verb != Verb::kOther;  // Such as SET TRANSACTION READ WRITE.
      continue;
    }
    if (watching && setting_.apply_reached(verdict)) vouched_ = false;
    if (auto error = vouch(visit)) return error;
    note_writes(command, verdict);
    in_transaction = true;
  }
  return std::nullopt;
}

void Router::note_writes(const sql::Command& command, const catalog::Verdict& verdict) {
  constexpr sql::Effects kAdvances = sql::effect::kNextval | sql::effect::kCachedNextval;
  const bool seen_through = !verdict.runs_code && verdict.kind != catalog::Class::kUnknown &&
                            (verdict.effects & kAdvances) == 0;
  // Before PostgreSQL 16, a READ ONLY transaction can write large objects.
  if (command.verb != Verb::kRead || (!seen_through && !read_only_) ||
      (verdict.effects & sql::effect::kWritesLargeObject) != 0)
    wrote_ = std::max(wrote_, Wrote::kForActing);
}

// Why the current tenant does not belong on this server.
std::optional<wire::Error> Router::check_place(const Visit& visit, bool needs_rows) {
  const Account& account = visit.account;
  std::string scratch;
  const std::string_view name = tenant_named(account, setting_.value(), scratch);
  const Home home = home_of(account, visit.client, name);
  if (home.found == Home::Found::kNoTenant && !needs_rows) return std::nullopt;
  if (auto error = homelessness(account, home)) return error;
  if (home.found == Home::Found::kMustAsk) {
    account.database->directory()->look_up(home.text, account.server_user(), visit.client.id);
    // An answer that has aged while the client kept its server stands until the new one comes.
    if (queue_of(account, name) == acting_) return std::nullopt;
    return change_must_wait("its shard is being looked up");
  }
  if (!account.database->layout().shards || home.is(account, visit.pool)) return std::nullopt;
  return wire::Error{"0A000",
                     "cannot change to a tenant on another shard inside a transaction or while "
                     "the session keeps its server",
                     fmt::format("A transaction runs on one shard. {}", kNameItFirst)};
}

// Why the current tenant may not use its rows here.
std::optional<wire::Error> Router::vouch(const Visit& visit) {
  if (vouched_) return std::nullopt;
  if (auto error = check_place(visit, true)) return error;
  const std::uint32_t rules = rules_version(visit.account);
  std::string scratch;
  const pool::TenantRef& tenant =
      queue_of(visit.account, tenant_named(visit.account, setting_.value(), scratch));
  // The replica was chosen for one moment, and for one tenant or, with none, for all.
  const bool unproven = visit.client.pins != 0 || (visit.queued_as && tenant != visit.queued_as);
  if (visit.replica && unproven && !has_writes_of(visit, tenant)) {
    return wire::Error{"40001",
                       "this session is on a replica that lacks its tenant's latest writes",
                       fmt::format("Try again. {}", kNameItFirst)};
  }
  if (tenant != visit.queued_as) {
    if (auto error = admit_guest(visit, tenant)) return error;
  }
  if (tenant != acting_) {
    if (wrote_ != Wrote::kNothing) wrote_ = Wrote::kForAnyone;
    acting_ = tenant;
  }
  rules_ = rules;
  vouched_ = true;
  return std::nullopt;
}

// The server was chosen, and granted, for another tenant.
std::optional<wire::Error> Router::admit_guest(const Visit& visit, const pool::TenantRef& tenant) {
  // Only on a sharded database can its rows be on the move.
  if (!tenant || !visit.account.database->layout().shards ||
      (!guests_.empty() && guests_.back().tenant() == tenant)) {
    return std::nullopt;
  }
  pool::Guest guest(tenant);
  if (tenant->paused()) return change_must_wait("it is paused");
  guests_.push_back(std::move(guest));
  return std::nullopt;
}

}  // namespace pgbraid::proxy
