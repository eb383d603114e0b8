#include "pgbraid/engine/gradual_close.h"

#include <cmath>
#include <numbers>

#include "pgbraid/engine/client.h"

namespace pgbraid::engine {
namespace {

constexpr double kBrieflyIdleFrom = 0.4;
constexpr double kBusyFrom = 0.7;
constexpr double kPinnedFrom = 0.9;
// Some pools reset a connection that is handed back, and an error then reaches the application.
constexpr Duration kIdleUntilHandedBack = std::chrono::milliseconds(10);
// HikariCP tests a connection that has been idle for half a second, and pgx 5 after one second.
constexpr Duration kIdleUntilTested = std::chrono::milliseconds(1100);

// A fraction from 0 to 1. Multiples of the golden ratio spread any run of ids evenly.
double turn_of(const Client& client) {
  return std::fmod(static_cast<double>(client.id()) * std::numbers::phi, 1.0);
}

// The progress at which the client is to be closed, if it stays as it is.
double due_at(Client& client, Time now) {
  if (client.session().pins != 0) return kPinnedFrom;
  const double turn = turn_of(client);
  const Duration idle = client.at_rest() ? now - client.clock().request_start() : Duration::zero();
  if (idle >= kIdleUntilTested) return turn * kBrieflyIdleFrom;
  if (idle >= kIdleUntilHandedBack) return std::lerp(kBrieflyIdleFrom, kBusyFrom, turn);
  return std::lerp(kBusyFrom, kPinnedFrom, turn);
}

}  // namespace

void close_clients_in_turn(Worker& worker, double progress) {
  worker.for_each_client([progress, now = worker.now()](Client& client) {
    if (progress >= due_at(client, now)) client.leave_between_transactions();
  });
}

}  // namespace pgbraid::engine
