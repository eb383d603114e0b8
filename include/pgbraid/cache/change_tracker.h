#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <optional>
#include <string>
#include <vector>

#include "pgbraid/cache/change_log.h"
#include "pgbraid/cache/sample.h"

namespace pgbraid::cache {

// Turns one replication stream's messages into stamps in a ChangeLog.
//
// A commit can be decoded long before it is visible, as while it waits for a synchronous standby.
// So its scopes are stamped with the next sample's number until a sample shows that it has ended.
class ChangeTracker {
 public:
  ChangeTracker(ChangeLog& log, std::string tenant_column)
      : log_(log), tenant_column_(std::move(tenant_column)) {}

  // After a failure, changes may have been missed.
  [[nodiscard]] Result<> take(const pgoutput::Message& message);
  // Advances the log to a new sample.
  void note_sample(TransactionSnapshot snapshot);

  // Every commit up to this position has been stamped.
  [[nodiscard]] Lsn position() const { return position_; }
  // How many transactions have been delivered that no sample has yet shown to have ended.
  [[nodiscard]] std::size_t unconfirmed() const { return unconfirmed_.size(); }

 private:
  struct TenantColumn {
    std::size_t index = 0;
    bool in_identity = false;
  };
  struct Transaction {
    std::uint32_t xid = 0;
    absl::flat_hash_set<Scope> scopes = {};
  };

  void note_relation(const pgoutput::Relation& relation);
  void note_row_change(const pgoutput::RowChange& change);
  void touch_tenant(Oid table, const pgoutput::Tuple& row, std::size_t column);
  void touch(Scope scope);

  ChangeLog& log_;
  const std::string tenant_column_;
  absl::flat_hash_map<Oid, TenantColumn> tenant_columns_;
  TransactionSnapshot snapshot_;  // Of the latest sample.
  bool sampled_ = false;
  Lsn position_ = 0;
  std::optional<Transaction> open_;  // Between its Begin and its Commit.
  bool open_has_ended_ = false;      // By the latest sample.
  std::vector<Transaction> unconfirmed_;
};

}  // namespace pgbraid::cache
