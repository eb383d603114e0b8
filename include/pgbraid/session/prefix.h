#pragma once

#include <string>
#include <vector>

#include "pgbraid/session/backend.h"
#include "pgbraid/session/context.h"

namespace pgbraid::session {

// What a backend must be brought to before a visit.
struct PrefixTarget {
  const SettingsRef& settings;
  VisitId visit = {};                     // None for the pooler's own use.
  const ClientSession* client = nullptr;  // Whose statements may stay under their own names.
  bool discard_sequences = false;
  bool show_channels = false;  // Listen here too, so that pg_listening_channels() is true.
  // Set if the tripwire must be checked for the change of client, unless there is a scrub.
  std::optional<Tripwire::Reaction> check = {};
};

// Writes the prefix that takes a backend at rest from its state to what the visitor expects: a
// transaction block with no Sync, so that if any of it fails, what follows is skipped or meets an
// aborted block. Returns whether there was anything to write. Its last entry has
// Purpose::kEndPrefix.
bool write_prefix(Backend& backend, const PrefixTarget& target, Context& context);

// Changes settings from `from` to `to` until the open transaction ends. Settings that a read
// cannot tell from one another are left alone.
void write_local_changes(Backend& backend, const Settings& from, const Settings& to);

// Begins the real transaction that a deferred one stands for, with no Sync unless it has `failed`.
// `selects_next` says that the statement behind it takes a snapshot.
void write_deferred(Backend& backend, const Deferred& transaction, bool failed, bool selects_next);

// kPlain is for servers that may lack escape strings or quoted names. It changes only how plain
// names and values are written.
enum class Quoting : std::uint8_t { kStrict, kPlain };

// A SET statement that gives the setting exactly this value.
[[nodiscard]] std::string set_statement(std::string_view name, std::string_view value, bool local,
                                        Quoting quoting = Quoting::kStrict);

// The SET statements that must follow `command` so that what it resets returns to the client's
// startup value, or to connect_query's.
[[nodiscard]] std::vector<std::string> restorations(const sql::Command& command,
                                                    const Settings& baseline, const Settings& base);

}  // namespace pgbraid::session
