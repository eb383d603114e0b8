#include "pgbraid/session/backend_fit.h"

#include <algorithm>

#include "pgbraid/session/messages.h"

namespace pgbraid::session {
namespace {

// How much of a request that has not been classified is searched for the name of the setting.
constexpr std::size_t kSearchedBytes = 4096;

bool accepts_assignments(const Backend& backend, const catalog::Verdict& verdict,
                         Arguments arguments) {
  if (std::ranges::count(verdict.reached_settings, kTempBuffers) > 0) return false;
  for (const sql::Command& command : verdict.analysis.commands) {
    for (const sql::Assignment& assignment : command.assignments) {
      if (lower_case(arguments.resolve(assignment.name).text) != kTempBuffers) continue;
      const auto value = arguments.resolve(assignment.value);
      if (value.kind != sql::Operand::Kind::kDefault && !backend.accepts_temp_buffers(value.text))
        return false;
    }
  }
  return true;
}

// For a pipeline, or a request in session mode: only texts that have the name are classified.
bool accepts_texts(const Backend& backend, std::string_view input, sql::Dialect dialect,
                   Context& context) {
  input = input.substr(0, kSearchedBytes);
  if (lower_case(input).find(kTempBuffers) == std::string::npos) return true;
  for (auto frame = wire::peek_frame(input); frame.whole(); frame = wire::peek_frame(input)) {
    input.remove_prefix(frame.size);
    std::optional<std::string_view> text;
    if (frame.type == wire::front::kQuery) text = read_query(frame.body());
    if (frame.type == wire::front::kParse) text = read_parse(frame.body()).value_or(Parse{}).text;
    Classified memo;
    if (text && !accepts_assignments(backend, context.classify(memo, *text, dialect), {}))
      return false;
  }
  return true;
}

}  // namespace

bool can_take_settings(const Backend& backend, const Settings& settings, std::uint64_t client_id) {
  const BackendState& state = backend.state;
  const bool scrubbed =
      state.base_lost || (backend.reuse.needs_scrub() && state.last_visit.client != client_id);
  if (client_id != 0 && scrubbed && backend.defaults->has_privileged_base()) return false;
  const auto wanted = state.fixed_temp_buffers ? settings.value(kTempBuffers) : std::nullopt;
  return !wanted || backend.accepts_temp_buffers(*wanted);
}

bool can_serve(const Backend& backend, const ClientSession& client, std::string_view input,
               const catalog::Verdict* verdict, Arguments arguments, Context& context) {
  if (!can_take_settings(backend, *client.settings, client.id)) return false;
  if (!backend.state.fixed_temp_buffers) return true;
  if (client.extras) {
    for (const Setting& local : client.extras->deferred.locals()) {
      if (local.name == kTempBuffers && !backend.accepts_temp_buffers(local.value.value_or("")))
        return false;
    }
  }
  if (verdict == nullptr) return accepts_texts(backend, input, client.report->dialect(), context);
  constexpr sql::Effects kAssigns = sql::effect::kSettings | sql::effect::kLocalSettings;
  return (verdict->effects & kAssigns) == 0 || accepts_assignments(backend, *verdict, arguments);
}

}  // namespace pgbraid::session
