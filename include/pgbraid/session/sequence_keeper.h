#pragma once

#include <optional>
#include <string>

#include "pgbraid/session/visit.h"

namespace pgbraid::session {

// Keeps lastval() and currval() with their client during one visit.
//
// A backend that has advanced a sequence is marked. Its values are discarded ahead of another
// client that could read them; as that wastes a sequence's cached values, it is put off while the
// backend holds any. Values are read back for clients that may want them: in a pool where some
// client has asked for one, and on trial for the first transactions of each pool and client.
class SequenceKeeper {
 public:
  void begin() { *this = {}; }
  // Whether the prefix should discard the marks. `lone` says that the visit is one statement.
  [[nodiscard]] static bool discards_first(const Visit& visit, const catalog::Verdict* first,
                                           bool lone);
  // Whether the statement could read another client's value.
  [[nodiscard]] static bool must_discard(const Visit& visit, const catalog::Verdict& verdict);
  // The text with its lastval() and currval() calls answered, if they need that. `sent` is the
  // verdict on what the client has sent: the text itself, or one that executes it.
  [[nodiscard]] std::optional<std::string> rewrite(const Visit& visit, std::string_view text,
                                                   const catalog::Verdict& verdict,
                                                   const catalog::Verdict& sent) const;
  // The statement is being sent.
  void note(const Visit& visit, const catalog::Verdict& verdict);

  // Whether the values would be read back after the statement, which a batch cannot do.
  [[nodiscard]] static bool would_read_back(const catalog::Verdict& verdict,
                                            const ClientSession& client, const Context& context);
  // The statement is being sent in a transaction that others share.
  static void note_shared_run(const catalog::Verdict& verdict, ClientSession& client,
                              Backend& backend);

  // What has been sent may end the transaction.
  void note_transaction_end() { outlived_transaction_ |= marked_; }
  [[nodiscard]] bool wants_to_ask(const Visit& visit) const;
  void ask(const Visit& visit);
  // Takes the replies to the entry with Purpose::kSequences.
  void on_reply(const Visit& visit, const wire::Frame& reply);
  // The server would not run the question, so ask() must be called once more.
  [[nodiscard]] bool must_ask_again() const { return question_ == Question::kRefused; }
  // At the end of the visit, whether or not anything was asked.
  void absorb(const Visit& visit);

 private:
  enum class Question : std::uint8_t { kNone, kBlock, kRefused, kLastvalAlone };

  [[nodiscard]] std::string choose_block(const Visit& visit);
  void keep(const Visit& visit, const SequenceValues& values) const;

  Question question_ = Question::kNone;

  bool marked_ = false;
  bool advanced_ = false;  // Seen to, where `marked_` only says that it cannot be ruled out.
  bool called_ = false;    // A text itself says nextval or setval.
  bool scanned_ = false;
  bool outlived_transaction_ = false;  // The transaction that made the marks may be over.
  std::optional<SequenceReport> answer_;
};

}  // namespace pgbraid::session
