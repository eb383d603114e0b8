#pragma once

#include <memory>
#include <optional>

#include "pgbraid/batch/batch.h"
#include "pgbraid/proxy/admitted.h"
#include "pgbraid/proxy/deadlines.h"
#include "pgbraid/proxy/resident.h"
#include "pgbraid/proxy/router.h"
#include "pgbraid/proxy/subscriptions.h"
#include "pgbraid/session/link.h"
#include "pgbraid/session/timeouts.h"

namespace pgbraid::proxy {

// A logged-in client: takes each request from the lobby to a server and back.
class Client final : public Resident,
                     private Borrower,
                     private net::StreamHandler,
                     private session::LinkHost,
                     private batch::Rider {
 public:
  // The client has been told that it is ready for a query.
  Client(Admitted admitted, std::shared_ptr<LocalPool> pool, session::Client session);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() override = default;

  [[nodiscard]] const Account& account() const override { return *self_.account; }
  void dismiss(const wire::Error& error) override { close(error.message, &error); }
  void cancel(std::unique_ptr<net::Stream> requester) override;
  void describe(stats::ConnectionRow& row, Time now) const override;
  [[nodiscard]] std::optional<Time> parked_since() const override {
    return parked() ? std::optional(request_start_) : std::nullopt;
  }

  [[nodiscard]] std::uint64_t id() const { return self_.id; }
  [[nodiscard]] const session::Client& session() const { return session_; }
  // Whether a server is working for it, or its output is not all written.
  [[nodiscard]] bool busy() const;

  [[nodiscard]] bool parked() const { return state_ == State::kParked; }
  // Whether it is queued where it would be queued again.
  [[nodiscard]] bool waits_in_place() const;
  // Its tenant and its pins, which its server's row shows too.
  void describe_visit(stats::ConnectionRow& row) const;

  // Does all that its input and its server's replies allow.
  void proceed();
  // If it is waiting for a server, it chooses its pool again.
  void reroute();
  // If it is waiting for a server, its request fails with this error.
  void refuse(const wire::Error& error);
  // Acts on a timeout that has run out, and asks to be called again when the next one will.
  void check_timeouts(Time now);
  // Has them checked shortly, if any can apply. Call it whenever what the client is doing changes.
  void watch_timeouts();

  // From its server.
  void on_replies();
  void on_server_lost(const session::Breakdown& breakdown, bool mid_row);

  // From its subscriptions. The first gives the pid that the client should be shown.
  [[nodiscard]] std::int32_t shown_pid(std::int32_t sender) const;
  void deliver_notifications();

 private:
  enum class State : std::uint8_t {
    kLobby,   // No request is under way. It has a server only if it is pinned.
    kParked,  // The request cannot be queued yet.
    kQueued,
    kBatched,  // `server_` carries its read, and is not its own.
    kLinked,
    kGone,
  };

  [[nodiscard]] Worker& worker() const { return self_.account->worker; }
  [[nodiscard]] Router& router() {
    if (!router_) router_ = std::make_unique<Router>();
    return *router_;
  }
  [[nodiscard]] std::string tenant_key() const {
    return router_ ? router_->tenant(account()) : account().fixed_tenant();
  }
  [[nodiscard]] Router::Visit visit() const {
    return {*self_.account, session_, *pool_, tenant, to_replica_};
  }
  [[nodiscard]] bool waiting() const {
    return state_ == State::kParked || state_ == State::kQueued;
  }

  // client.cpp: the connection, and the visits.
  void on_input() override;
  void on_drained() override;
  void on_closed(std::string_view reason) override;
  void enter(State state);
  void close(std::string_view why, const wire::Error* error);
  bool over_budget(std::size_t held);
  void await_input(std::size_t wanted);
  void count_request(wire::Status status);
  bool serve_lobby();
  void begin_visit();
  bool serve_link();
  void end_visit();
  void fail_visit();
  void retry_on_primary();
  [[nodiscard]] bool move_to_primary();
  [[nodiscard]] bool held_by_pause() const;
  [[nodiscard]] Buffer& output() override;
  void send(std::string_view bytes) override;
  void send_notification(std::string_view body) override;
  void on_ready(const session::Ready& ready) override;
  void vacate_database(const std::string& dbname) override;
  void on_out_of_order() override { router().note_out_of_order(); }

  // client_queue.cpp: getting a server.
  void seek_server(session::Lobby::Outcome& found);
  [[nodiscard]] bool route(session::Lobby::Outcome& found);
  void plan_wait(const session::Lobby::Outcome& found, Time now);
  void park();
  void leave_queue();
  void fail_request(const wire::Error& error);
  void on_granted(Server& server) override;
  void on_refused(pool::Refusal why) override;
  void on_long_wait() override;
  [[nodiscard]] bool accepts(Server& server, const session::Lobby::Outcome& found);
  [[nodiscard]] Time parse_deadline() const;
  void answer_parses();
  void attach(Server& server, const session::Lobby::Outcome& found);
  [[nodiscard]] session::Lobby::Outcome reread();
  [[nodiscard]] std::optional<wire::Error> objection(const catalog::Verdict& verdict,
                                                     session::Arguments& arguments) override;

  // client_batch.cpp
  [[nodiscard]] std::optional<batch::Pipeline> find_pipeline(const session::Lobby::Outcome& found);
  [[nodiscard]] bool lead_batch(Server& server);
  bool board(Server& server, batch::Batch& batch);
  void on_batch_reply(std::initializer_list<std::string_view> parts) override;
  void on_fall_back(stats::Count cause) override;

  // client_listening.cpp
  [[nodiscard]] bool awaits_listener(const catalog::Verdict* verdict);
  void sync_listener(std::span<const std::string> channels, bool afresh) override;

  // client_timeouts.cpp
  [[nodiscard]] Duration session_timeout(std::optional<Duration> session::Conduct::* which) const;
  [[nodiscard]] bool has_timeouts() const;
  [[nodiscard]] session::Timeouts timeouts() const;
  [[nodiscard]] session::Activity activity(Time now) const;
  void excuse_pauses(Time now);
  void check_timeouts_by(Time time);

  Admitted self_;
  std::shared_ptr<LocalPool> pool_;  // Where its request is, or its last one was.
  Server* server_ = nullptr;
  session::Client session_;
  session::Lobby lobby_;
  std::unique_ptr<Router> router_;  // Made at first use, as a plain account has none.
  std::unique_ptr<Subscriptions> subscriptions_;
  Time request_start_;      // While a request is under way; else when the last one ended.
  Time transaction_start_;  // Zero outside a transaction.
  Time excused_until_;      // The end of the last pause or failover that kept it waiting.
  Time next_check_ = Deadlines::kNone;
  Duration cost_{};         // What its read would add to a batch.
  std::uint16_t seat_ = 0;  // In the batch.
  State state_ = State::kLobby;
  bool hung_up_ = false;
  bool awaits_primary_ = false;  // Why it is parked, if it is.
  bool resent_ = false;  // The request at the front has been tried already: no batch, no replica.
  bool to_replica_ = false;
};

}  // namespace pgbraid::proxy
