#include "pgbraid/engine/tenancy/tenant_guard.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/engine/tenancy/directory.h"
#include "pgbraid/engine/tenancy/home_shard.h"
#include "pgbraid/engine/tenancy/shard_placement.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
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

bool keeps_server(const session::ClientSession& client) {
  return client.pins != 0 || client.mode == session::Mode::kSession;
}

// Whether a statement may run only under the tenant that the pooler believes it to have.
bool enforces_tenant(const Account& account) {
  const config::Database& entry = account.database->config();
  return account.tenant_source() == TenantSource::kSetting &&
         (entry.sharded() || (entry.tenant_required && account.fixed_tenant().empty()));
}

// Whether it may assign or reset settings that neither its text nor the catalog names.
bool hides_assignments(const catalog::Verdict& verdict) {
  return (verdict.kind != catalog::Class::kInert && verdict.runs_code) ||
         (verdict.effects & sql::effect::kAnySetting) != 0;
}

bool has_tenant(const Account& account, std::string_view value) {
  std::string scratch;
  return !tenant_named(account, value, scratch).empty();
}

enum class CheckTime : std::uint8_t { kNever, kBefore, kAfter };

// For a statement that may name the tenant. If it uses any rows it must leave a tenant, or is
// rolled back. Unknown code is taken to use some only if it surely starts with no tenant, as it may
// be there to clear one. Nothing can follow a COPY, or undo what a procedure has committed; in a
// simple query the check itself keeps a procedure from committing.
CheckTime check_time(Verb verb, const catalog::Verdict& verdict, bool surely_none,
                     bool may_commit) {
  if (verb == Verb::kCopyIn || (may_commit && verdict.changes_rows)) return CheckTime::kBefore;
  const bool uses_rows = verb == Verb::kWrite || verdict.changes_rows || !verdict.reads.empty() ||
                         (verdict.runs_code && surely_none);
  return uses_rows ? CheckTime::kAfter : CheckTime::kNever;
}

// A verdict does not say which command of its text reaches what. This gives one for each command,
// or none if that could not matter to the tenant.
std::vector<session::Classified> classify_commands(const RoutedClient& routed,
                                                   const catalog::Verdict& verdict,
                                                   std::string_view text) {
  std::vector<session::Classified> parts;
  if (verdict.analysis.commands.size() < 2 || !enforces_tenant(routed.account) ||
      (!hides_assignments(verdict) && verdict.reached_settings.empty() &&
       !verdict.reaches_hidden_setting)) {
    return parts;
  }
  const sql::Dialect dialect = routed.client.report->dialect();
  std::size_t begin = 0;
  for (const sql::Command& command : sql::analyze(text, dialect).commands) {
    routed.pool.context.classify(parts.emplace_back(), text.substr(begin, command.end - begin),
                                 dialect);
    begin = command.end;
  }
  if (parts.size() != verdict.analysis.commands.size()) parts.clear();
  return parts;
}

bool has_writes_of(const RoutedClient& routed, const pool::TenantRef& tenant) {
  const DatabaseLayout& layout = routed.pool.database->layout();
  const routing::TopologyView& view = routed.pool.database->hosts();
  const auto host = static_cast<std::size_t>(routed.pool.shared->host);
  if (!layout.writes || host >= view.hosts.size()) return false;
  const Time last_write = layout.writes->last_write(tenant ? std::string_view(tenant->name()) : "",
                                                    layout.config->replica_consistency);
  return view.can_read(host, last_write, routed.account.worker.now());
}

std::uint32_t rules_version(const Account& account) {
  const auto& tenants = account.database->layout().tenants;
  return tenants ? static_cast<std::uint32_t>(tenants->version()) : 0;
}

// A serialization failure, which applications know to retry. They are then routed afresh.
wire::Error change_must_wait(std::string_view why) {
  return {"40001", fmt::format("cannot change to this tenant now: {}", why),
          fmt::format("Try again. {}", kNameItFirst)};
}

}  // namespace

void TenantGuard::begin(const Account& account, const session::ClientSession& client) {
  verified_ = false;
  // A pinned client can run statements that the pooler never saw prepared.
  wrote_ = client.pins == 0 ? Wrote::kNothing : Wrote::kForActing;
  read_only_ =
      client.status != wire::Status::kIdle && client.extras && client.extras->deferred.read_only;
  if (account.tenant_source() == TenantSource::kSetting)
    setting_.read_state(account.database->config().tenant_from, client);
  if (account.tenant_source() == TenantSource::kToken) note_grant(client);
}

