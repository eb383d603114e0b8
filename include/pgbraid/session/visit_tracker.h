#pragma once

#include "pgbraid/session/probe.h"
#include "pgbraid/session/sequence_keeper.h"
#include "pgbraid/session/text_only.h"

namespace pgbraid::session {

// Follows what the statements of one visit may do to the session, and reads the result back from
// the server once it is idle, so that the client can take it to its next backend.
class VisitTracker {
 public:
  explicit VisitTracker(Backend& backend) : backend_(backend) {}

  void begin(ClientSession& client, Context& context);
  [[nodiscard]] Visit visit() { return {*client_, backend_, *context_, effects_}; }

  // These two take note of a statement, or of a deferred SET LOCAL, that is being sent. The first
  // returns whether the text, or a statement that it executes, is of catalog::Class::kStateful.
  [[nodiscard]] bool note_statement(const catalog::Verdict& verdict, std::string_view text,
                                    Arguments& arguments);
  void note_deferred_local(const std::string& name, const std::string& value);

  // The server is about to parse the text. Reading a literal may run a domain's check.
  void note_parse(const catalog::Verdict& verdict, std::string_view text);
  // A Sync or a simple query is being sent that may end the transaction.
  void note_transaction_end() { sequences_.note_transaction_end(); }
  // The key of the settings under which the statement would be parsed now.
  [[nodiscard]] Digest environment_for(const catalog::Verdict& verdict) const {
    return environment_.key_for(verdict);
  }
  // Whether names mean what they would to any other client with the same session settings.
  [[nodiscard]] bool resolves_names_as_usual() const;
  // The text with its lastval() and currval() calls answered, if they need that.
  [[nodiscard]] std::optional<std::string> with_sequence_values(std::string_view text,
                                                                const catalog::Verdict& verdict) {
    return sequences_.rewrite(visit(), text, verdict, verdict);
  }
  // The same for the prepared statements that the text executes, which must have been placed.
  void give_sequence_values_to_executed(const catalog::Verdict& verdict);
  // Whether the shared listener must catch up before the client gets its last ReadyForQuery.
  [[nodiscard]] bool needs_listener() const;

  // Sends the questions, to run once the server is idle. Returns false if there are none.
  [[nodiscard]] bool start_read_back();
  // These two take what becomes of the entries for Receiver::kPooler and Receiver::kDiscard.
  void on_reply(const Entry& entry, const wire::Frame& reply);
  void on_unanswered() { probe_.on_unanswered(); }
  // Takes in the answers. Returns false if it has sent further questions.
  [[nodiscard]] bool finish_read_back();

  // The server is idle, and anything that was asked has been taken in.
  void conclude();
  // The visit has ended before that, so nothing is known of what it left.
  void break_off();
  // Must come between any two visits.
  void clear();

 private:
  void distrust_statements(bool may_have_replaced);
  bool note_run(const catalog::Verdict& verdict, Arguments& arguments);
  void note_clues(const catalog::Verdict& verdict, std::string_view text,
                  const Arguments& arguments);
  [[nodiscard]] bool text_only() const {
    return !backend_.defaults->support().has(Feature::kOwnSql);
  }

  Backend& backend_;
  ClientSession* client_ = nullptr;
  Context* context_ = nullptr;
  SessionEffects effects_;
  bool cached_settings_ = false;  // A statement had catalog::Verdict::caches_settings.
  Environment environment_;
  Probe probe_;
  ShowProbe show_probe_;  // In its place if text_only().
  SequenceKeeper sequences_;
};

}  // namespace pgbraid::session
