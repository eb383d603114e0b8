#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "pgbraid/exec/shape_history.h"
#include "pgbraid/session/backend.h"
#include "pgbraid/session/messages.h"

namespace pgbraid::exec {

// The statements that batches keep on one backend, so that the server need not plan them again.
//
// The server mends a kept statement when its tables change, but keeps the old parameter types and
// overlooks a new table earlier in search_path. The backend's tripwire fires at both. For a text
// that it does not watch, each batch first asks what the text means now: which relations its names
// stand for, and how a fresh Parse describes it. Nothing is kept for more than a few seconds, which
// bounds whatever else the server overlooks, such as a table that has grown.
//
// Neither shows a change of roles. So a batch reads their digest, once, ahead of the first
// statement whose plan depends on them.
//
// Invariant: a reply is passed on only if its statement was parsed in this batch, the tripwire has
// been quiet since it was, or those answers are the ones given then.
class BatchStatements {
 public:
  struct Placed {
    std::string_view name;  // To bind to.
    bool generic = false;   // The server may run it with a plan made for any values.
  };

  struct Text {
    session::Parse parse;
    const catalog::Verdict& verdict;
    sql::Dialect dialect;
    bool rewritten = false;  // Its parameters stand for a simple query's literals.
  };
  enum class Finding : std::uint8_t {
    kNone,
    kOutdated,  // A kept statement no longer means what its text does.
    kUnsound,   // A parameter does not mean what its literal did.
  };

  explicit BatchStatements(session::Backend& backend) : backend_(backend) {}

  // A batch starts. With `has_tripwire`, it will end with a check of a proven one.
  void begin(const ShapeHistory& history, bool has_tripwire, Time now);
  // Sends what is needed to run the text. Equal keys stand for equal texts, parameter types and
  // settings.
  [[nodiscard]] Placed place(Digest key, const Text& text);

  // These two take what the server says to the Receiver::kPooler entries that place() made.
  void on_reply(const wire::Frame& reply);
  [[nodiscard]] Finding on_success(const session::Entry& entry);
  // Has every statement parsed again at its next use.
  void distrust();

 private:
  struct Slot {
    Digest key;
    std::uint64_t batch = 0;  // The last that used it.
    Time parsed_at;
    std::uint64_t basis = 0;  // These two are the Verdict::basis and the tripwire's arming then.
    Time tripwire_armed_at;
    int runs = 0;                   // Since then.
    bool computes = false;          // With its parameters.
    bool custom_plans = false;      // In that batch.
    std::optional<Digest> meaning;  // The answers when it was parsed, if it may be used again.
  };

  [[nodiscard]] std::optional<std::size_t> slot_for(Digest key);
  void start_using(std::size_t index, const Text& text);
  void renew(std::size_t index, const Text& text);
  [[nodiscard]] Finding on_roles();
  void parse_as(std::string_view name, const Text& text);
  void ask_meaning(std::size_t slot, std::string_view name, const Text& text);
  void describe(std::string_view name, std::uint32_t tag);

  session::Backend& backend_;
  std::vector<Slot> slots_;  // The nth is the nth batch statement.
  absl::flat_hash_map<Digest, std::size_t> by_key_;
  std::array<std::uint32_t, 512> seen_{};  // Marks of recent keys that have no slot.
  const ShapeHistory* history_ = nullptr;
  Time now_;
  std::uint64_t batch_ = 0;
  bool has_tripwire_ = false;
  bool has_interval_ = false;      // Among the parameters of the statement last described.
  std::uint64_t wipes_ = 0;        // The backend's, as of the last batch.
  std::optional<Digest> roles_;    // As last read.
  std::uint64_t roles_batch_ = 0;  // The last batch that read them.
  bool too_many_roles_ = false;    // To read in each batch, so what depends on them is not kept.
  bool null_answer_ = false;       // The last row that was read began with NULL.
  Digest answers_;                 // So far, about the statement being checked.
};

}  // namespace pgbraid::exec
