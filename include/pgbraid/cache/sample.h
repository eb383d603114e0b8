#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/cache/pgoutput.h"
#include "pgbraid/catalog/snapshot.h"

// The SQL with which the feed watches its server. All of it expects the search path to be
// pg_catalog, and gives one column.
namespace pgbraid::cache {

// Which transactions had ended at some moment.
class TransactionSnapshot {
 public:
  // Reads the text of a txid_snapshot.
  [[nodiscard]] static std::optional<TransactionSnapshot> read(std::string_view text);

  // `xid` must be recent, as it lacks its epoch.
  [[nodiscard]] bool has_ended(std::uint32_t xid) const;
  [[nodiscard]] std::uint64_t oldest_running() const { return xmin_; }
  bool operator==(const TransactionSnapshot&) const = default;

 private:
  std::uint64_t xmin_ = 0;
  std::uint64_t xmax_ = 0;
  std::vector<std::uint32_t> running_;
};

// What the server says of itself in one statement.
struct Sample {
  // It changes whenever the server analyses the statement anew, as it does after DDL.
  std::string analysed_at;
  bool has_new_objects = false;  // The catalog has something that the tripwire's SQL does not know.
  std::string snapshot_text;
  TransactionSnapshot snapshot;
  // Every commit that the snapshot shows ends at or before this position.
  Lsn inserted = 0;
  Lsn flushed = 0;
  std::string configured_at;  // When the server last read its files.
  // These two stand for what neither the feed nor the tripwire shows. They are empty if no
  // transaction has ended since the snapshot that the statement was given.
  std::string rights;  // As session::Own::kReadRights gives it.
  std::string other_catalogs;
};

// What the server tells once.
struct ServerFacts {
  std::uint64_t wal_block_size = 0;
  std::uint64_t wal_segment_size = 0;
  std::string publication_version;  // It changes with each ALTER PUBLICATION.
};

// Fails with a sentence for the operator if the server or the publication cannot serve a cache.
[[nodiscard]] std::string server_facts_query(std::string_view publication);
[[nodiscard]] Result<ServerFacts> read_server_facts(std::string_view row);

// Prepares the statement that sample_query() runs.
[[nodiscard]] std::string prepare_sample(const catalog::TripwireSql& tripwire,
                                         std::string_view rights_expression);
[[nodiscard]] std::string sample_query(std::string_view last_snapshot);
[[nodiscard]] std::optional<Sample> read_sample(std::string_view row, const ServerFacts& facts);

// Its value changes with any DDL or GRANT that the tripwire shows, and never comes back to an
// earlier one unless the catalog does. ANALYZE and VACUUM leave it alone.
[[nodiscard]] std::string_view catalog_fingerprint_query();

// What the server says of the feed's replication slot.
struct SlotState {
  Lsn flushed = 0;                 // How far the feed could have got.
  std::uint64_t held_bytes = 0;    // The WAL that the server keeps for the slot.
  std::uint64_t max_wal_size = 0;  // About so much it may keep anyway.
  // Whether synchronous_standby_names would take the feed's connection for a standby.
  bool counts_as_standby = false;
};

// It gives no row if the server lacks the slot.
[[nodiscard]] std::string slot_query(std::string_view slot);
[[nodiscard]] std::optional<SlotState> read_slot_state(std::string_view row);

}  // namespace pgbraid::cache
