#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/session/statement.h"

namespace pgbraid::session {

// The copies of clients' statements that one backend holds, least recently used first.
//
// Invariant: every copy that the server may hold is pending, kept or unwanted, so none is leaked.
class Copies {
 public:
  // The name of a copy that was parsed under `environment`, and no earlier than the statement.
  // A pending copy counts, so the caller must not ask while the ledger has doubtful changes.
  [[nodiscard]] const std::string* find(const Statement& statement, Digest environment);
  // Notes that a copy is about to be parsed, and returns its id.
  [[nodiscard]] std::uint32_t add_pending(const Statement& statement, Digest environment);
  // The pending copy has been described as the statement expects.
  void confirm(std::uint32_t id, const Statement& statement);
  void abandon(std::uint32_t id);

  // An id for a statement that is closed right after its one use.
  [[nodiscard]] std::uint32_t fresh_id() { return ++last_id_; }
  // The backend comes from another process, which has used the ids up to this one.
  void continue_after(std::uint32_t id) { last_id_ = id; }
  // The next copy to close so that at most `limit` stay. Hand it back if the Close is skipped.
  [[nodiscard]] std::optional<std::uint32_t> take_unwanted(std::size_t limit);
  void return_unwanted(std::uint32_t id) { unwanted_.push_back(id); }

  [[nodiscard]] std::size_t size() const { return kept_.size(); }
  // The server has dropped them all.
  void forget();

 private:
  struct Copy {
    Digest key;  // Kept: the statement's identity and the environment. Pending: see pending_key().
    Digest environment;
    std::uint64_t serial = 0;
    std::uint32_t id = 0;
    std::string name;
  };
  using List = std::list<Copy>;

  List kept_;
  absl::flat_hash_map<Digest, List::iterator> kept_by_key_;
  List pending_;  // In the order sent.
  absl::flat_hash_map<Digest, List::iterator> pending_by_key_;
  std::vector<std::uint32_t> unwanted_;
  std::uint32_t last_id_ = 0;

  List::iterator take_pending(std::uint32_t id);
};

}  // namespace pgbraid::session
