#include "client_transfer.h"

#include "pgbraid/engine/server.h"
#include "pgbraid/engine/tenancy/shard_placement.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/login/dial.h"
#include "pgbraid/login/socket_network.h"

namespace pgbraid::upgrade {
namespace {

ServerRecord export_server(engine::Server& server, StreamExporter::Pair pair,
                           StreamExporter& streams) {
  session::Backend& backend = server.backend();
  ServerRecord record;
  record.state = backend.state;
  record.report = std::make_shared<const session::Report>(backend.report);
  record.defaults = backend.defaults;
  record.database = backend.database;
  record.last_copy = backend.copies.fresh_id();
  engine::ServerSession session = server.leave();
  record.stream = streams.pack(std::move(session.stream), std::move(pair), true);
  record.pid = session.pid;
  record.cancel_key = std::move(session.cancel_key);
  record.protocol_version = session.protocol_version;
  record.host = std::move(session.host);
  record.address = std::move(session.address);
  return record;
}

engine::Server& import_server(engine::LocalPool& pool, ServerRecord& record, pool::Slot slot) {
  auto& network = static_cast<login::SocketNetwork&>(pool.worker.network());
  const bool tls = !record.stream.tls.empty();
  const login::ServerRoute route{
      record.address, record.host,
      tls ? network.setup.server_tls->of(pool.shared->database->name).context : nullptr, tls,
      login::with_server_defaults(login::socket_options(pool.worker.settings()))};
  auto stream = unpack(network.loop, std::move(record.stream));
  const Duration silence = route.socket_options.silence_limit;
  if (!tls && !record.address.is_unix() && silence > Duration::zero())
    stream->limit_silence(silence);
  engine::Server& server = pool.adopt(std::move(slot), {std::move(stream),
                                                        {},
                                                        record.pid,
                                                        record.cancel_key,
                                                        record.protocol_version,
                                                        record.host,
                                                        record.address,
                                                        route});
  session::Backend& backend = server.backend();
  backend.state = std::move(record.state);
  backend.report = *record.report;
  backend.defaults = record.defaults;
  backend.database = record.database;
  backend.copies.continue_after(record.last_copy);
  // So nothing that the record leaves out can reach another client.
  backend.reuse.require_close("it was opened before an upgrade");
  return server;
}

// Serials and snapshot versions order events within one process, so the statements count as having
// been prepared just now. They keep their order, among themselves and with a transaction's token.
void renew_statements(ClientRecord& record, session::Context& context) {
  const auto renew = [&context](session::Statement& statement) {
    statement.described_in = 0;
    statement.parse_key = {};
    context.classify(statement);
  };
  if (record.session.unnamed) renew(*record.session.unnamed);
  if (!record.session.extras) return;
  std::vector<std::uint64_t*> serials;
  for (const auto& [name, statement] : record.session.extras->statements) {
    renew(*statement);
    serials.push_back(&statement->serial);
  }
  if (record.tokens && record.tokens->request)
    serials.push_back(&record.tokens->request->statement_serial);
  std::ranges::sort(serials, {}, [](const std::uint64_t* serial) { return *serial; });
  std::map<std::uint64_t, std::uint64_t> renewed;
  for (std::uint64_t* serial : serials) {
    const std::uint64_t before = std::exchange(*serial, session::next_serial());
    renewed[before] = *serial;
  }
  if (!record.server) return;
  // Zero, for any other, says that the backend's statement is not sure to be the client's.
  for (auto& [name, serial] : record.server->state.named_statements) serial = renewed[serial];
}

void hold_as_before(engine::LocalPool& pool, const pool::TenantRef& tenant) {
  if (pool.shared->pool->paused()) pool.shared->pool->hold_pinned(true);
  if (tenant && tenant->paused()) tenant->hold_pinned(true);
}

engine::SharedDatabase& keeper_of_credentials(const engine::Account& account) {
  return *account.targets().front().database().shared;
}

}  // namespace

PoolKey key_of(const engine::SharedPool& pool) {
  return {pool.database->name, pool.user, pool.host};
}

engine::Registry::PoolRef find_pool(engine::Registry& registry, const PoolKey& key) {
  const auto database = registry.database(key.database);
  return database ? registry.pool(*database, key.user, key.host) : nullptr;
}

std::shared_ptr<engine::LocalPool> find_pool(engine::Worker& worker, const PoolKey& key) {
  const auto target = engine::Target::named(worker, key.database, key.user);
  if (!target) return nullptr;
  for (const auto& pool : target->pools()) {
    if (pool->shared->host == key.host) return pool;
  }
  return target->pools().front();
}

pool::Slot slot_for(engine::Registry& registry, const ClientRecord& record) {
  const auto shared = record.server ? find_pool(registry, record.pool) : nullptr;
  return shared ? shared->pool->force_slot(false) : pool::Slot();
}

Result<ExportPlan> plan_export(engine::Client& client) {
  auto own = StreamExporter::prepare(client.stream());
  if (!own) return fail(own.error());
  if (client.server() == nullptr) return ExportPlan{std::move(*own), {}};
  auto servers = StreamExporter::prepare(client.server()->stream());
  if (!servers) return fail(servers.error());
  return ExportPlan{std::move(*own), std::move(*servers)};
}

ClientRecord export_client(engine::Client& client, ExportPlan plan, StreamExporter& streams) {
  const engine::Account& account = client.account();
  const pool::TenantRef& tenant = client.checkout().queued_as();
  ClientRecord record;
  record.database = account.database->shared->name;
  record.user = account.user;
  record.credentials = keeper_of_credentials(account).learnt_credentials(account.user);
  record.cancel_key = client.admitted().key.bits();
  record.long_key = client.admitted().key.is_long();
  record.connected = client.admitted().connected;
  record.clock = client.clock();
  record.dropping = client.local_reply().what_is_dropped();
  record.pool = key_of(*client.pool().shared);
  record.defaults = client.pool().defaults;
  record.on_replica = client.checkout().routed().replica;
  if (tenant) record.queue = tenant->name();
  if (!account.plain()) {
    record.tenant_setting = client.checkout().guard().tracker().value();
    record.tenant_confirmed = client.checkout().guard().tracker().confirmed();
    record.type_ids_of = client.checkout().type_ids().source_name();
  }
  if (client.tokens() != nullptr) record.tokens = client.tokens()->state();
  record.held_by_pause = client.pool().shared->pool->holds_pinned(tenant.get());

  if (engine::Server* server = client.server())
    record.server = export_server(*server, std::move(plan.server), streams);
  record.stream = streams.pack(client.leave(), std::move(plan.client));
  record.session = std::move(client.session());
  record.session.grant = nullptr;
  return record;
}

engine::Client* import_client(engine::Worker& worker, ClientRecord& record, pool::Slot slot) {
  engine::Shared& shared = worker.shared();
  auto stream = unpack(static_cast<net::Loop&>(worker.loop()), std::move(record.stream));
  auto place = shared.registry.readmit(record.database, record.user);
  const std::shared_ptr<engine::LocalPool> pool = find_pool(worker, record.pool);
  if (!place || !pool || (record.server && !slot)) {
    wire::write_error(stream->out(), wire::Severity::kFatal,
                      engine::pooler_error("database removed"));
    worker.loop().close_after_flush(std::move(stream));
    return nullptr;
  }
  const std::shared_ptr<engine::Account> account = worker.account(place->database(), record.user);
  // What a login here has yielded is newer.
  const auto known = keeper_of_credentials(*account).learnt_credentials(record.user);
  for (const auth::Credentials& each : record.credentials) {
    if (std::ranges::count(known, each.of_second_secret, &auth::Credentials::of_second_secret) == 0)
      account->learn(each);
  }
  if (pool->defaults->values().all().empty()) pool->defaults = record.defaults;
  pool->refresh(worker.now());
  renew_statements(record, pool->context);

  const std::uint64_t id = record.session.id;
  const session::SettingsRef settings = record.session.settings;
  auto owned = std::make_unique<engine::Client>(
      engine::AuthenticatedClient{
          id, std::move(stream), std::move(*place), engine::Membership(account, true),
          engine::CancelKeys::Key::reissue(
              shared.cancel_keys, {id, worker.index(), record.long_key}, record.cancel_key),
          record.connected},
      pool, std::move(record.session));
  engine::Client& client = *owned;
  worker.add_connection(id, std::move(owned));
  if (record.tokens) {
    client.adopt_token(record.tokens->login);
    client.tokens()->resume(std::move(*record.tokens));
  }
  client.session().settings = settings;  // Login triggers have had their turn long ago.
  client.clock() = record.clock;
  client.local_reply().set_dropping(record.dropping);

  const pool::TenantRef tenant = record.queue ? engine::queue_of(*account, *record.queue) : nullptr;
  client.checkout().resume(tenant, record.on_replica);
  if (!account->plain() && client.session().mode == session::Mode::kSession && record.server)
    client.checkout().guard().tracker().resume(record.tenant_setting, record.tenant_confirmed);
  if (!record.type_ids_of.empty()) {
    engine::ClientTypeIds& type_ids = client.checkout().type_ids();
    type_ids.resume(record.type_ids_of);
    client.session().translates_types = type_ids.differ_in(*account, *pool);
  }
  if (record.held_by_pause) hold_as_before(*pool, tenant);
  if (record.server) client.resume_on(import_server(*pool, *record.server, std::move(slot)));
  client.on_state_change();
  return &client;
}

}  // namespace pgbraid::upgrade
