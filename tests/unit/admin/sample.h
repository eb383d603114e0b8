#pragma once

#include <string>
#include <string_view>

#include "pgbraid/stats/snapshot.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::admin {

using namespace std::chrono_literals;

// A pooler with a row in every list, and three clients waiting for a full pool of two.
inline stats::Snapshot sample_snapshot() {
  stats::Snapshot snapshot;
  snapshot.workers = 2;
  snapshot.databases = {
      {.name = "shop", .host = "db1", .port = 5432, .dbname = "shop", .pool_size = 2}};
  snapshot.databases[0].counters.record_assignment(1500us);
  snapshot.databases[0].counters.record_query(2ms);
  snapshot.databases[0].counters.record_transaction(3ms);
  snapshot.databases[0].averages.wait_time = 1500;
  snapshot.pools = {{.database = "shop",
                     .user = "app",
                     .pool_mode = "transaction",
                     .size = 2,
                     .cl_active = 2,
                     .cl_waiting = 3,
                     .sv_active = 2,
                     .max_wait = 2500ms}};
  snapshot.users = {{.name = "app", .pool_size = 7}};
  snapshot.peers = {{.id = 2, .host = "peer"}};
  snapshot.hosts = {{.database = "shop", .host = "db1", .port = 5432, .role = "primary"}};
  snapshot.shards = {{"all", "shop"}};
  snapshot.dns_hosts = {{"db1", 9s, "10.0.0.1:0"}};
  snapshot.clients = {{.id = 10,
                       .link = 11,
                       .user = "app",
                       .database = "shop",
                       .state = "active",
                       .fd = 5,
                       .input_bytes = 3}};
  snapshot.client_groups = {{"shop", "app", "", "active"}};
  snapshot.servers = {{.id = 11, .link = 10, .user = "app", .database = "shop", .fd = 6},
                      {.id = 12, .user = "app", .database = "shop", .fd = 7}};
  snapshot.tenants = {{.database = "all", .name = "acme", .shard = "shop", .backend_time = 4ms}};
  snapshot.queries = {{.calls = 1, .id = 7, .database = "shop", .text = "SELECT ?"}};
  return snapshot;
}

// The type of each whole message in `bytes`, such as "TDCZ".
inline std::string message_types(std::string_view bytes) {
  std::string types;
  for (auto frame = wire::peek_frame(bytes); frame.whole(); frame = wire::peek_frame(bytes)) {
    types += frame.type;
    bytes.remove_prefix(frame.size);
  }
  return types;
}

inline bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace pgbraid::admin
