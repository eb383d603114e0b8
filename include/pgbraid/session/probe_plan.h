#pragma once

#include "pgbraid/session/visit.h"

namespace pgbraid::session {

// What one round of the probe asks, besides the settings that the client has or has named.
struct ProbePlan {
  ServerSupport support;  // What it may use.
  // Something ran whose effects no text shows. The round then asks whether the session has any
  // cursor, channel or temporary schema.
  bool doubtful = false;
  bool guesses = false;   // Read the settings that unknown code may have named.
  bool thorough = false;  // Read pg_settings.
  bool survey = false;
  bool channels = false;
  Pins pins = 0;  // Those whose cause it looks for.

  [[nodiscard]] static ProbePlan first_round(const Visit& visit);
  // Adds every question that does not depend on the catalog.
  void ask_everything();
  // Whether one statement answers for all that a doubtful visit rarely leaves.
  [[nodiscard]] bool summary() const {
    return doubtful && support.has(Feature::kTemp, Feature::kCursors, Feature::kChannels);
  }
  // Those of `pins` that the server lets it look for.
  [[nodiscard]] Pins answerable_pins() const;
};

// The pins that the visit's texts call for, if the server cannot be asked.
[[nodiscard]] Pins apparent_pins(const SessionEffects& effects);

}  // namespace pgbraid::session
