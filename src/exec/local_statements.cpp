// The statements that the pooler answers itself, as the server would.

#include <algorithm>
#include <array>

#include "pgbraid/exec/local_reply.h"
#include "pgbraid/sql/quote.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {

using namespace session;

namespace {

constexpr std::int32_t kTextOid = 25;
constexpr std::size_t kLongestDeferredBegin = 256;

// What a statement answers: a tag, and for set_config one row of one column.
struct Reply {
  std::string_view tag;
  std::string_view column = {};
  std::string_view value = {};
};

void write_column(Buffer& out, std::string_view name, bool binary) {
  wire::Writer writer(out, wire::back::kRowDescription);
  writer.int16(1).string(name).int32(0).int16(0).int32(kTextOid).int16(0xffff).int32(-1);
  writer.int16(binary ? 1 : 0);
}

void write_reply(Buffer& out, const request::Step& step, const Reply& reply, wire::Status status) {
  const bool simple = step.simple;
  if (step.parses) wire::write_empty(out, wire::back::kParseComplete);
  if (!simple) wire::write_empty(out, wire::back::kBindComplete);
  if (reply.column.empty()) {
    if (step.describes) wire::write_empty(out, wire::back::kNoData);
  } else {
    if (simple || step.describes)
      write_column(out, reply.column, Arguments(step.bound, "").binary_results());
    wire::Writer(out, wire::back::kDataRow).int16(1).value(reply.value);
  }
  wire::write_command_complete(out, reply.tag);
  wire::write_ready(out, status);
}

// The one assignment that is all the command does, if it is that.
const sql::Assignment* sole_assignment(const sql::Command& command) {
  const bool bare = command.verb == sql::Verb::kSet || command.verb == sql::Verb::kSetConfig;
  return bare && command.assignments.size() == 1 ? &command.assignments.front() : nullptr;
}

// How many parameters it has, or -1 if the server could not tell the type of one.
int count_parameters(const sql::Assignment& assignment) {
  const int first = std::min(assignment.name.parameter, assignment.value.parameter);
  const int last = std::max(assignment.name.parameter, assignment.value.parameter);
  return last <= 1 || (first == 1 && last == 2) ? last : -1;
}

bool is_ascii(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return (c & 0x80) == 0; });
}

// The name and value that the server would see, if it would accept the request as far as that.
std::optional<Setting> read_assignment(const request::Step& step,
                                       const sql::Assignment& assignment) {
  const std::string_view types = step.types();
  Arguments arguments = step.arguments();
  const int parameters = count_parameters(assignment);
  if (!arguments.has_exactly(parameters) || types.size() > 4 * static_cast<std::size_t>(parameters))
    return std::nullopt;
  // Without a cast, set_config refuses a parameter that is declared as anything but text.
  const bool cast = step.text().find("::") != std::string_view::npos;
  for (std::size_t at = 0; at < types.size() && !cast; at += 4) {
    const std::int32_t type = wire::read_int32(&types[at]);
    if (type != 0 && type != kTextOid && type != 1043) return std::nullopt;
  }

  const auto named = arguments.resolve(assignment.name);
  if (!named.literal()) return std::nullopt;
  std::string name = lower_case(named.text);
  const auto value = arguments.resolve(assignment.value);
  // Only the server can say whether other bytes are valid, and convert them.
  if (!value.literal() || value.text.size() > kLongestMovableValue || !is_ascii(value.text))
    return std::nullopt;
  return Setting{std::move(name), std::string(value.text)};
}

// Outside a transaction, nothing can undo it. The next prefix carries it to a backend.
std::optional<std::string_view> set_for_session(const Setting& setting, ClientSession& client,
                                                const Context& context) {
  const std::size_t limit = context.options.max_settings;
  if (limit > 0 && client.settings->all().size() >= limit) return std::nullopt;
  if (client.settings->value(setting.name) != setting.value)
    client.settings = client.settings->with({&setting, 1});
  return client.settings->value(setting.name);
}

std::optional<std::string_view> set_for_transaction(Setting setting, ClientSession& client) {
  auto& locals = client.ensure_extras().deferred.locals;
  if (locals.size() >= Deferred::kMostLocals) return std::nullopt;
  return locals.emplace_back(std::move(setting)).value;
}

