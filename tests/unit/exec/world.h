#pragma once

#include <list>
#include <random>

#include "buffering_host.h"
#include "model.h"
#include "notation.h"
#include "pgbraid/exec/internal_query.h"
#include "pgbraid/exec/local_reply.h"
#include "pgbraid/exec/read_batch.h"
#include "pgbraid/exec/relay.h"

namespace pgbraid::exec::test {

// One client's life. The nth part's statements and values carry the digit n, from 1.
struct Part {
  // As in notation.h, and "wait" for all that a direct connection would have sent by then.
  // Sync and Terminate follow.
  std::string script;
  std::vector<Setting> startup = {};
  Mode mode = Mode::kTransaction;
  bool may_fail = false;  // Its replies are not compared, and it may be disconnected.
  std::string raw = {};   // Bytes that are sent ahead of the script.
};

struct Plan {
  std::vector<Part> parts;
  std::uint64_t seed = 1;
  std::size_t backends = 2;
  std::size_t largest_piece = 4096;  // Of the bytes that move at one time.
  std::size_t max_copies = 200;
  bool snapshot_current = true;
  bool mishaps = false;  // Cancels, lost backends, abandoned batches and vanishing clients.
};

// Clients and model backends, joined by the executors as a worker joins
// them. The seed decides what happens next. run() throws if an invariant breaks:
//
// - each client gets the replies, and makes the commits, that a direct connection would;
// - no statement runs under another client's settings, and no row goes to another client;
// - a backend that returns to the pool is at rest, in the server's eyes too;
// - every client finishes.
class World {
 public:
  explicit World(Plan plan);
  void run();

  TestContext context;
  std::size_t batched_reads = 0;
  std::size_t most_statements = 0;  // That any backend has held between visits.

 private:
  struct Server;

  struct User final : BufferingHost, exec::BatchMember {
    enum class State : std::uint8_t { kBetweenVisits, kQueued, kRelaying, kBatched, kGone };
    struct Burst {
      std::size_t after = 0;  // How many replies come before it.
      std::string bytes = {};
    };

    User(World& owner, const Part& part, std::uint64_t id);
    [[nodiscard]] bool can_send() const;
    void read_replies();
    void note_lines(std::string& bytes, std::string& name, std::vector<std::string>& lines) const;

    void sync_listener(std::span<const std::string> /*channels*/, bool /*afresh*/) override {
      awaits_listener = true;
    }
    void on_batch_reply(std::string_view reply) override;
    void on_fall_back(stats::Count cause) override;

    World& world;
    ClientSession session;
    LocalReply local_reply;
    request::Request request;  // While it waits for a backend, or is in a batch.
    Buffer in;
    State state = State::kBetweenVisits;
    Server* server = nullptr;
    std::size_t place = 0;
    bool batchable = true;
    bool awaits_listener = false;
    bool disturbed = false;
    bool garbled = false;  // Its statements may carry any digit.

    std::list<Burst> bursts;
    std::string unread;
    std::string application_name;
    std::vector<std::string> heard;
    std::vector<std::string> expected;
    std::vector<std::string> expected_commits;
    std::set<std::string> expected_channels;
  };

  struct Server {
    enum class Use : std::uint8_t { kIdle, kClient, kBatch, kInternalQuery, kClosed };

    explicit Server(std::vector<std::string>& committed);

    Model model;
    Backend backend;
    Relay relay{backend};
    exec::ReadBatch batch{backend};
    InternalQuery query{backend};
    Buffer in;
    std::string sent;
    Use use = Use::kIdle;
    User* user = nullptr;
  };

  [[nodiscard]] std::size_t below(std::size_t bound) { return random_() % bound; }
  [[nodiscard]] std::string take_piece(std::string& bytes);
  [[nodiscard]] Server* idle_server();
  bool step();
  bool step(User& user);
  bool step(Server& server);
  void suffer_mishap();

  void proceed(User& user);
  bool serve_locally(User& user);
  bool drive_relay(User& user);
  void grant(User& user, Server& server);
  bool join_batch(User& user, Server& server);
  void begin_visit(User& user);
  void leave(User& user);
  void finish(User& user);
  void read_replies(Server& server);
  void flush(Server& server);
  void tidy(Server& server);
  void close(Server& server);

  Plan plan_;
  std::mt19937_64 random_;
  exec::ShapeHistory history_;
  std::vector<std::string> committed_;
  std::list<User> users_;
  std::list<Server> servers_;
};

}  // namespace pgbraid::exec::test
