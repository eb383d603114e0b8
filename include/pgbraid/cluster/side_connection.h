#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/engine/dedicated_connection.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/session/backend.h"

namespace pgbraid::cluster {

// A server connection beside the pools, for the pooler's own simple queries. They may be sent at
// once, and wait for the login.
//
// It speaks the server's own encoding, and overrides the defaults of its role and database that
// would time out, refuse or reinterpret its queries. While idle it pings the server, so that a
// firewall does not drop the link and a server that falls silent is noticed.
class SideConnection final : private io::StreamHandler, private session::ReplyConsumer {
 public:
  struct Failure {
    enum class Kind : std::uint8_t {
      kUnreachable,  // No server answered the login, or it is starting or stopping.
      kRefused,      // The server, or a cap of the pooler's, turned the login away.
      kBroken,       // The connection had been working.
    };
    Kind kind;
    wire::Error error;
  };

  // The first column of each row that a query returned; NULL is empty.
  using Answer = Result<std::vector<std::string>, wire::Error>;

  // No callback may destroy the connection, but any may discard() it.
  struct Handlers {
    // The last call. Queries that are unanswered by then get none.
    std::function<void(const Failure&)> on_lost;
    std::function<void(notify::Notification)> on_notification = nullptr;
  };

  SideConnection(const std::shared_ptr<engine::LocalPool>& pool, Handlers handlers);
  SideConnection(const SideConnection&) = delete;
  SideConnection& operator=(const SideConnection&) = delete;
  ~SideConnection();

  // Ends all calls from the connection, which may be null, and closes it at the end of the turn.
  static void discard(std::unique_ptr<SideConnection> connection);

  void set_handlers(Handlers handlers) { handlers_ = std::move(handlers); }
  void query(std::string text, io::Callback<Answer> done = nullptr);

  [[nodiscard]] bool has_slot() const { return dedicated_ && dedicated_->has_slot(); }
  [[nodiscard]] bool logged_in() const { return stream_ != nullptr; }

 private:
  struct Query {
    std::string text;
    io::Callback<Answer> done;
  };

  void on_connected(engine::DedicatedConnection::Outcome outcome);
  void flush();
  void check_liveness();
  void report_loss(const Failure& failure);
  void on_input() override;
  void on_closed(std::string_view reason) override;
  void on_rows(const session::Entry& /*entry*/, std::string_view /*bytes*/) override {}
  void on_reply(const session::Entry* entry, const wire::Frame& reply) override;
  void on_outcome(session::Entry& entry, session::Outcome outcome) override;

  engine::Worker& worker_;
  Handlers handlers_;
  std::optional<engine::DedicatedConnection> dedicated_;  // Until the connection is lost.
  std::unique_ptr<io::Stream> stream_;
  session::Backend backend_;
  std::deque<Query> unanswered_;
  Answer answer_;  // Of the oldest of those, so far.
  Time
      awaited_since_;  // When the server last sent anything, or was last given something to answer.
  bool ended_ = false;
  io::Timer liveness_timer_;
};

}  // namespace pgbraid::cluster
