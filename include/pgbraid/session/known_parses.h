#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "pgbraid/session/question.h"
#include "pgbraid/session/statement.h"

namespace pgbraid::session {

// What a pool's servers have said of the texts that they parsed. With it the pooler can answer a
// Parse and a Describe while every backend is in a transaction. Safe on any thread.
class KnownParses {
 public:
  struct Known {
    std::string types;  // As Statement::types.
    Description description;
    Digest database;  // The Backend::database that gave it.
    bool involves_type_ids = false;
  };

  void note(Digest key, Known known);
  [[nodiscard]] std::shared_ptr<const Known> find(Digest key) const;
  // DDL has run, so a new Parse of any text may get another answer.
  void forget();

  // For a text that is not known: a point in the database's history that is not later than now.
  // `answer` is to horizon_query(), from a backend of that database.
  void note_horizon(Digest database, const std::vector<wire::Row>& answer);
  [[nodiscard]] std::optional<Horizon> horizon() const;

 private:
  mutable std::mutex mutex_;  // Guards the rest.
  absl::flat_hash_map<Digest, std::shared_ptr<const Known>> known_;
  std::size_t bytes_ = 0;
  std::optional<Horizon> horizon_;
};

}  // namespace pgbraid::session
