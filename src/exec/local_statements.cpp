// The statements that the pooler answers itself, as the server would.

#include <algorithm>

#include "pgbraid/exec/local_assignments.h"
#include "pgbraid/exec/local_reply.h"
#include "pgbraid/sql/lexer.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {

using namespace session;

namespace {

constexpr std::size_t kLongestDeferredBegin = 256;

// What a statement answers: a tag, and for set_config one row.
struct Reply {
  std::string_view tag;
  Assigned row = {};
};

void write_columns(Buffer& out, const std::vector<std::string>& names, bool binary) {
  wire::Writer writer(out, wire::back::kRowDescription);
  writer.int16(names.size());
  for (const std::string& name : names) {
    writer.string(name).int32(0).int16(0).int32(wire::kTextOid).int16(0xffff).int32(-1);
    writer.int16(binary ? 1 : 0);
  }
}

void write_reply(Buffer& out, const request::Step& step, const sql::Command& command,
                 const Reply& reply) {
  if (step.parses) wire::write_empty(out, wire::back::kParseComplete);
  if (!step.simple) wire::write_empty(out, wire::back::kBindComplete);
  if (reply.row.empty()) {
    if (step.describes) wire::write_empty(out, wire::back::kNoData);
  } else {
    if (step.simple || step.describes)
      write_columns(out, command.columns, step.arguments().binary_results());
    wire::Writer row(out, wire::back::kDataRow);
    row.int16(reply.row.size());
    for (const Setting& setting : reply.row) row.value(setting.value);
  }
  wire::write_command_complete(out, reply.tag);
}

std::optional<Reply> assign(const request::Step& step, const sql::Command& command,
                            ClientSession& client, const Context& context, DeferralPolicy policy) {
  const bool is_set = command.verb == sql::Verb::kSet;
  const bool one_format = step.arguments().result_formats().size() <= sizeof(std::int16_t);
  if (!is_set && (step.row_limit != 0 || !one_format)) return std::nullopt;
  auto assigned = assign_locally(step, command, client, context, policy);
  if (!assigned) return std::nullopt;
  if (is_set) return Reply{command.says_reset ? "RESET" : "SET"};
  return Reply{"SELECT 1", std::move(*assigned)};
}

std::optional<Reply> defer_begin(const sql::Command& command, ClientSession& client,
                                 Context& context, DeferralPolicy policy) {
  // Where temporary tables are in use, a SET of temp_buffers may follow, which not every backend
  // takes.
  const bool worthwhile =
      policy.no_backend_free || context.facts->uses_temp.load(std::memory_order_relaxed);
  const bool wanted = policy.awaits_tenant || policy.busy || (worthwhile && command.plain);
  // A standby refuses some modes.
  const bool sure =
      command.plain || (command.well_formed && (command.read_only || !client.report->standby()));
  if (!wanted || client.mode != Mode::kTransaction || !sure) {
    return std::nullopt;
  }
  Deferred& deferred = client.ensure_extras().deferred;
  deferred.clear();
  if (!command.plain) deferred.begin = "BEGIN" + command.modes;
  deferred.read_only = command.read_only;
  client.status = wire::Status::kInTransaction;
  context.counters->add(stats::Count::kDeferredBegins);
  return Reply{command.name};
}

// The modes of a SET TRANSACTION join those of the deferred BEGIN, so that the tenant may still be
// named after it. Behind a set_config, the server would refuse some.
std::optional<Reply> defer_modes(const sql::Command& command, ClientSession& client,
                                 DeferralPolicy policy) {
  if ((!policy.awaits_tenant && !policy.busy) || client.status != wire::Status::kInTransaction)
    return std::nullopt;
  Deferred& deferred = client.ensure_extras().deferred;
  std::string begin = (deferred.begin.empty() ? "BEGIN" : deferred.begin) + command.modes;
  const auto last_only = begin.rfind("READ ONLY");
  const bool read_only = last_only != std::string::npos &&
                         begin.find("READ WRITE", last_only) == std::string::npos &&
                         begin.find("SERIALIZABLE") == std::string::npos;
  if (deferred.has_snapshot || !deferred.locals().empty() || !deferred.savepoints().empty() ||
      begin.size() > kLongestDeferredBegin || (!read_only && client.report->standby())) {
    return std::nullopt;
  }
  deferred.begin = std::move(begin);
  deferred.read_only = read_only;
  return Reply{"SET"};
}

std::optional<Reply> defer_savepoint(const sql::Command& command, ClientSession& client) {
  Deferred& deferred = client.ensure_extras().deferred;
  if (command.verb == sql::Verb::kRollbackTo) {
    if (!deferred.roll_back_to(command.name)) return std::nullopt;
    client.status = wire::Status::kInTransaction;
    return Reply{"ROLLBACK"};
  }
  if (client.status == wire::Status::kFailed) return std::nullopt;
  if (command.verb == sql::Verb::kRelease)
    return deferred.release(command.name) ? std::optional(Reply{"RELEASE"}) : std::nullopt;
  // The server cuts a long name with a notice, and may refuse one that is not ASCII.
  if (!deferred.has_room_for(1) || command.name.size() >= sql::kMaxNameBytes ||
      !std::ranges::all_of(command.name, sql::is_ascii))
    return std::nullopt;
  deferred.add_savepoint(command.name);
  return Reply{"SAVEPOINT"};
}

Reply end_deferred(const sql::Command& command, ClientSession& client, const Context& context) {
  const bool commits =
      command.verb == sql::Verb::kCommit && client.status == wire::Status::kInTransaction;
  Deferred& deferred = client.ensure_extras().deferred;
  if (deferred.first_read) context.counters->add(stats::Count::kBackendlessTransactions);
  deferred.clear();
  client.status = wire::Status::kIdle;
  return {commits ? "COMMIT" : "ROLLBACK"};
}

std::optional<Reply> reply_to(const request::Step& step, const sql::Command& command,
                              ClientSession& client, Context& context, DeferralPolicy policy) {
  using sql::Verb;
  if (command.verb == Verb::kSet || command.verb == Verb::kSetConfig) {
    return assign(step, command, client, context, policy);
  }
  if (command.verb == Verb::kRead || command.verb == Verb::kWrite || !step.parse.types.empty() ||
      !Arguments(step.bound, "").has_exactly(0)) {
    return std::nullopt;
  }
  const bool idle = client.status == wire::Status::kIdle;
  if (command.verb == Verb::kBegin && idle) return defer_begin(command, client, context, policy);
  if (command.verb == Verb::kOther && command.well_formed)
    return defer_modes(command, client, policy);
  if (!command.plain) return std::nullopt;
  if ((command.verb == Verb::kCommit || command.verb == Verb::kRollback) && !idle) {
    return end_deferred(command, client, context);
  }
  if ((command.verb == Verb::kSavepoint || command.verb == Verb::kRelease ||
       command.verb == Verb::kRollbackTo) &&
      !idle)
    return defer_savepoint(command, client);
  if (command.verb == Verb::kDeallocate && client.status != wire::Status::kFailed &&
      !command.name.empty() && client.statement(command.name)) {
    client.put(command.name, nullptr);
    return Reply{"DEALLOCATE"};
  }
  // On a backend it would drop the copies that other clients use.
  if (command.verb == Verb::kDiscardAll && idle && !client.listens() &&
      !policy.has_login_settings && client.settings->id() == client.baseline->id() &&
      step.has_text()) {
    client.extras.reset();
    ++client.visits;  // What it left on its last backend is no longer its own.
    return Reply{"DISCARD ALL"};
  }
  return std::nullopt;
}

}  // namespace

