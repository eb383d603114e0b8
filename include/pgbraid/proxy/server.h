#pragma once

#include <list>
#include <memory>
#include <optional>

#include "pgbraid/batch/batch.h"
#include "pgbraid/proxy/connector.h"
#include "pgbraid/proxy/held_read.h"
#include "pgbraid/proxy/login/cancel_sender.h"
#include "pgbraid/session/errand.h"
#include "pgbraid/session/link.h"
#include "pgbraid/session/movable_transaction.h"
#include "pgbraid/stats/snapshot.h"

namespace pgbraid::proxy {

class Client;

// What a client keeps with its server for one visit, so that it costs an idle client nothing.
struct Stay {
  Time granted;
  std::optional<Digest> shape;  // What the pool's history is told about.
  std::size_t reply_size = 0;
  Time statement_deadline = Time::max();  // What the queue has left of statement_timeout.
  bool replica = false;
  bool counted = false;  // The grant has counted the transaction that ends next for its tenant.
  HeldRead held;
  session::MovableTransaction transaction;  // Kept only on a replica.
  net::Pending vacating;
};

// One pooled server connection: it hands the server's bytes to whoever is using it, and makes it
// fit for the next user afterwards.
class Server final : public pool::Member, private net::StreamHandler {
 public:
  // Starts to connect.
  Server(LocalPool& pool, pool::Opening opening);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() = default;

  Stay stay;
  Time pinned_since;

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] std::int32_t pid() const { return session_.pid; }
  [[nodiscard]] const Route& route() const { return session_.route; }
  [[nodiscard]] session::Backend& backend() { return backend_; }
  [[nodiscard]] Client* client() const { return client_; }
  [[nodiscard]] bool cancelling() const { return !cancels_.empty(); }
  [[nodiscard]] int cancels() const { return static_cast<int>(cancels_.size()); }
  [[nodiscard]] bool serves_clients() const { return use_ == Use::kClient || use_ == Use::kBatch; }
  // Whether it will come free only after its client has sent something more.
  [[nodiscard]] bool kept_by_client() const {
    return use_ == Use::kClient && (backend_.status != wire::Status::kIdle || !link_.running());
  }
  // Whether it can be given these settings for a query of the pooler's.
  [[nodiscard]] bool fits(const session::Settings& settings) const;
  void describe(stats::ConnectionRow& row, Time now) const;

  // The lane has handed it to a borrower, who goes on with one of the next three groups.
  void take(Time now);

  [[nodiscard]] session::Link& link() { return link_; }
  void attach(Client& client);
  // Forwards what the link will take, and what the socket has room for.
  void feed(Buffer& in);
  // Stops or resumes reading, as the client's output fills and drains.
  void throttle(bool stopped);
  // The visit is over and left no pin.
  void release();
  // The client is gone, perhaps in the middle of something.
  void desert(session::Mode mode, session::Pins pins);
  // The server is withheld from others until the cancel has been delivered.
  void cancel(std::unique_ptr<net::Stream> requester);

  [[nodiscard]] batch::Batch& begin_batch();
  void send_batch();
  void leave_batch(std::size_t seat) { batch_.leave(seat); }

  // `done` runs when the answers are in, or the connection is lost; the server is then released.
  void ask(const std::vector<session::Question>& questions, const session::SettingsRef& settings,
           net::Callback<session::Answers> done);
  void forget_asker() { errand_done_ = nullptr; }

  // For the pool.
  void check();
  // It is logged only if it is `news`.
  void close(std::string_view why, bool news = true);
  // Closes it whatever it is doing; its user gets an error.
  void kill(std::string_view why);
  void depart();
  void arrive(LocalPool& pool);

 private:
  enum class Use : std::uint8_t {
    kLogin,
    kIdle,
    kClient,
    kBatch,
    kErrand,
    kAwaitingCancel,
    kClosing
  };

  void on_input() override;
  void on_drained() override;
  void on_closed(std::string_view reason) override;
  void on_timer();
  void arm(Duration delay);
  void flush();
  void break_down(const session::Breakdown& breakdown);
  void on_cancelled(bool delivered);
  void finish_closing();
  [[nodiscard]] std::string name() const;

  // server_errands.cpp
  void on_login(ServerLogin::Outcome outcome);
  void on_set_up(const session::Answers& answers);
  void fail_to_open(pool::OpenFailure kind, const wire::Error& error);
  void run_errand(net::Callback<session::Answers> done, Duration timeout = {});
  void finish_errand();
  void tidy();
  [[nodiscard]] bool look_at_catalog();
  void scan_catalog(CatalogWatch::Look look);
  void take_first_picture();
  void finish_opening();

  struct Cancel {
    std::unique_ptr<net::Stream> requester;
    std::unique_ptr<CancelSender> sender;
  };

  LocalPool* pool_;
  const std::uint64_t id_;
  Use use_ = Use::kLogin;
  std::unique_ptr<Connector> connector_;
  net::Pending picturing_;
  ServerSession session_;
  Time connected_;
  Time last_taken_;
  Duration round_trip_{};
  std::uint64_t catalog_changes_ = 0;  // As of the last time it was taken.
  bool throttled_ = false;
  bool visited_ = false;  // A client or a batch has used it since it was taken.

  session::Backend backend_;
  session::Link link_{backend_};
  batch::Batch batch_{backend_};
  session::Errand errand_{backend_};
  Client* client_ = nullptr;
  net::Callback<session::Answers> errand_done_;
  std::list<Cancel> cancels_;
  std::unique_ptr<net::Timer> timer_;  // Made on the loop where it is needed.
  bool batch_overdue_ = false;
};

// How long the pooler's own work may go unanswered. No client's timeout covers that work, and it
// may take longer than a query.
[[nodiscard]] Duration silence_limit(const config::Settings& settings);

}  // namespace pgbraid::proxy
