#pragma once

#include <memory>
#include <string>

#include "pgbraid/engine/account.h"
#include "pgbraid/engine/cancel_keys.h"
#include "pgbraid/engine/connection.h"
#include "pgbraid/engine/registry.h"
#include "pgbraid/io/stream.h"
#include "pgbraid/stats/snapshot.h"

namespace pgbraid::engine {

// A connection that has been let in, as it passes from one state machine to the next.
struct AuthenticatedClient {
  std::uint64_t id = 0;
  std::unique_ptr<io::Stream> stream;
  ClientSlot slot;
  Membership account;
  CancelKeys::Key key;
  Time connected;
  ClientCounts::Entry counted{account->client_counts};
  mutable std::unique_ptr<const SocketAddresses> addresses = {};  // Once it has been described.

  [[nodiscard]] std::string name() const;
  // Closes the stream, after sending `error` if there is one, and leaves the worker.
  // The log names `tenant`, if there is one, beside the error.
  void end(std::string_view why, const wire::Error* error, const std::string& tenant = {});
  // Counts the error that it is being sent, if that is a refusal or a timeout. Gives the cause
  // then.
  const stats::IncidentCause* note_incident(const wire::Error& error,
                                            const std::string& tenant) const;
  void describe(stats::ConnectionRow& row) const;
};

}  // namespace pgbraid::engine
