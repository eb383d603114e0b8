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
// overlooks a new table earlier in search_path. So each batch first asks what the text means now:
// which relations its names stand for, and how a fresh Parse describes it. Nothing is kept for
// over a second, which bounds whatever else the server overlooks, such as a table that has grown.
//
// Invariant: a read's reply is passed on only if its statement was parsed in this batch, or those
// answers are the ones given when it was.
class BatchStatements {
 public:
  struct Placed {
    std::string_view name;  // To bind to.
    bool generic = false;   // The server may run it with a plan made for any values.
  };

  explicit BatchStatements(session::Backend& backend) : backend_(backend) {}

  // A batch starts, under this version of the catalog snapshot.
  void begin(const ShapeHistory& history, std::uint64_t snapshot, Time now);
  // Sends what is needed to run the text. Equal keys stand for equal texts, parameter types and
  // settings.
  [[nodiscard]] Placed place(Digest key, const session::Parse& parse,
                             const catalog::Verdict& verdict, sql::Dialect dialect);

  // These two take what the server says to the Receiver::kPooler entries that place() made.
  void on_reply(const wire::Frame& reply);
  // Returns false if that shows a kept statement to be out of date.
  [[nodiscard]] bool on_success(const session::Entry& entry);
  // Has every statement parsed again at its next use.
  void distrust();

 private:
  struct Slot {
    Digest key;
    std::uint64_t batch = 0;  // The last that used it.
    Time parsed_at;
    int runs = 0;                   // Since then.
    bool computes = false;          // With its parameters.
    bool custom_plans = false;      // In that batch.
    std::optional<Digest> meaning;  // The answers when it was parsed, if it may be used again.
  };

  [[nodiscard]] std::optional<std::size_t> slot_for(Digest key);
  void renew(std::size_t index, const session::Parse& parse, const catalog::Verdict& verdict,
             sql::Dialect dialect);
  void parse_as(std::string_view name, const session::Parse& parse);
  void ask_meaning(std::size_t slot, std::string_view name, const session::Parse& parse,
                   const catalog::Verdict& verdict);

  session::Backend& backend_;
  std::vector<Slot> slots_;  // The nth is the nth batch statement.
  absl::flat_hash_map<Digest, std::size_t> by_key_;
  std::array<std::uint32_t, 512> seen_{};  // Marks of recent keys that have no slot.
  const ShapeHistory* history_ = nullptr;
  Time now_;
  std::uint64_t batch_ = 0;
  std::uint64_t snapshot_ = 0;
  std::uint64_t wipes_ = 0;  // The backend's, as of the last batch.
  Digest answers_;           // So far, about the statement being checked.
};

}  // namespace pgbraid::exec