void TenantGuard::note_grant(const session::ClientSession& client) {
  const bool named = client.grant != nullptr && !client.grant->tenants.empty();
  setting_.fix(named ? std::string_view(client.grant->tenants.front()) : "");
  verified_ = false;
}

void TenantGuard::note_choice(const Account& account, const DatabaseLayout& layout,
                              const pool::TenantRef& tenant, bool placed) {
  rules_ = rules_version(account);
  noting_ = !layout.noted_in.empty();
  verified_ = placed;
  if (!placed) acting_.reset();
  if (placed && acting_ != tenant) acting_ = tenant;
}

void TenantGuard::note_reply(const RoutedClient& routed) const {
  const auto& clocks = routed.pool.database->layout().noted_in;
  // A visit that began before a reload turned on replica_reads has not been watched.
  if (clocks.empty() || (noting_ && wrote_ == Wrote::kNothing) || routed.replica) return;
  // A reload may also have put the tenant in another group.
  const bool known = noting_ && wrote_ == Wrote::kForActing && acting_ &&
                     !routed.client.has_several_tenants() &&
                     rules_ == rules_version(routed.account);
  for (const auto& clock : clocks)
    clock->record(known ? std::string_view(acting_->name()) : "", Clock::now());
}

void TenantGuard::note_merged_write(const RoutedClient& routed) {
  wrote_ = Wrote::kForActing;
  note_reply(routed);
}

bool TenantGuard::works_at_home(const Account& account) const {
  return account.database->config().shares_tables() && !has_tenant(account, setting_.value());
}

void TenantGuard::note_out_of_order() {
  setting_.lose_order();
  verified_ = read_only_ = false;
}

void TenantGuard::note_completion(const request::Completion& completion,
                                  const session::ClientSession& client) {
  const bool idle = completion.status == wire::Status::kIdle;
  if (idle) guests_.clear();
  // The state of a pooled client that is idle is read afresh for its next request.
  if (idle && client.mode != session::Mode::kSession) return;
  setting_.on_ready(completion.status, completion.failed);
  if (idle || completion.failed) verified_ = read_only_ = false;
  if (!idle) return;
  wrote_ = Wrote::kNothing;
}

std::optional<wire::Error> TenantGuard::objection(const RoutedClient& routed,
                                                  const catalog::Verdict& verdict,
                                                  std::string_view text,
                                                  session::Arguments& arguments) {
  checks_.items.clear();
  const auto& commands = verdict.analysis.commands;
  if (commands.empty()) {
    if (verdict.table_free) return std::nullopt;
    auto error = verify(routed, verdict);  // A FunctionCall.
    wrote_ = std::max(wrote_, Wrote::kForActing);
    const bool may_assign = verdict.kind == catalog::Class::kUnknown &&
                            routed.account.tenant_source() == TenantSource::kSetting;
    if (!may_assign && !error) add_check(routed, 0);
    if (may_assign && !error && setting_.apply_unseen()) verified_ = false;
    return error;
  }
  const bool ordinary = commands.size() == 1 && may_touch_rows(commands.front().verb) &&
                        commands.front().verb != Verb::kExecute &&
                        commands.front().assignments.empty() && verdict.reached_settings.empty() &&
                        !verdict.reaches_hidden_setting;
  if (ordinary) return follow(routed, verdict, text, arguments);

  // No part of a refused text runs. The copy keeps its memory from one statement to the next.
  thread_local session::SettingTracker before;
  before = setting_;
  auto error = follow(routed, verdict, text, arguments);
  if (error) {
    setting_ = before;
    verified_ = false;
  }
  return error;
}

