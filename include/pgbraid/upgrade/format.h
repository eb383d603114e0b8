#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pgbraid/auth/secret.h"
#include "pgbraid/cluster/host_monitor.h"
#include "pgbraid/engine/tenancy/client_tokens.h"
#include "pgbraid/exec/local_reply.h"
#include "pgbraid/login/password_cache.h"
#include "pgbraid/net/message_socket.h"
#include "pgbraid/notify/subscriber_table.h"
#include "pgbraid/runtime/control.h"
#include "pgbraid/session/backend.h"
#include "pgbraid/session/request_clock.h"

// What the two processes of an upgrade tell each other. The old one is the predecessor, and the new
// one the successor.
//
// The first message each way is plain text, and stays the same in every version: the predecessor's
// greeting(), and once the successor has started, its answer, which is kReady and its process id or
// else the reason why it cannot take over. All others are a Message.
namespace pgbraid::upgrade {

// Raise it with any change to what format.cpp writes, or to what a value or a digest in it means.
// A unit test notices most of the former.
inline constexpr int kFormatVersion = 1;
[[nodiscard]] std::string greeting(int version = kFormatVersion);
inline constexpr std::string_view kReady = "ready ";

struct PoolKey {
  std::string database;
  std::string user;
  int host = 0;

  auto operator<=>(const PoolKey&) const = default;
};

struct StreamRecord {
  net::Socket socket;  // Where there is TLS, this leads to the process that has its keys.
  io::Address peer;
  io::Address local;
  std::string tls;  // Its description.
  std::string input;
  std::string output;
};

// The backend of a client that is pinned, or in session mode.
struct ServerRecord {
  StreamRecord stream;
  std::int32_t pid = 0;
  std::string cancel_key;
  std::int32_t protocol_version = 0;
  std::string host;
  io::Address address;
  session::BackendState state;
  session::ReportRef report;
  session::DefaultsRef defaults;
  Digest database;
  std::uint32_t last_copy = 0;
};

// A client's subscription to one database's shared listener. See notifications.h.
struct FeedRecord {
  PoolKey pool;
  std::string fence;
};

struct ClientRecord {
  StreamRecord stream;
  std::string database;
  std::string user;
  std::vector<auth::Credentials> credentials;
  std::uint64_t cancel_key = 0;
  bool long_key = false;
  Time connected;
  session::RequestClock clock{{}};
  session::ClientSession session;
  exec::LocalReply::Dropping dropping;
  std::optional<engine::ClientTokens::State> tokens;

  // These describe its last request.
  PoolKey pool;
  session::DefaultsRef defaults;
  bool on_replica = false;
  std::optional<std::string> queue;  // The name of the tenant or group that it was queued as.
  std::string tenant_setting;        // As its SettingTracker has it.
  bool tenant_confirmed = false;
  std::string type_ids_of;  // The shard whose type ids it knows.
  bool held_by_pause = false;

  std::optional<ServerRecord> server;
  std::vector<FeedRecord> feeds;
};

// From the predecessor, in this order.

// What the successor needs before it starts anything.
struct Preamble {
  std::string hash_secret;  // With this, a digest means the same in both processes.
  std::string program;
  std::string source;                           // The ini file or URL.
  std::map<std::string, std::string> fixed;     // The running values of restart-only settings.
  std::map<std::string, std::string> assigned;  // By the console's SET.
  bool socket_activated = false;
  std::uint64_t descriptors = 0;  // About as many as the successor will have.
  std::vector<login::PasswordCache::Saved> passwords = {};
};

// How many server connections the predecessor has. The successor counts them against its limits.
struct Holdings {
  struct Count {
    int pooled = 0;
    int dedicated = 0;

    bool operator==(const Count&) const = default;
  };
  std::map<PoolKey, Count> pools;
};

// What the operator has paused. The successor sends it back whenever it changes, so that a RESUME
// also reaches those who still wait in the predecessor.
struct Paused {
  bool everything = false;
  std::vector<std::string> databases;
  std::vector<std::string> tenants;

  bool operator==(const Paused&) const = default;
};

struct Takeover {
  struct Listener {
    net::Socket socket;
    bool owns_file = false;
  };
  // What lets clients log in to a paused pool.
  struct Welcome {
    PoolKey pool;
    session::ReportRef report;
    session::DefaultsRef defaults;
  };
  // What keeps a primary that has been replaced from being followed again.
  struct Hosts {
    std::string database;
    std::vector<config::Endpoint> endpoints;
    cluster::HostFindings findings;
  };

  std::vector<Listener> listeners;
  std::uint64_t last_id = 0;
  Paused paused;
  std::vector<std::string> killed;
  std::vector<std::string> disabled;
  std::vector<Welcome> welcomes;
  std::vector<Hosts> hosts;
};

// The clients are the predecessor's until the successor has sent Taken, and it touches none before.
struct Clients {
  std::uint64_t number = 0;
  std::vector<ClientRecord> records;
};

// Every client that was between transactions has been taken, and the metrics port is free.
struct Complete {};

struct ConsoleClient {
  StreamRecord stream;
  runtime::ConsoleLogin login;
};

// Asks to open a server connection, which the last Holdings already count.
struct ConnectRequest {
  std::uint64_t ticket = 0;
  PoolKey pool;
};

// Names a FeedRecord.
struct FeedId {
  std::uint64_t clients = 0;  // The number of the message that it came in.
  std::string fence;
};
struct Notifications {
  enum class End : std::uint8_t { kNotYet, kFence, kListenerLost };

  FeedId feed;
  std::vector<notify::Notification> items;
  End end = End::kNotYet;
};

// From the successor.

struct TookOver {};
struct Taken {
  std::uint64_t number = 0;
};
struct Completed {};
struct ConnectGrant {
  std::uint64_t ticket = 0;
};
struct Subscribed {
  FeedId feed;
};

// From either, for a key that it does not know.
struct Cancel {
  StreamRecord requester;
  std::string key;
};

using Message = std::variant<Preamble, Holdings, Takeover, Clients, Complete, ConsoleClient,
                             ConnectRequest, Notifications, TookOver, Taken, Completed,
                             ConnectGrant, Subscribed, Cancel, Paused>;

// The message keeps its sockets, and the result has duplicates.
[[nodiscard]] Result<net::MessageSocket::Message> encode(const Message& message);
[[nodiscard]] Result<Message> decode(net::MessageSocket::Message encoded);

}  // namespace pgbraid::upgrade
