#pragma once

#include <optional>

#include "pgbraid/engine/held_read.h"
#include "pgbraid/exec/relay.h"
#include "pgbraid/io/task.h"
#include "pgbraid/session/movable_transaction.h"

namespace pgbraid::engine {

class Client;
class Server;

// One client's sole use of one server, from the grant to the release: a single visit, or while the
// client is pinned, several. It hosts the Relay of each visit. It is part of the server, so that it
// costs an idle client nothing.
class Lease final : private exec::RelayHost {
 public:
  Lease(Server& server, session::Backend& backend) : server_(server), relay_(backend) {}

  [[nodiscard]] Client* client() const { return client_; }  // Null between leases.
  [[nodiscard]] exec::Relay& relay() { return relay_; }
  [[nodiscard]] const exec::Relay& relay() const { return relay_; }
  [[nodiscard]] Time granted() const { return granted_; }
  [[nodiscard]] Time pinned_since() const { return pinned_since_; }

  // Whether the present request has had to wait for a check of a catalog, and so has begun although
  // the server may have nothing of it.
  [[nodiscard]] bool awaited_catalog() const { return awaited_catalog_; }

  // Starts the lease and its first visit.
  void begin(Client& client, const request::Request& request);
  void begin_visit(const request::Request& request);
  // Goes on with a lease that another process has left between two transactions.
  void resume(Client& client);
  // Tells the pool's history how a visit that is over went.
  void record_visit();
  // The visit is over, and the client keeps the server.
  void keep_pinned();
  void end();
  // If the lease is abandoned, what is running is to be left to finish.
  void forbid_cancel() { may_cancel_ = false; }
  [[nodiscard]] bool may_cancel() const { return may_cancel_; }

  // Counts the statements of a visit that is being broken off, the last one as an error.
  void record_unfinished();
  // The statement, which has run, is not inert.
  void note_possible_pin(const session::VerdictRef& verdict);
  // Whether a request of this lease has been counted already.
  [[nodiscard]] bool has_counted() const { return counted_until_ != Time{}; }
  // How long the server's last long lease took, if that has only just ended; otherwise zero.
  [[nodiscard]] Duration last_long_use(Time now) const;

  // Whether the bytes sent to the client so far end inside a row.
  [[nodiscard]] bool ends_mid_row() const;
  // How many bytes the client has been sent, since the lease began or the count was reset.
  [[nodiscard]] std::size_t reply_size() const { return reply_size_; }
  void reset_reply_size() { reply_size_ = 0; }
  // Cancels the first statement once it has used up what the queue left of its statement_timeout.
  // Returns when to call this again; Time::max() for never.
  [[nodiscard]] Time enforce_statement_timeout(Time now);

  // Call it after each run of replies, so that a long pipeline's statements do not pile up.
  void record_answered() {
    if (relay_.sent().many_answered()) record(relay_.sent().take_answered());
  }

  // The rest concerns a replica.

  // Call it after each run of replies: passes on a read that was held back, or takes it back.
  void settle_held_read();
  // Puts a read that was held back at the front of the input again. Returns false if there is none.
  [[nodiscard]] bool take_back_held_read();
  // Makes the client's READ ONLY transaction a deferred one again, if its next request needs the
  // primary and the transaction can be begun again there. The lease must then end.
  [[nodiscard]] bool defer_for_primary();

 private:
  [[nodiscard]] exec::RelayOptions relay_options() const;

  [[nodiscard]] Buffer& output() override;
  void send(std::string_view bytes) override;
  void send_notification(std::string_view body) override;
  void on_completion(const request::Completion& completion) override;
  void sync_listener(std::span<const std::string> channels, bool afresh) override;
  void vacate_database(const std::string& dbname) override;
  [[nodiscard]] catalog::TypeMap type_map() override;
  [[nodiscard]] bool awaits_types(const catalog::TypeMiss& miss) override;
  [[nodiscard]] bool defers_objection(const catalog::Verdict& verdict) override;
  [[nodiscard]] std::optional<wire::Error> objection(const catalog::Verdict& verdict,
                                                     std::string_view text,
                                                     session::Arguments& arguments) override;
  [[nodiscard]] session::TenantChecks take_checks() override;
  [[nodiscard]] std::vector<session::Setting> take_settings(
      const catalog::Verdict& verdict) override;
  void on_out_of_order() override;
  void record(const exec::SentStatements::Finished& finished);

  Server& server_;
  Client* client_ = nullptr;
  exec::Relay relay_;

  Time granted_;
  Time pinned_since_;
  Time counted_until_;  // SHOW QUERIES has the server's time up to here; zero if it has none.
  session::VerdictRef may_pin_;  // The visit's statement that is most likely to have made a pin.
  Time long_use_ended_;
  Duration long_use_{};
  Time statement_deadline_ = Time::max();
  std::optional<Digest> shape_;  // Of the first visit, until that has been recorded.
  std::size_t reply_size_ = 0;
  std::size_t completed_size_ = 0;  // How much of that belongs to requests that are over.
  bool counted_ = false;            // The grant has counted the next transaction for its tenant.
  bool may_cancel_ = true;
  bool awaited_catalog_ = false;
  io::Pending vacating_;

  bool on_replica_ = false;
  HeldRead held_;
  session::MovableTransaction transaction_;
};

}  // namespace pgbraid::engine
