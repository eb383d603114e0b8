#pragma once

#include "pgbraid/proxy/account.h"

namespace pgbraid::proxy {

// A client, and the pool that its request has been sent to.
struct RoutedClient {
  const Account& account;
  const session::ClientSession& client;
  LocalPool& pool;
  const pool::TenantRef& queued_as;
  bool replica = false;
};

}  // namespace pgbraid::proxy
