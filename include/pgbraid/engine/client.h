#pragma once

#include <memory>
#include <optional>

#include "pgbraid/engine/authenticated_client.h"
#include "pgbraid/engine/checkout.h"
#include "pgbraid/engine/client_timeouts.h"
#include "pgbraid/engine/connection.h"
#include "pgbraid/engine/subscriptions.h"
#include "pgbraid/engine/tenancy/client_tokens.h"
#include "pgbraid/exec/local_reply.h"
#include "pgbraid/session/request_clock.h"

namespace pgbraid::engine {

// A client that has logged in. It owns the connection and the session, and gives each request to
// one executor: its own LocalReply, or through its Checkout a ReadBatch or a server's Relay.
class Client final : public Connection, private io::StreamHandler {
 public:
  // The client has been told that it is ready for a query.
  Client(AuthenticatedClient admitted, std::shared_ptr<LocalPool> pool,
         session::ClientSession session);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() override = default;

  [[nodiscard]] const Account& account() const override { return *self_.account; }
  void dismiss(const wire::Error& error) override { close(error.message, &error); }
  void cancel(std::unique_ptr<io::Stream> requester) override;
  void describe(stats::ConnectionRow& row, Time now) const override;
  [[nodiscard]] std::optional<Time> parked_since() const override {
    return parked() ? std::optional(clock_.request_start()) : std::nullopt;
  }

  // For the worker and the operator's commands.

  [[nodiscard]] std::uint64_t id() const { return self_.id; }
  [[nodiscard]] const session::ClientSession& session() const { return session_; }
  // Whether a server is working for it, or its output is not all written.
  [[nodiscard]] bool busy() const;
  // Whether it has no request under way and no open transaction.
  [[nodiscard]] bool at_rest() const;
  // For a shutdown: closes it now if it is at rest, and otherwise as soon as it is.
  void leave_between_transactions();
  [[nodiscard]] bool parked() const { return checkout_.state() == Checkout::State::kParked; }
  [[nodiscard]] bool waits_in_place() const { return checkout_.waits_in_place(); }
  // Adds its tenant and its pins, which its server's row shows too.
  void describe_visit(stats::ConnectionRow& row) const;

  // Does all that its input and its server's replies allow.
  void proceed();
  void reroute() { checkout_.reroute(); }
  // If its request is waiting for a server, or is in a batch, it fails with this error.
  void refuse(const wire::Error& error);
  [[nodiscard]] ClientTimeouts& timeouts() { return timeouts_; }

  // For an upgrade.

  // Whether it has no transaction on a server and nothing in flight.
  [[nodiscard]] bool can_leave() const;
  [[nodiscard]] const AuthenticatedClient& admitted() const { return self_; }
  [[nodiscard]] exec::LocalReply& local_reply() { return local_reply_; }
  // Leaves the worker and gives up its stream, in whose input a request that was waiting still is.
  // Its server, if it has one, must have left.
  [[nodiscard]] std::unique_ptr<io::Stream> leave();
  // Goes on with the server that it had in another process.
  void resume_on(Server& server);

  // For its ClientTimeouts.

  [[nodiscard]] bool gone() const { return state_ == State::kGone; }
  [[nodiscard]] bool relaying() const { return state_ == State::kRelaying; }
  // Null unless it is relaying or pinned.
  [[nodiscard]] Server* server() const { return server_; }
  [[nodiscard]] bool held_by_pause() const;
  // A client that has gone without a Terminate and has left a request running is an orphan. This
  // gives the time until which that request may keep its place in the pool.
  [[nodiscard]] std::optional<Time> orphan_deadline() const;
  void drop_orphan();
  // Its queued request only prepares statements. Answers it without a server.
  void acknowledge_parses();

  // Null unless it has logged in with a token, or its database has a tenant_claim.
  [[nodiscard]] ClientTokens* tokens() const { return tokens_.get(); }
  // It has logged in with this token. Call it before any input is read.
  void adopt_token(session::GrantRef grant) {
    tokens_ = std::make_unique<ClientTokens>(*this, std::move(grant));
  }
  // Between visits: gives its backend up to be cleaned, with all that pinned it there.
  void give_up_pins();

  // For its Checkout, its Subscriptions, its server and that server's Lease.

  [[nodiscard]] Worker& worker() const { return self_.account->worker; }
  [[nodiscard]] io::Stream& stream() const { return *self_.stream; }
  [[nodiscard]] Buffer& input() const { return self_.stream->in(); }
  [[nodiscard]] session::ClientSession& session() { return session_; }
  [[nodiscard]] session::RequestClock& clock() { return clock_; }
  [[nodiscard]] Checkout& checkout() { return checkout_; }
  [[nodiscard]] LocalPool& pool() const { return *checkout_.pool(); }
  [[nodiscard]] Subscriptions& subscriptions();

  void on_state_change();
  void show_application_name(const session::Report& report);

  // These three end the checkout's part in a request.
  void relay_on(Server& server, const request::Request& request);
  void answer_from_batch(request::Request& request, std::string_view reply);
  void fail_request(const wire::Error& error);
  // Every request ends here, whichever executor ran it.
  void complete(const request::Completion& completion);

  void on_replies();
  // A check that its request was waiting for has ended, or has been given up; see CatalogWait.
  void on_catalog_checked();
  void on_server_lost(const session::BackendFailure& failure);
  // `settled` says that the listener now has exactly the client's channels.
  void on_listener_synced(bool settled);

  // The pid to show for a notification's sender: a client knows its own by its own pid.
  [[nodiscard]] std::int32_t shown_pid(std::int32_t sender) const;
  void write_notifications();
  // Does that, unless a transaction is open or the client is not reading.
  void deliver_notifications();

 private:
  enum class State : std::uint8_t {
    kBetweenVisits,  // The checkout may have a request. `server_` is set only if it is pinned.
    kRelaying,       // A visit is under way on `server_`.
    kGone,
  };

  void on_input() override;
  void on_drained() override;
  void on_closed(std::string_view reason) override;

  void enter(State state);
  void close(std::string_view why, const wire::Error* error);
  // True if it must start no more requests: it is closed, or will be once its output is written.
  bool close_if_at_rest();
  void await_input(std::size_t wanted);
  [[nodiscard]] bool over_budget(std::size_t held);
  [[nodiscard]] bool stays_between_transactions() const;
  // Both return whether there may be more to do.
  [[nodiscard]] bool take_request();
  [[nodiscard]] bool drive_relay();
  // Returns whether the client's input may now be read.
  [[nodiscard]] bool act_on_token(ClientTokens::Next next);
  void end_visit();
  void fail_visit();
  void repeat_visit();
  void abandon_server();

  AuthenticatedClient self_;
  session::ClientSession session_;
  exec::LocalReply local_reply_;
  Checkout checkout_;
  Server* server_ = nullptr;
  std::unique_ptr<Subscriptions> subscriptions_;  // Made at first use.
  std::unique_ptr<ClientTokens> tokens_;
  session::RequestClock clock_;
  ClientTimeouts timeouts_{*this};
  State state_ = State::kBetweenVisits;
  bool leaving_ = false;
  std::optional<Time> hung_up_at_;
};

}  // namespace pgbraid::engine
