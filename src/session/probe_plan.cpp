#include "pgbraid/session/probe_plan.h"

#include <algorithm>

namespace pgbraid::session {
namespace {

namespace effect = sql::effect;

constexpr Pins kObjectPins = pin::kLocks | pin::kTemp | pin::kCursors;

// Whether the visit may have let go of something that the client held.
bool may_release(const SessionEffects& effects) {
  return effects.doubtful() || effects.reset_all ||
         effects.has(effect::kReleases | effect::kTemp | effect::kLocks | effect::kCursors);
}

// Only pg_settings can say what kind of setting a new name is.
bool has_unfamiliar_name(const Visit& visit) {
  return std::ranges::any_of(visit.effects.settings, [&visit](const SessionEffects::Watch& watch) {
    return visit.backend.defaults->access(watch.name) == Access::kUnlisted &&
           !visit.context.customs.contains(watch.name);
  });
}

}  // namespace

ProbePlan ProbePlan::first_round(const Visit& visit) {
  const SessionEffects& effects = visit.effects;
  CodeSurvey& known = visit.context.survey;
  ProbePlan plan{.support = visit.backend.defaults->support(), .doubtful = effects.doubtful()};
  plan.guesses = plan.doubtful || effects.has(effect::kAnySetting);
  plan.survey = effects.clues.survey.has_value();
  plan.thorough = plan.support.has(Feature::kSettingsView) &&
                  (effects.has(effect::kAnySetting) || has_unfamiliar_name(visit));
  plan.channels = effects.has(effect::kListen) || !effects.unlistened.empty();

  if (may_release(effects)) plan.pins = visit.client.pins & kObjectPins;
  plan.pins |= visit.client.pins & pin::kPrepared;
  if (effects.has(effect::kLocks)) plan.pins |= pin::kLocks;
  if (effects.has(effect::kTemp)) plan.pins |= pin::kTemp;
  if (effects.has(effect::kCursors)) plan.pins |= pin::kCursors;
  if (effects.ran_code && effects.has(effect::kPrepared)) plan.pins |= pin::kPrepared;

  if (plan.doubtful) {
    if (effects.clues.mentions_locks || known.suspects_locks()) plan.pins |= pin::kLocks;
    if (visit.backend.state.has_temp_schema) plan.pins |= pin::kTemp;
    if (!plan.summary()) {
      plan.pins |= pin::kTemp | pin::kCursors;
      plan.channels = true;
    }
  }
  if ((visit.client.pins & pin::kUnread) != 0 || plan.survey ||
      (plan.doubtful && known.claim_thorough_probe(visit.context.now))) {
    plan.ask_everything();
  }
  return plan;
}

void ProbePlan::ask_everything() {
  thorough = channels = true;
  pins |= kObjectPins | pin::kPrepared;
}

Pins ProbePlan::answerable_pins() const {
  Pins answerable = 0;
  if (support.has(Feature::kLocks)) answerable |= pin::kLocks;
  if (support.has(Feature::kTemp)) answerable |= pin::kTemp;
  if (support.has(Feature::kCursors)) answerable |= pin::kCursors;
  if (support.has(Feature::kPrepared)) answerable |= pin::kPrepared;
  return pins & answerable;
}

Pins apparent_pins(const SessionEffects& effects) {
  Pins pins = 0;
  if (effects.has(effect::kLocks)) pins |= pin::kLocks;
  if (effects.has(effect::kSaysTemp)) pins |= pin::kTemp;
  if (effects.has(effect::kCursors)) pins |= pin::kCursors;
  return pins;
}

}  // namespace pgbraid::session