std::optional<Reply> assign(const request::Step& step, const sql::Command& command,
                            ClientSession& client, const Context& context, DeferralPolicy policy) {
  const sql::Assignment* assignment = sole_assignment(command);
  if (assignment == nullptr) return std::nullopt;
  const bool local = assignment->local;
  if (client.status != (local ? wire::Status::kInTransaction : wire::Status::kIdle))
    return std::nullopt;
  auto setting = read_assignment(step, *assignment);
  if (!setting) return std::nullopt;

  // PostgreSQL 18 reports a change of search_path, which is left to it.
  const bool sure =
      context.is_placeholder(setting->name) ||
      (setting->name == kSearchPath && (local || client.report->value("server_version") < "18") &&
       sql::split_identifier_list(setting->value.value_or("")));
  // An unsure one that fails does so with the next statement, and aborts the transaction alike.
  if (!sure && !(local && policy.must_route && command.verb == sql::Verb::kSet))
    return std::nullopt;
  const auto value = local ? set_for_transaction(std::move(*setting), client)
                           : set_for_session(*setting, client, context);
  if (!value) return std::nullopt;
  return command.verb == sql::Verb::kSet ? Reply{"SET"}
                                         : Reply{"SELECT 1", command.columns.front(), *value};
}

std::optional<Reply> defer_begin(const sql::Command& command, ClientSession& client,
                                 Context& context, DeferralPolicy policy) {
  // Where temporary tables are in use, a SET of temp_buffers may follow, which not every backend
  // takes.
  const bool worthwhile =
      policy.no_backend_free || context.facts->uses_temp.load(std::memory_order_relaxed);
  const bool wanted = policy.awaits_tenant || (worthwhile && command.plain);
  // A standby refuses some modes.
  const bool sure =
      command.plain || (command.well_formed && (command.read_only || !client.report->standby()));
  if (!wanted || client.mode != Mode::kTransaction || !sure) {
    return std::nullopt;
  }
  Deferred& deferred = client.ensure_extras().deferred;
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
  if (!policy.awaits_tenant || client.status != wire::Status::kInTransaction) return std::nullopt;
  Deferred& deferred = client.ensure_extras().deferred;
  std::string begin = (deferred.begin.empty() ? "BEGIN" : deferred.begin) + command.modes;
  const auto last_only = begin.rfind("READ ONLY");
  const bool read_only = last_only != std::string::npos &&
                         begin.find("READ WRITE", last_only) == std::string::npos &&
                         begin.find("SERIALIZABLE") == std::string::npos;
  if (!deferred.locals.empty() || begin.size() > kLongestDeferredBegin ||
      (!read_only && client.report->standby())) {
    return std::nullopt;
  }
  deferred.begin = std::move(begin);
  deferred.read_only = read_only;
  return Reply{"SET"};
}

Reply end_deferred(const sql::Command& command, ClientSession& client, const Context& context) {
  const bool commits =
      command.verb == sql::Verb::kCommit && client.status == wire::Status::kInTransaction;
  Deferred& deferred = client.ensure_extras().deferred;
  for (const Setting& local : deferred.locals) {
    if (client.settings->find(local.name) == nullptr && context.is_placeholder(local.name)) {
      client.settings = client.settings->with(std::array{Setting{local.name, std::nullopt}});
    }
  }
  deferred.begin.clear();
  deferred.locals.clear();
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
  const auto reply = reply_to(step, verdict.analysis.commands.front(), client, context, policy);
  if (reply) write_reply(out, step, *reply, client.status);
  return reply.has_value();
}

bool describe_deferrable(const Statement& statement, Buffer* out) {
  const auto& commands = statement.classified.verdict->analysis.commands;
  const sql::Assignment* assignment =
      commands.size() == 1 ? sole_assignment(commands.front()) : nullptr;
  const int parameters =
      assignment == nullptr || !assignment->local ? -1 : count_parameters(*assignment);
  if (parameters < 0 || statement.types.size() > 4 * static_cast<std::size_t>(parameters))
    return false;
  if (out == nullptr) return true;
  {
    wire::Reader declared(statement.types);
    wire::Writer writer(*out, wire::back::kParameterDescription);
    writer.int16(static_cast<std::size_t>(parameters));
    for (int i = 0; i < parameters; ++i) {
      const std::int32_t type = declared.int32();
      writer.int32(type == 0 ? kTextOid : type);
    }
  }
  if (commands.front().verb == sql::Verb::kSet) {
    wire::write_empty(*out, wire::back::kNoData);
  } else {
    write_column(*out, commands.front().columns.front(), false);
  }
  return true;
}

}  // namespace pgbraid::exec
