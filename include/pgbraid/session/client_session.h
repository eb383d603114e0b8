#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "pgbraid/base/name_table.h"
#include "pgbraid/session/deferred.h"
#include "pgbraid/session/grant.h"
#include "pgbraid/session/report.h"
#include "pgbraid/session/sequences.h"
#include "pgbraid/session/server_support.h"
#include "pgbraid/session/settings.h"
#include "pgbraid/session/statement.h"
#include "pgbraid/wire/protocol.h"

namespace pgbraid::session {

enum class Mode : std::uint8_t { kSession, kTransaction, kStatement };

// Why a client cannot leave its backend.
using Pins = std::uint16_t;
namespace pin {
inline constexpr Pins kLocks = 1U << 0;
inline constexpr Pins kTemp = 1U << 1;
inline constexpr Pins kCursors = 1U << 2;
inline constexpr Pins kSetting = 1U << 3;   // A value that the login role could not set again.
inline constexpr Pins kPrepared = 1U << 4;  // A statement prepared inside a function.
inline constexpr Pins kUnread = 1U << 5;    // The probe failed, so the state is not known.
inline constexpr Pins kForever = 1U << 6;   // setseed or LOAD, which nothing undoes.
inline constexpr Pins kHugeSetting = 1U << 7;
inline constexpr Pins kUnnamedSetting = 1U << 8;  // Its name was computed, and has not been found.
}  // namespace pin
// Such as "advisory lock, temp object".
[[nodiscard]] std::string describe_pins(Pins pins);
// Whether the client may be disconnected to free its backend for others.
[[nodiscard]] inline bool evictable(Pins pins) {
  return (pins & ~(pin::kTemp | pin::kCursors | pin::kUnnamedSetting)) == 0;
}
// Whether a scrub removes the causes of these pins.
[[nodiscard]] bool scrub_removes(Pins pins, ServerSupport support);
// The pins whose cause this server_reset_query is seen to remove.
[[nodiscard]] Pins pins_removed_by(std::string_view reset_query);

// One stay of one client on one backend.
struct VisitId {
  std::uint64_t client = 0;
  std::uint64_t number = 0;

  bool operator==(const VisitId&) const = default;
};

// What few clients have, kept apart so that an idle client stays small.
struct SessionExtras {
  NameTable<StatementRef> statements;  // By significant() name.
  std::size_t statement_bytes = 0;     // Of their texts.
  std::set<std::string, std::less<>> channels;
  Deferred deferred;
  SavedSequences sequences;
  std::uint8_t sequence_saves = 0;
};

// What a client expects of whichever backend serves it next.
struct ClientSession {
  std::uint64_t id = 0;
  std::uint64_t visits = 0;
  std::uint64_t sequence_visit = 0;  // The last visit that may have advanced a sequence.
  std::uint64_t unnamed_serial = 0;
  SettingsRef baseline = Settings::none();  // From the startup packet: what RESET returns to.
  SettingsRef settings = Settings::none();
  ReportRef report;
  StatementRef unnamed;
  std::unique_ptr<SessionExtras> extras;
  const Grant* grant = nullptr;  // Of the token in force; engine::ClientTokens owns it.
  // As last told. With no backend, anything but kIdle means a deferred transaction.
  wire::Status status = wire::Status::kIdle;
  Pins pins = 0;
  // Whether its latest request went to a shard whose ids for users' types are not those it knows.
  bool translates_types = false;
  Mode mode = Mode::kTransaction;  // Fixed at login.

  [[nodiscard]] SessionExtras& ensure_extras() {
    if (!extras) extras = std::make_unique<SessionExtras>();
    return *extras;
  }
  // These three are for a client with no backend. The first is null outside a transaction.
  [[nodiscard]] const Deferred* deferred() const {
    return status != wire::Status::kIdle && extras ? &extras->deferred : nullptr;
  }
  // Null unless it has a deferred transaction that has read.
  [[nodiscard]] const Deferred::FirstRead* first_read() const {
    const Deferred* transaction = deferred();
    return transaction != nullptr && transaction->first_read ? &*transaction->first_read : nullptr;
  }
  [[nodiscard]] const SettingsRef& settings_in_force() const {
    const Deferred* transaction = deferred();
    return transaction == nullptr || transaction->locals().empty()
               ? settings
               : transaction->settings_over(*settings);
  }
  // The statement of that name, or the unnamed one; null if there is none.
  [[nodiscard]] const StatementRef& statement(std::string_view name) const;
  [[nodiscard]] std::size_t statement_count() const {
    return extras ? extras->statements.size() : 0;
  }
  [[nodiscard]] std::size_t statement_bytes() const { return extras ? extras->statement_bytes : 0; }
  [[nodiscard]] bool has_several_tenants() const {
    return grant != nullptr && grant->tenants.size() > 1;
  }
  [[nodiscard]] bool listens() const { return extras && !extras->channels.empty(); }
  // Makes `statement` the one called `name`, or with null removes it.
  void put(std::string_view name, StatementRef statement);
  void drop_statements();
};

}  // namespace pgbraid::session
