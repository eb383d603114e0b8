#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/clock.h"

// An incident is a client that the pooler itself has refused or timed out.
namespace pgbraid::stats {

struct IncidentCause {
  enum class Kind : std::uint8_t {
    kLoginRefused,
    kRequestRefused,
    kTimeout,
    kIdleTimeout,  // The client had no transaction, so nothing was lost.
  };

  Kind kind;
  std::string_view name;       // For a metric's label; the setting's name, if one is the cause.
  std::string_view beginning;  // These two are of the error that the client gets.
  std::string_view ending = {};
};

// The cause of the error with which a logged-in client or its request is ended; null if that is
// no incident.
[[nodiscard]] const IncidentCause* cause_of_error(std::string_view message);
[[nodiscard]] const IncidentCause& cause_of_login_refusal(std::string_view message);

struct IncidentClient {
  std::string database;
  std::string user;
  std::string address;
  std::string application = {};
  std::string tenant = {};
};

struct IncidentRow {
  const IncidentCause* cause = nullptr;
  std::uint64_t total = 0;
  std::uint64_t recent = 0;  // Within Incidents::kRecent.
  IncidentClient latest = {};
};

// Counts incidents by cause, in fixed space. Safe on any thread.
class Incidents {
 public:
  static constexpr std::chrono::seconds kRecent{30};

  Incidents();

  void note(const IncidentCause& cause, IncidentClient client, Time now);
  // There is one for every cause, even if it has never occurred.
  [[nodiscard]] std::vector<IncidentRow> rows(Time now) const;

 private:
  struct Second {
    std::int64_t number = 0;
    std::uint64_t count = 0;
  };
  struct Record {
    IncidentRow row;
    std::array<Second, kRecent.count()> seconds = {};
  };

  mutable std::mutex mutex_;
  std::vector<Record> records_;  // Guarded by mutex_.
};

// Those of the whole process. Like the log, they come from every layer.
[[nodiscard]] Incidents& incidents();

}  // namespace pgbraid::stats
