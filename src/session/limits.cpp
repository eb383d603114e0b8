#include "pgbraid/session/limits.h"

#include <set>

namespace pgbraid::session {
namespace {

// This is more than any PostgreSQL has.
constexpr std::size_t kMostBuiltinSettings = 1000;

bool would_pass(std::size_t held, std::size_t more, std::size_t limit) {
  return more > 0 && limit > 0 && held + more > limit;
}

bool has_too_many_channels(const Visit& visit, const catalog::Verdict& verdict) {
  using sql::Verb;
  const std::size_t limit = visit.context.options.max_channels;
  const std::size_t held = visit.client.extras ? visit.client.extras->channels.size() : 0;
  return would_pass(held + visit.effects.listened.size(), count_verbs(verdict, {Verb::kListen}),
                    limit) ||
         would_pass(visit.effects.unlistened.size(),
                    count_verbs(verdict, {Verb::kUnlisten, Verb::kUnlistenAll}), limit);
}

// Only custom names count, as there are only so many others, unless a text makes them up.
bool has_too_many_settings(const Visit& visit, const catalog::Verdict& verdict) {
  const std::size_t limit = visit.context.options.max_settings;
  const SessionEffects& effects = visit.effects;
  std::set<std::string_view> fresh;
  std::set<std::string_view> others;
  bool bound = false;
  for (const sql::Command& command : verdict.analysis.commands) {
    for (const sql::Assignment& assignment : command.assignments) {
      const std::string& name = assignment.name.text;
      bound |= assignment.name.kind == sql::Operand::Kind::kParameter;
      if (!is_custom(name) && others.size() <= kMostBuiltinSettings) others.insert(name);
      if (is_custom(name) && fresh.size() <= limit &&
          visit.client.settings->find(name) == nullptr && effects.find(name) == nullptr) {
        fresh.insert(name);
      }
    }
  }
  const std::size_t held =
      visit.client.settings->all().size() + effects.settings.size() + effects.touched.size();
  return would_pass(held, fresh.size() + (bound ? 1 : 0), limit) ||
         (limit > 0 && (others.size() > kMostBuiltinSettings ||
                        effects.settings.size() > limit + kMostBuiltinSettings));
}

}  // namespace

std::optional<wire::Error> exceeded_limit(const Visit& visit, const catalog::Verdict& verdict) {
  const Options& options = visit.context.options;
  std::size_t bytes = 0;
  for (const sql::Command& command : verdict.analysis.commands) bytes += command.body.size();
  const std::size_t prepares = count_verbs(verdict, {sql::Verb::kPrepare});
  if (auto error = lacks_room(visit.client, prepares, bytes, options)) return error;
  if (has_too_many_channels(visit, verdict))
    return past_limit("channels", "max_client_channels", options.max_channels);
  if (has_too_many_settings(visit, verdict))
    return past_limit("settings", "max_client_settings", options.max_settings);
  return std::nullopt;
}

}  // namespace pgbraid::session
