#pragma once

#include "pgbraid/engine/account.h"

namespace pgbraid::engine {

// A client, and the pool that its request has been sent to.
struct RoutedClient {
  const Account& account;
  const session::ClientSession& client;
  LocalPool& pool;
  const pool::TenantRef& queued_as;
  bool replica = false;
  Time asked_at = {};  // When the request began.
};

}  // namespace pgbraid::engine
