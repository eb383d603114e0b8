#include "pgbraid/upgrade/format.h"

#include <fmt/core.h>

#include <cereal/archives/binary.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/memory.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

namespace pgbraid::upgrade {
namespace {

// Sockets travel beside the bytes, in the order in which the archives meet them.
struct Encoder : cereal::BinaryOutputArchive {
  using BinaryOutputArchive::BinaryOutputArchive;
  std::vector<net::Socket> sockets;
};
struct Decoder : cereal::BinaryInputArchive {
  using BinaryInputArchive::BinaryInputArchive;
  std::vector<net::Socket> sockets;
  std::size_t next_socket = 0;
};

}  // namespace
}  // namespace pgbraid::upgrade

// Lists every field of a struct. A structured binding must name them all, so a field that is added
// stops the build here until it is listed, and cannot be lost in an upgrade unnoticed. Remember to
// raise kFormatVersion.
#define PGBRAID_FIELDS(Type, ...)                  \
  template <typename Archive>                      \
  void serialize(Archive& archive, Type& object) { \
    auto& [__VA_ARGS__] = object;                  \
    archive(__VA_ARGS__);                          \
  }

namespace cereal {

using namespace pgbraid;
using namespace pgbraid::upgrade;

void save(BinaryOutputArchive& archive, const net::Socket& socket) {
  auto duplicate = socket.duplicate();
  if (!duplicate) throw Exception(duplicate.error());
  static_cast<Encoder&>(archive).sockets.push_back(std::move(*duplicate));
}
void load(BinaryInputArchive& archive, net::Socket& socket) {
  auto& decoder = static_cast<Decoder&>(archive);
  socket = std::move(decoder.sockets.at(decoder.next_socket++));
}

void save(BinaryOutputArchive& archive, const io::Address& address) {
  sockaddr_storage native{};
  const socklen_t size = address.to_native(native);
  archive(address == io::Address() ? std::string()
                                   : std::string(reinterpret_cast<const char*>(&native), size));
}
void load(BinaryInputArchive& archive, io::Address& address) {
  std::string bytes;
  archive(bytes);
  sockaddr_storage native{};
  const auto size = bytes.copy(reinterpret_cast<char*>(&native), sizeof native);
  if (size == 0) return;
  address = io::Address::from_native(reinterpret_cast<const sockaddr*>(&native),
                                     static_cast<socklen_t>(size));
}

void save(BinaryOutputArchive& archive, const session::Settings& settings) {
  archive(std::vector(settings.all().begin(), settings.all().end()));
}
template <>
struct LoadAndConstruct<session::Settings> {
  template <typename Archive>
  static void load_and_construct(Archive& archive, construct<session::Settings>& construct) {
    std::vector<session::Setting> all;
    archive(all);
    construct(std::move(all));
  }
};

void save(BinaryOutputArchive& archive, const session::Report& report) {
  archive(std::vector(report.all().begin(), report.all().end()), report.standby());
}
void load(BinaryInputArchive& archive, session::Report& report) {
  std::vector<session::Report::Item> items;
  bool standby = false;
  archive(items, standby);
  for (const auto& [name, value] : items) report.set(name, value);
  report.set_standby(standby);
}

// The successor judges each text by its own catalog snapshot, and counts each connection itself.
template <typename Archive>
void serialize(Archive& /*archive*/, session::Classified& /*classified*/) {}
template <typename Archive>
void serialize(Archive& archive, runtime::ConsoleLogin& login) {
  auto& [user, rights, application_name, id, cancel_key, slot, resumed] = login;
  archive(user, rights, application_name, id, cancel_key, resumed);
}

template <typename Archive, typename Empty>
  requires std::is_same_v<Empty, Complete> || std::is_same_v<Empty, Completed> ||
           std::is_same_v<Empty, TookOver>
void serialize(Archive& /*archive*/, Empty& /*message*/) {}

PGBRAID_FIELDS(Digest, low, high)
PGBRAID_FIELDS(auth::ScramVerifier, iterations, salt, stored_key, server_key)
PGBRAID_FIELDS(auth::ScramKeys, verifier, client_key)
PGBRAID_FIELDS(login::PasswordRequest, command, host, port, user)
PGBRAID_FIELDS(login::PasswordCache::Saved, request, text, obtained)
PGBRAID_FIELDS(auth::Credentials, password, md5, scram, of_second_secret)
PGBRAID_FIELDS(config::Endpoint, host, port)
PGBRAID_FIELDS(cluster::HostFindings, history, down)
PGBRAID_FIELDS(sql::Dialect, standard_strings, encoding)
PGBRAID_FIELDS(notify::Notification, pid, channel, payload)
PGBRAID_FIELDS(exec::LocalReply::Dropping, body_left, until_sync)
PGBRAID_FIELDS(runtime::ConsoleState, in_transaction, statements)

PGBRAID_FIELDS(session::Setting, name, value)
PGBRAID_FIELDS(session::VisitId, client, number)
PGBRAID_FIELDS(session::Horizon, database, xid)
PGBRAID_FIELDS(session::UnseenParse, declared_types, horizon, rejected)
PGBRAID_FIELDS(session::Statement, name, text, types, exact_types, described_on, serial, from_sql,
               shape, involves_type_ids, columns, portable_columns, identity, described_in,
               parse_key, unseen, classified, dialect, parsed_under, parsed_with)
PGBRAID_FIELDS(session::Deferred::Savepoint, name, locals)
PGBRAID_FIELDS(session::Deferred::FirstRead, server, at)
PGBRAID_FIELDS(session::SavedSequences, values, database, last_sequence)
PGBRAID_FIELDS(session::SessionExtras, statements, statement_bytes, channels, deferred, sequences,
               sequence_saves)
PGBRAID_FIELDS(session::BackendState, last_visit, settings, base_lost, batched, has_temp_schema,
               fixed_temp_buffers, plans, plan_discards, unnamed, named_statements, marks,
               marked_by, holds_cached_values, known_values)

PGBRAID_FIELDS(session::Grant, subject, role, tenants, claim, expires, seal)
PGBRAID_FIELDS(wire::Error, code, message, hint, routine)
PGBRAID_FIELDS(engine::RequestToken, grant, settings, report, statement_serial, ended, unsent)
PGBRAID_FIELDS(engine::ClientTokens::State, login, request, refusal, redactor)

// The grant is borrowed from the client's tokens, which set it again.
template <typename Archive>
void serialize(Archive& archive, session::ClientSession& session) {
  auto& [id, visits, sequence_visit, unnamed_serial, baseline, settings, report, unnamed, extras,
         grant, status, pins, translates_types, mode] = session;
  archive(id, visits, sequence_visit, unnamed_serial, baseline, settings, report, unnamed, extras,
          status, pins, mode);
}

PGBRAID_FIELDS(PoolKey, database, user, host)
PGBRAID_FIELDS(StreamRecord, socket, peer, local, tls, input, output)
PGBRAID_FIELDS(ServerRecord, stream, pid, cancel_key, protocol_version, host, address, state,
               report, defaults, database, last_copy)
PGBRAID_FIELDS(FeedRecord, pool, fence)
PGBRAID_FIELDS(ClientRecord, stream, database, user, credentials, cancel_key, long_key, connected,
               clock, session, dropping, tokens, pool, defaults, on_replica, queue, tenant_setting,
               tenant_confirmed, type_ids_of, held_by_pause, server, feeds)
PGBRAID_FIELDS(Preamble, hash_secret, program, source, fixed, assigned, socket_activated,
               descriptors, passwords)
PGBRAID_FIELDS(Holdings::Count, pooled, dedicated)
PGBRAID_FIELDS(Holdings, pools)
PGBRAID_FIELDS(Takeover::Listener, socket, owns_file)
PGBRAID_FIELDS(Takeover::Welcome, pool, report, defaults)
PGBRAID_FIELDS(Takeover::Hosts, database, endpoints, findings)
PGBRAID_FIELDS(Paused, everything, databases, tenants)
PGBRAID_FIELDS(Takeover, listeners, last_id, paused, killed, disabled, welcomes, hosts)
PGBRAID_FIELDS(Clients, number, records)
PGBRAID_FIELDS(ConsoleClient, stream, login)
PGBRAID_FIELDS(ConnectRequest, ticket, pool)
PGBRAID_FIELDS(FeedId, clients, fence)
PGBRAID_FIELDS(Notifications, feed, items, end)
PGBRAID_FIELDS(Taken, number)
PGBRAID_FIELDS(ConnectGrant, ticket)
PGBRAID_FIELDS(Subscribed, feed)
PGBRAID_FIELDS(Cancel, requester, key)

}  // namespace cereal

namespace pgbraid::upgrade {

std::string greeting(int version) { return fmt::format("pgbraid upgrade format {}", version); }

Result<net::MessageSocket::Message> encode(const Message& message) {
  std::ostringstream bytes;
  Encoder encoder(bytes);
  try {
    encoder(message);
  } catch (const cereal::Exception& error) {
    return fail(error.what());
  }
  return net::MessageSocket::Message{std::move(bytes).str(), std::move(encoder.sockets)};
}

Result<Message> decode(net::MessageSocket::Message encoded) {
  std::istringstream bytes(std::move(encoded.bytes));
  Decoder decoder(bytes);
  decoder.sockets = std::move(encoded.sockets);
  Message message;
  try {
    decoder(message);
  } catch (const std::exception& error) {
    return fail(fmt::format("its message is malformed: {}", error.what()));
  }
  if (bytes.peek() != std::istringstream::traits_type::eof() ||
      decoder.next_socket != decoder.sockets.size()) {
    return fail("its message is longer than expected");
  }
  return message;
}

}  // namespace pgbraid::upgrade
