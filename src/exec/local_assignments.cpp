#include "pgbraid/exec/local_assignments.h"

#include <algorithm>
#include <bit>

#include "pgbraid/sql/lexer.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::exec {

using namespace session;

namespace {

// Without a cast, set_config refuses a parameter that is declared as anything but text.
bool accepts_types(const request::Step& step, std::size_t parameters) {
  const std::string_view types = step.types();
  if (types.size() > 4 * parameters) return false;
  if (types.empty() || step.text().find("::") != std::string_view::npos) return true;
  for (std::size_t at = 0; at < types.size(); at += 4) {
    const std::int32_t type = wire::read_int32(&types[at]);
    if (type != 0 && type != wire::kTextOid && type != wire::kVarcharOid) return false;
  }
  return true;
}

// The name and value that the server would see. RESET gives what the client started with.
std::optional<Setting> resolve(const sql::Assignment& assignment, Arguments& arguments,
                               bool may_reset, const ClientSession& client) {
  const auto named = arguments.resolve(assignment.name);
  if (!named.literal()) return std::nullopt;
  Setting setting{lower_case(named.text)};
  const auto value = arguments.resolve(assignment.value);
  if (may_reset && value.kind == sql::Operand::Kind::kDefault && is_custom(setting.name)) {
    setting.value = client.baseline->value(setting.name);
    return setting;
  }
  // Only the server can say whether other bytes are valid, and convert them.
  if (!value.literal() || value.text.size() > kLongestMovableValue ||
      !std::ranges::all_of(value.text, sql::is_ascii))
    return std::nullopt;
  setting.value = value.text;
  return setting;
}

bool is_sure(const Setting& setting, const sql::Command& command, bool local,
             const ClientSession& client, const Context& context) {
  const std::string_view value = setting.value ? std::string_view(*setting.value) : "";
  if (is_custom(setting.name)) return context.is_placeholder(setting.name);
  // PostgreSQL 18 reports a change of search_path, which is left to it.
  if (setting.name == kSearchPath)
    return (local || client.report->value("server_version") < "18") &&
           sql::split_identifier_list(value);
  // set_config would return another value in the server's own spelling.
  return local && (command.verb == sql::Verb::kSet || setting.name == kRole) &&
         client.report->value("is_superuser") != "on" &&
         !client.settings->value(kSessionAuthorization) &&
         context.accepted_settings.contains(AcceptedSettings::key(setting.name, value),
                                            context.now);
}

// Outside a transaction, nothing can undo it. The next prefix carries it to a backend.
bool set_for_session(const Assigned& settings, ClientSession& client, const Context& context) {
  const std::size_t limit = context.options.max_settings;
  if (limit > 0 && client.settings->all().size() + settings.size() > limit) return false;
  const auto holds = [&client](const Setting& setting) {
    const Setting* present = client.settings->find(setting.name);
    return present != nullptr && *present == setting;
  };
  if (!std::ranges::all_of(settings, holds)) client.settings = client.settings->with(settings);
  return true;
}

bool set_for_transaction(const Assigned& settings, ClientSession& client, const Context& context) {
  Deferred& transaction = client.ensure_extras().deferred;
  if (!transaction.has_room_for(settings.size())) return false;
  for (const Setting& setting : settings) {
    // After the transaction, the name reads as '' and is no longer undefined.
    if (client.settings->find(setting.name) == nullptr && context.is_placeholder(setting.name))
      client.settings = client.settings->with(std::array{Setting{setting.name, std::nullopt}});
    transaction.add_local(setting);
  }
  return true;
}

}  // namespace

std::optional<std::size_t> count_parameters(const sql::Command& command) {
  constexpr int kMostParameters = 63;
  std::uint64_t used = 0;  // Bit n stands for $n.
  for (const sql::Assignment& assignment : command.assignments) {
    for (const int number : {assignment.name.parameter, assignment.value.parameter}) {
      if (number > kMostParameters) return std::nullopt;
      used |= std::uint64_t{1} << static_cast<unsigned>(number);
    }
  }
  used >>= 1U;
  if (std::countr_one(used) != std::popcount(used)) return std::nullopt;
  return std::popcount(used);
}

std::optional<Assigned> assign_locally(const request::Step& step, const sql::Command& command,
                                       ClientSession& client, const Context& context,
                                       DeferralPolicy policy) {
  const bool local = client.status == wire::Status::kInTransaction;
  const bool is_set = command.verb == sql::Verb::kSet;
  const auto parameters = count_parameters(command);
  Arguments arguments = step.arguments();
  if (client.status == wire::Status::kFailed || (is_set && command.assignments.size() != 1) ||
      !parameters || !arguments.has_exactly(static_cast<int>(*parameters)) ||
      !accepts_types(step, *parameters)) {
    return std::nullopt;
  }
  // At any higher isolation level, a SELECT fixes the snapshot of the whole transaction.
  if (local && !is_set && !policy.awaits_tenant &&
      !client.ensure_extras().deferred.is_read_committed(!policy.repeats_reads)) {
    return std::nullopt;
  }

  Assigned settings;
  bool sure = true;
  for (const sql::Assignment& assignment : command.assignments) {
    auto setting =
        resolve(assignment, arguments, is_set && !local && !policy.has_login_settings, client);
    if (!setting || assignment.local != local) return std::nullopt;
    // A SET that no server has validated reports any error at the next statement, which aborts the
    // transaction just the same.
    sure = sure && is_sure(*setting, command, local, client, context);
    if (!sure &&
        !(local && is_set && policy.must_route && !client.ensure_extras().deferred.first_read))
      return std::nullopt;
    settings.push_back(std::move(*setting));
  }
  if (!(local ? set_for_transaction(settings, client, context)
              : set_for_session(settings, client, context)))
    return std::nullopt;
  if (local && !is_set) client.extras->deferred.has_snapshot = true;
  if (!sure) client.extras->deferred.has_unchecked_setting = true;
  return settings;
}

}  // namespace pgbraid::exec