bool answer_statement(const request::Step& step, Buffer& out, ClientSession& client,
                      Context& context, DeferralPolicy policy) {
  const catalog::Verdict& verdict = *step.verdict;
  // Such a set_config has a parameter to say whether it is local.
  constexpr sql::Effects kEither = sql::effect::kSettings | sql::effect::kLocalSettings;
  if (verdict.analysis.commands.size() != 1 || (verdict.effects & kEither) == kEither) return false;
  const sql::Command& command = verdict.analysis.commands.front();
  const auto reply = reply_to(step, command, client, context, policy);
  if (reply) write_reply(out, step, command, *reply);
  return reply.has_value();
}

bool describe_deferrable(const Statement& statement, Buffer* out) {
  const sql::Verb verb = sole_verb(*statement.classified.verdict);
  if (verb != sql::Verb::kSet && verb != sql::Verb::kSetConfig) return false;
  const sql::Command& command = statement.classified.verdict->analysis.commands.front();
  const auto parameters = count_parameters(command);
  if (!std::ranges::all_of(command.assignments, &sql::Assignment::local) || !parameters ||
      statement.types.size() > 4 * *parameters) {
    return false;
  }
  if (out == nullptr) return true;
  {
    wire::Reader declared(statement.types);
    wire::Writer writer(*out, wire::back::kParameterDescription);
    writer.int16(*parameters);
    for (std::size_t i = 0; i < *parameters; ++i) {
      const std::int32_t type = declared.int32();
      writer.int32(type == 0 ? wire::kTextOid : type);
    }
  }
  verb == sql::Verb::kSet ? wire::write_empty(*out, wire::back::kNoData)
                          : write_columns(*out, command.columns, false);
  return true;
}

}  // namespace pgbraid::exec