std::optional<wire::Error> TenantGuard::follow(const RoutedClient& routed,
                                               const catalog::Verdict& whole, std::string_view text,
                                               session::Arguments& arguments) {
  const bool watching = routed.account.tenant_source() == TenantSource::kSetting;
  const auto parts = classify_commands(routed, whole, text);
  const auto executed = session::executed_statements(whole, routed.client, routed.pool.context);
  auto next_run = executed.begin();
  bool in_transaction = routed.client.status != wire::Status::kIdle || wrote_ != Wrote::kNothing;
  for (std::size_t index = 0; index < whole.analysis.commands.size(); ++index) {
    const sql::Command& command = whole.analysis.commands[index];
    const catalog::Verdict& verdict = parts.empty() ? whole : *parts[index].verdict;
    const bool executes = next_run != executed.end() && next_run->command == index;
    const catalog::Verdict* run = executes ? (next_run++)->verdict.get() : nullptr;
    const Verb verb = command.verb;
    const bool sure = setting_.confirmed();
    const bool had_tenant = sure && has_tenant(routed.account, setting_.value());
    bool assigns = watching && setting_.apply(command, arguments);
    if (assigns) {
      verified_ = false;
      const bool stuck = in_transaction || keeps_server(routed.client);
      if (stuck && !sql::may_undo_settings(verb)) {
        if (auto error = check_place(routed, false)) return error;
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
    if (watching && run != nullptr) {
      session::Arguments unknown;
      for (const sql::Command& inner : run->analysis.commands)
        assigns |= setting_.apply(inner, unknown);
      assigns |= setting_.apply_reached(*run);
    }
    verified_ = verified_ && !assigns;
    const bool hides =
        watching && (hides_assignments(verdict) || (run != nullptr && hides_assignments(*run)));
    if (!may_touch_rows(verb) || (verdict.table_free && verb != Verb::kExecute)) {
      if (coordinates_clients(command, verdict) && routed.account.database->config().sharded() &&
          !has_tenant(routed.account, setting_.value())) {
        if (auto error = away_from_home(routed)) return error;
      }
      read_only_ = read_only_ && verb != Verb::kOther;  // Such as SET TRANSACTION READ WRITE.
      if (hides && may_touch_rows(verb)) setting_.doubt();
      continue;
    }
    assigns |= watching && setting_.apply_reached(verdict);
    verified_ = verified_ && !assigns;
    if (auto error = verify(routed, run != nullptr ? *run : verdict)) return error;
    if (!assigns) {
      add_check(routed, index);
    } else if (!had_tenant) {
      const bool may_commit = verb == Verb::kOther && !in_transaction &&
                              whole.analysis.commands.size() == 1 && (arguments.bound() || !sure);
      const CheckTime when = check_time(verb, run != nullptr ? *run : verdict, sure, may_commit);
      if (when != CheckTime::kNever)
        add_check(routed, when == CheckTime::kBefore ? index : index + 1);
      if (when == CheckTime::kBefore) setting_.doubt();
    }
    if (hides) setting_.doubt();
    note_writes(command, verdict);
    in_transaction = true;
  }
  return std::nullopt;
}

// Has the server check the tenant at that position in the text, unless there is no doubt of it.
void TenantGuard::add_check(const RoutedClient& routed, std::size_t position) {
  if (setting_.confirmed() || !enforces_tenant(routed.account) ||
      !routed.pool.defaults->support().has(session::Feature::kOwnSql))
    return;
  setting_.confirm();
  const config::Database& entry = routed.account.database->config();
  const std::string_view unset =
      routed.pool.defaults->values().value(entry.tenant_from).value_or("");
  const std::string_view value = setting_.value();
  if (entry.sharded()) {
    // With no value, the tenant is the one of the user's line.
    checks_.items.push_back(
        {position, session::tenant_check(entry.tenant_from, value.empty() ? unset : value, {})});
    checks_.failure = {"22023",
                       fmt::format("{} has been changed or reset on the server, so its shard is "
                                   "not known: set it again",
                                   entry.tenant_from)};
    return;
  }
  // A client may have chosen the very value that is the server's default.
  const auto chosen = value == unset ? std::optional(value) : std::nullopt;
  checks_.items.push_back(
      {position, session::tenant_check(entry.tenant_from, chosen, {"", "\"\"", unset})});
  checks_.failure = *placement_error(routed.account, {});
}

void TenantGuard::note_writes(const sql::Command& command, const catalog::Verdict& verdict) {
  constexpr sql::Effects kAdvances = sql::effect::kNextval | sql::effect::kCachedNextval;
  const bool seen_through = !verdict.runs_code && !verdict.changes_rows &&
                            verdict.kind != catalog::Class::kUnknown &&
                            (verdict.effects & kAdvances) == 0;
  // Before PostgreSQL 16, a READ ONLY transaction can write large objects.
  if (command.verb != Verb::kRead || (!seen_through && !read_only_) ||
      (verdict.effects & sql::effect::kWritesLargeObject) != 0)
    wrote_ = std::max(wrote_, Wrote::kForActing);
}

// Why the current tenant does not belong on this server.
std::optional<wire::Error> TenantGuard::check_place(const RoutedClient& routed, bool needs_rows) {
  const Account& account = routed.account;
  std::string scratch;
  const std::string_view name = tenant_named(account, setting_.value(), scratch);
  const ShardPlacement placement = placement_of(account, routed.client, name);
  at_home_tables_ = false;
  if (placement.found == ShardPlacement::Found::kNoTenant && !needs_rows) return std::nullopt;
  if (auto error = placement_error(account, placement)) return error;
  const bool must_ask = placement.found == ShardPlacement::Found::kMustAsk;
  if (must_ask)
    account.database->directory()->look_up(placement.text, account.server_user(), routed.client.id);
  if (must_ask || placement.found == ShardPlacement::Found::kUnconfirmed) {
    // An answer that has aged while the client kept its server stands until the new one comes.
    if (queue_of(account, name) == acting_) return std::nullopt;
    return change_must_wait("its shard is being looked up");
  }
  if (!account.database->layout().shards || placement.is(account, routed.pool)) return std::nullopt;
  at_home_tables_ =
      has_home_tables(account, routed.pool) && queue_of(account, name) == routed.queued_as;
  if (at_home_tables_) return std::nullopt;
  return change_of_shard_refused();
}

// Why the current tenant may not use its rows here.
std::optional<wire::Error> TenantGuard::verify(const RoutedClient& routed,
                                               const catalog::Verdict& verdict) {
  if (verified_) return home_table_error(routed.account, routed.pool, verdict);
  const bool at_home = works_at_home(routed.account);
  if (auto error = at_home ? home_objection(routed, verdict) : check_place(routed, true))
    return error;
  const bool on_own_shard = !at_home && !at_home_tables_;
  if (!at_home) {
    const auto error_of = on_own_shard ? home_table_error : own_table_error;
    if (auto error = error_of(routed.account, routed.pool, verdict)) return error;
  }
  const std::uint32_t rules = rules_version(routed.account);
  std::string scratch;
  const pool::TenantRef& tenant =
      queue_of(routed.account, tenant_named(routed.account, setting_.value(), scratch));
  // The replica was chosen for one moment, and for one tenant or, with none, for all.
  const bool unproven = routed.client.pins != 0 || (routed.queued_as && tenant != routed.queued_as);
  if (routed.replica && unproven && !has_writes_of(routed, tenant)) {
    return wire::Error{"40001",
                       "this session is on a replica that lacks its tenant's latest writes",
                       fmt::format("Try again. {}", kNameItFirst)};
  }
  if (tenant != routed.queued_as) {
    if (auto error = admit_guest(routed, tenant)) return error;
  }
  if (const pool::TenantRef acting = on_own_shard ? tenant : pool::TenantRef(); acting != acting_) {
    if (wrote_ != Wrote::kNothing) wrote_ = Wrote::kForAnyone;
    acting_ = acting;
  }
  rules_ = rules;
  verified_ = on_own_shard;  // Otherwise each statement is judged by its tables.
  return std::nullopt;
}

// The server was chosen, and granted, for another tenant.
std::optional<wire::Error> TenantGuard::admit_guest(const RoutedClient& routed,
                                                    const pool::TenantRef& tenant) {
  // Only on a sharded database can its rows be on the move.
  if (!tenant || !routed.account.database->layout().shards ||
      (!guests_.empty() && guests_.back().tenant() == tenant)) {
    return std::nullopt;
  }
  pool::TenantVisit guest(tenant);
  if (tenant->paused()) return change_must_wait("it is paused");
  guests_.push_back(std::move(guest));
  return std::nullopt;
}

wire::Error change_of_shard_refused() {
  return {"0A000",
          "cannot change to a tenant on another shard inside a transaction or while the session "
          "keeps its server",
          fmt::format("A transaction runs on one shard. {}", kNameItFirst)};
}

}  // namespace pgbraid::engine
