#pragma once

#include <memory>
#include <string>

#include "pgbraid/net/stream.h"
#include "pgbraid/proxy/account.h"
#include "pgbraid/proxy/cancel_keys.h"
#include "pgbraid/proxy/connection.h"
#include "pgbraid/proxy/registry.h"
#include "pgbraid/stats/snapshot.h"

namespace pgbraid::proxy {

// A connection that has been let in, as it passes from one state machine to the next.
struct AuthenticatedClient {
  std::uint64_t id = 0;
  std::unique_ptr<net::Stream> stream;
  ClientSlot seat;
  Membership account;
  CancelKeys::Key key;
  Time connected;
  ClientCounts::Entry head{account->client_counts};
  mutable std::unique_ptr<const Ends> ends = {};  // Once it has been described.

  [[nodiscard]] std::string name() const;
  // Closes the stream, after sending `error` if there is one, and leaves the worker.
  void end(std::string_view why, const wire::Error* error);
  void describe(stats::ConnectionRow& row) const;
};

}  // namespace pgbraid::proxy
