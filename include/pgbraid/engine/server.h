#pragma once

#include <list>
#include <memory>

#include "pgbraid/base/assert.h"
#include "pgbraid/engine/lease.h"
#include "pgbraid/engine/local_pool.h"
#include "pgbraid/engine/network.h"
#include "pgbraid/engine/server_setup.h"
#include "pgbraid/exec/internal_query.h"
#include "pgbraid/exec/read_batch.h"
#include "pgbraid/exec/shared_read.h"
#include "pgbraid/exec/write_group.h"
#include "pgbraid/io/timer.h"

namespace pgbraid::engine {

// One pooled server connection. It hands the server's bytes to the executor that is using it, and
// afterwards makes it fit for the next user or closes it.
class Server final : public pool::PooledConnection, private io::StreamHandler {
 public:
  // Why it must be closed after a FATAL error, or a reply that fits nothing in the ledger.
  static constexpr std::string_view kUnusableReply = "the server sent an unusable reply";

  // Starts to connect.
  Server(LocalPool& pool, pool::Opening opening);
  // Takes a connection that another process has opened.
  Server(LocalPool& pool, pool::Opening opening, ServerSession session);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() = default;

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] std::int32_t pid() const { return session_.pid; }
  [[nodiscard]] const std::string& host() const { return session_.host; }
  [[nodiscard]] const io::Address& address() const { return session_.address; }
  [[nodiscard]] LocalPool& pool() const { return *pool_; }
  [[nodiscard]] session::Backend& backend() { return backend_; }
  [[nodiscard]] Client* client() const { return lease_.client(); }
  [[nodiscard]] bool cancelling() const { return !cancels_.empty(); }
  [[nodiscard]] int cancels() const { return static_cast<int>(cancels_.size()); }
  [[nodiscard]] bool serves_clients() const { return use_ == Use::kLease || use_ == Use::kBatch; }
  // Whether it will come free only after its client has sent something more.
  [[nodiscard]] bool kept_by_client() const {
    return use_ == Use::kLease &&
           (backend_.status != wire::Status::kIdle || !lease_.relay().running());
  }
  // Whether it can be given these settings for a query of the pooler's.
  [[nodiscard]] bool fits(const session::Settings& settings) const;
  void describe(stats::ConnectionRow& row, Time now) const;

  // The pool has handed it to a borrower, who goes on with a lease, a batch or a query.
  void take(Time now);
  [[nodiscard]] Time last_taken() const { return last_taken_; }
  // The borrower is done, and has left no transaction and no pin.
  void release();

  void begin_lease(Client& client, const request::Request& request);
  [[nodiscard]] Lease& lease() { return lease_; }
  // Forwards what the relay will take, and what the socket has room for.
  void feed(Buffer& in);
  // Stops or resumes reading, as the client's output fills and drains.
  void throttle(bool stopped);
  // Offers the relay once more the replies that it has left unread, and lets its client go on.
  void resume_replies() { on_input(); }
  // Ends the lease, perhaps in the middle of something.
  void abandon(session::Mode mode, session::Pins pins);
  // The server is withheld from others until the cancel has been delivered.
  void cancel(std::unique_ptr<io::Stream> requester);

  [[nodiscard]] exec::Batch& begin_read_batch() { return begin_batch(reads_); }
  [[nodiscard]] exec::Batch& begin_write_group() { return begin_batch(writes_); }
  [[nodiscard]] exec::SharedRead& begin_shared_read();
  void send_batch();
  [[nodiscard]] std::size_t batch_size() const {
    return batch_ == &shared_read_ ? shared_read_.size() : batch_requests_.size();
  }
  void leave_batch(std::size_t place);

  // `done` runs when the answers are in, or the connection is lost; the server is then released.
  void ask(const std::vector<session::Question>& questions, const session::SettingsRef& settings,
           io::Callback<session::Answers> done);
  void forget_asker() { query_done_ = nullptr; }
  // ask() in two steps, for any other kind of query. A zero timeout stands for silence_limit().
  [[nodiscard]] exec::InternalQuery& internal_query() { return query_; }
  void run_internal_query(io::Callback<session::Answers> done, Duration timeout = {});

  // For an upgrade. leave() gives up the connection as it is, and resume_lease() is the reverse.
  [[nodiscard]] const io::Stream& stream() const { return *session_.stream; }
  [[nodiscard]] ServerSession leave();
  void resume_lease(Client& client);

  // For its ServerSetup.
  void adopt(ServerSession session);
  void finish_opening(Duration round_trip);
  void fail_to_open(pool::OpenFailure kind, const wire::Error& error);

  // For the pool.
  void check();
  // The reason is logged only if it is `news`.
  void close(std::string_view why, bool news = true);
  // Closes it whatever it is doing. Its user gets an error.
  void kill(std::string_view why);
  // These two move it from one worker to another.
  void depart();
  void arrive(LocalPool& pool);

 private:
  enum class Use : std::uint8_t {
    kOpening,
    kIdle,
    kLease,
    kBatch,
    kInternalQuery,
    kAwaitingCancel,
    kClosing
  };

  struct Cancel {
    std::unique_ptr<io::Stream> requester;
    io::Pending sending;
  };

  void on_input() override;
  void on_drained() override;
  void on_closed(std::string_view reason) override;
  void on_timer();
  void on_cancelled(bool delivered);
  void arm(Duration delay);
  void flush();
  [[nodiscard]] exec::Batch& begin_batch(exec::Batch& batch);
  void read_replies(Buffer& in);
  void cancel_abandoned_read();
  void arm_tripwire();
  void finish_internal_query();
  void prepare_for_reuse();
  void fail(const session::BackendFailure& failure);
  void finish_closing();
  [[nodiscard]] std::string name() const;
  [[nodiscard]] const char* activity() const;

  LocalPool* pool_;
  const std::uint64_t id_;
  Use use_ = Use::kOpening;
  ServerSession session_;
  Time connected_;
  Time last_taken_;
  Duration round_trip_{};
  std::uint64_t catalog_changes_ = 0;  // As of the last time it was taken.
  bool throttled_ = false;
  bool visited_ = false;  // A client or a batch has used it since it was taken.
  bool batch_overdue_ = false;

  session::Backend backend_;
  Lease lease_{*this, backend_};
  exec::BatchRequests batch_requests_{backend_};
  exec::ReadBatch reads_{batch_requests_};
  exec::WriteGroup writes_{batch_requests_};
  exec::SharedRead shared_read_{reads_, batch_requests_};
  exec::Batch* batch_ = &reads_;  // The one that was begun last.
  exec::InternalQuery query_{backend_};
  io::Callback<session::Answers> query_done_;

  std::list<Cancel> cancels_;
  std::unique_ptr<io::Timer> timer_;  // Made on the loop where it is needed.
  std::unique_ptr<ServerSetup> setup_;
};

// How long the pooler's own work may go unanswered. No client's timeout covers that work, and it
// may take longer than a query.
[[nodiscard]] Duration silence_limit(const config::Settings& settings);

// Logs and counts a failed assertion, and gives the error for the client concerned.
[[nodiscard]] wire::Error report_assertion(const AssertionFailure& failure,
                                           stats::Counters& counters);

}  // namespace pgbraid::engine
