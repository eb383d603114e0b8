#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pgbraid/session/backend.h"
#include "pgbraid/session/context.h"

namespace pgbraid::exec {

// A use of a backend by the pooler itself. Start one thing, pass the server's bytes to
// read_replies() until done(), then take the answers. A backend that is then not at rest, or must
// close, is closed.
class InternalQuery final : public session::ReplyConsumer {
 public:
  explicit InternalQuery(session::Backend& backend) : backend_(backend) {}

  // Runs the questions up to one Sync, under `settings` and with nothing of any client's.
  void ask(const std::vector<session::Question>& questions, const session::SettingsRef& settings,
           session::Context& context);
  // These three are for a new backend. The first must be followed by one of the others.
  void write_connect_query(std::string_view connect_query);
  // Runs each text as a simple query. The answer to one that the server refuses has a row.
  void try_each(std::span<const std::string_view> queries);
  // Runs the questions in the session as it is.
  void ask_as_it_is(const std::vector<session::Question>& questions);
  // After a client that left in a transaction or with state: rolls back and scrubs.
  void clean_up(session::Context& context);
  // After a session: runs server_reset_query, and scrubs unless that was DISCARD ALL.
  void reset(std::string_view reset_query, session::Context& context);
  // Runs a text whose failure, if any, makes the answers an error.
  void check(std::string_view text);
  // Drops every prepared statement; see Reuse::require_deallocation().
  void deallocate();
  void arm_tripwire(session::Context& context);
  // Takes off the settings that would harm an idle backend or its next client's prefix.
  // Returns false, having started nothing, if it has none.
  [[nodiscard]] bool disarm(session::Context& context);

  [[nodiscard]] Result<void, session::BackendFailure> read_replies(Buffer& in) {
    return backend_.read_replies(in, *this);
  }
  [[nodiscard]] bool done() const { return backend_.ledger.empty(); }
  [[nodiscard]] session::Answers take_answers();
  // The error of connect_query or server_reset_query, which does not stop the query.
  [[nodiscard]] std::optional<wire::Error> take_warning() { return std::exchange(warning_, {}); }

  void on_rows(const session::Entry& /*entry*/, std::string_view /*bytes*/) override {}
  void on_reply(const session::Entry* entry, const wire::Frame& reply) override;
  void on_outcome(session::Entry& /*entry*/, session::Outcome /*outcome*/) override {}

 private:
  [[nodiscard]] bool has_own_sql() const {
    return backend_.defaults->support().has(session::Feature::kOwnSql);
  }
  void roll_back();
  void scrub(session::Context& context);

  session::Backend& backend_;
  std::vector<std::vector<wire::Row>> rows_;
  std::optional<wire::Error> error_;
  std::optional<wire::Error> warning_;
};

}  // namespace pgbraid::exec
