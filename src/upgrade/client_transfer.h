#pragma once

#include "pgbraid/engine/client.h"
#include "pgbraid/upgrade/format.h"
#include "streams.h"

// A client into a record, and back. Each runs on the client's worker.
namespace pgbraid::upgrade {

[[nodiscard]] PoolKey key_of(const engine::SharedPool& pool);
// Null if there is no such database. Safe on any thread.
[[nodiscard]] engine::Registry::PoolRef find_pool(engine::Registry& registry, const PoolKey& key);
// The same, and if the database has other hosts now, the pool of its first.
[[nodiscard]] std::shared_ptr<engine::LocalPool> find_pool(engine::Worker& worker,
                                                           const PoolKey& key);

// Slots that count the records' servers, in the order of the records. Safe on any thread.
using ServerSlots = std::vector<pool::Slot>;
[[nodiscard]] pool::Slot slot_for(engine::Registry& registry, const ClientRecord& record);

// What can fail in taking a client out, done while nothing has changed.
struct ExportPlan {
  StreamExporter::Pair client;
  StreamExporter::Pair server;
};
[[nodiscard]] Result<ExportPlan> plan_export(engine::Client& client);
// Takes the client and its server out of the worker, without a word to either. It must hold that
// Client::can_leave(). The record has no feeds.
[[nodiscard]] ClientRecord export_client(engine::Client& client, ExportPlan plan,
                                         StreamExporter& streams);

// Makes the client, but for its feeds. If its database is gone it is disconnected, as by a reload,
// and the result is null.
engine::Client* import_client(engine::Worker& worker, ClientRecord& record, pool::Slot slot);

}  // namespace pgbraid::upgrade
