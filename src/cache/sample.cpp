#include "pgbraid/cache/sample.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/base/text.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::cache {
namespace {

std::vector<std::string> split(std::string_view text, char separator) {
  return absl::StrSplit(absl::string_view(text.data(), text.size()), separator);
}

// When a record has filled its page, the insert position is past the next page's header, where the
// feed will not be until another record is written.
Lsn without_page_header(Lsn position, const ServerFacts& facts) {
  constexpr Lsn kShortHeader = 24;
  constexpr Lsn kLongHeader = 40;  // The first page of a segment has this.
  if (position % facts.wal_segment_size == kLongHeader) return position - kLongHeader;
  return position % facts.wal_block_size == kShortHeader ? position - kShortHeader : position;
}

}  // namespace

std::optional<TransactionSnapshot> TransactionSnapshot::read(std::string_view text) {
  const std::vector<std::string> parts = split(text, ':');
  if (parts.size() != 3) return std::nullopt;
  const auto xmin = parse_integer<std::uint64_t>(parts[0]);
  const auto xmax = parse_integer<std::uint64_t>(parts[1]);
  if (!xmin || !xmax) return std::nullopt;
  TransactionSnapshot snapshot;
  snapshot.xmin_ = *xmin;
  snapshot.xmax_ = *xmax;
  if (parts[2].empty()) return snapshot;
  for (const std::string& item : split(parts[2], ',')) {
    const auto xid = parse_integer<std::uint64_t>(item);
    if (!xid) return std::nullopt;
    snapshot.running_.push_back(static_cast<std::uint32_t>(*xid));
  }
  std::ranges::sort(snapshot.running_);
  return snapshot;
}

bool TransactionSnapshot::has_ended(std::uint32_t xid) const {
  const bool older = static_cast<std::int32_t>(xid - static_cast<std::uint32_t>(xmax_)) < 0;
  return older && !std::ranges::binary_search(running_, xid);
}

// pg_publication_namespace came with PostgreSQL 15.
std::string server_facts_query(std::string_view publication) {
  return fmt::format(R"(
SELECT concat_ws('|', current_setting('wal_block_size'),
  (SELECT setting FROM pg_settings WHERE name = 'wal_segment_size'),
  md5(concat((SELECT concat(p.oid, ':', p.xmin, ARRAY(
      SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid ORDER BY 1),
    CASE WHEN to_regclass('pg_publication_namespace') IS NOT NULL THEN query_to_xml(
      format('SELECT oid FROM pg_publication_namespace WHERE pnpubid = %s ORDER BY 1', p.oid),
      false, true, '') END) FROM pg_publication AS p WHERE pubname = {0}))),
  CASE WHEN pg_is_in_recovery() THEN 'the server is a standby'
       WHEN current_setting('wal_level') <> 'logical' THEN 'wal_level is not logical'
       ELSE coalesce((SELECT CASE WHEN pubinsert AND pubupdate AND pubdelete AND pubtruncate THEN ''
                        ELSE 'the publication leaves out inserts, updates, deletes or truncates' END
                      FROM pg_publication WHERE pubname = {0}), 'the publication does not exist')
  END))",
                     sql::quote_literal(publication));
}

Result<ServerFacts> read_server_facts(std::string_view row) {
  std::vector<std::string> fields = split(row, '|');
  fields.resize(4);
  if (!fields[3].empty()) return fail(fields[3]);
  ServerFacts facts{parse_integer<std::uint64_t>(fields[0]).value_or(0),
                    parse_integer<std::uint64_t>(fields[1]).value_or(0), fields[2]};
  if (facts.wal_block_size == 0 || facts.wal_segment_size == 0)
    return fail("the server does not tell the size of its WAL pages");
  return facts;
}

// The constant 'now' is read when the statement is analysed. The snapshot is taken before the
// positions are read. The catalogs that are polled are those whose changes do not make the server
// analyse a statement anew, and the functions, as the tripwire leaves out those that are built in
// or an extension's. One whose xmin is still 1 has never been changed. A text search
// configuration's mappings are many, but a change to them rewrites its few dependencies; only
// `simple`, which is 3748, has none.
std::string prepare_sample(const catalog::TripwireSql& tripwire,
                           std::string_view rights_expression) {
  return fmt::format(R"(
DEALLOCATE ALL; SET plan_cache_mode = force_generic_plan; SET jit = off;
PREPARE sample(text) AS SELECT concat_ws('|', 'now'::timestamptz, {0}, txid_current_snapshot(),
  pg_current_wal_insert_lsn() - '0/0', pg_current_wal_flush_lsn() - '0/0', pg_conf_load_time(),
  CASE WHEN txid_current_snapshot()::text = $1 THEN '|' ELSE concat({1}, '|', (
    SELECT concat(count(*), ':', sum(hashint8extended(xmin::text::int8, 0))) FROM (
      SELECT xmin FROM pg_enum
      UNION ALL SELECT xmin FROM pg_publication
      UNION ALL SELECT xmin FROM pg_db_role_setting
      UNION ALL SELECT xmin FROM pg_collation WHERE oid >= 16384
      UNION ALL SELECT xmin FROM pg_proc
        WHERE NOT xmin = '1' AND NOT pg_is_other_temp_schema(pronamespace)
      UNION ALL SELECT xmin FROM pg_type WHERE oid = ANY (ARRAY(SELECT enumtypid FROM pg_enum
        UNION ALL SELECT rngtypid FROM pg_range WHERE rngtypid >= 16384))
      UNION ALL SELECT xmin FROM pg_cast WHERE oid >= 16384
      UNION ALL SELECT xmin FROM pg_ts_dict
      UNION ALL SELECT xmin FROM pg_ts_config
      UNION ALL SELECT xmin FROM pg_ts_config_map WHERE mapcfg = 3748
      UNION ALL SELECT xmin FROM pg_depend WHERE classid = 'pg_ts_config'::regclass
      UNION ALL SELECT xmin FROM pg_database WHERE datname = current_database()) AS polled))
  END), {2})",
                     tripwire.additions, rights_expression, tripwire.watch);
}

std::string sample_query(std::string_view last_snapshot) {
  return fmt::format("EXECUTE sample({})", sql::quote_literal(last_snapshot));
}

std::optional<Sample> read_sample(std::string_view row, const ServerFacts& facts) {
  const std::vector<std::string> fields = split(row, '|');
  if (fields.size() != 8) return std::nullopt;
  auto snapshot = TransactionSnapshot::read(fields[2]);
  const auto inserted = parse_integer<Lsn>(fields[3]);
  const auto flushed = parse_integer<Lsn>(fields[4]);
  if (!snapshot || !inserted || !flushed) return std::nullopt;
  return Sample{.analysed_at = fields[0],
                .has_new_objects = fields[1] != "f",
                .snapshot_text = fields[2],
                .snapshot = std::move(*snapshot),
                .inserted = without_page_header(*inserted, facts),
                .flushed = *flushed,
                .configured_at = fields[5],
                .rights = fields[6],
                .other_catalogs = fields[7]};
}

// A row's xmin changes with each update but those of ANALYZE and VACUUM, which are made in place.
std::string_view catalog_fingerprint_query() {
  return R"(
WITH temporary AS (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_(toast_)?temp_'),
  relations AS (SELECT oid, xmin FROM pg_class WHERE relpersistence <> 't')
SELECT concat(count(*), ':', sum(hashint8extended(xmin::text::int8, 0)))
FROM (SELECT xmin FROM relations
  UNION ALL SELECT xmin FROM pg_attribute
    WHERE attrelid >= 16384 AND attrelid IN (SELECT oid FROM relations)
  UNION ALL SELECT xmin FROM pg_namespace WHERE oid NOT IN (TABLE temporary)
  UNION ALL SELECT xmin FROM pg_type WHERE typnamespace NOT IN (TABLE temporary)
  UNION ALL SELECT xmin FROM pg_proc WHERE pronamespace NOT IN (TABLE temporary)
  UNION ALL SELECT xmin FROM pg_constraint WHERE connamespace NOT IN (TABLE temporary)
  UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class IN (SELECT oid FROM relations)
  UNION ALL SELECT xmin FROM pg_attrdef WHERE adrelid IN (SELECT oid FROM relations)
  UNION ALL SELECT xmin FROM pg_policy
  UNION ALL SELECT xmin FROM pg_inherits
  UNION ALL SELECT xmin FROM pg_operator
  UNION ALL SELECT xmin FROM pg_cast) AS definitions)";
}

std::string slot_query(std::string_view slot) {
  return fmt::format(R"(
SELECT concat_ws('|', pg_current_wal_flush_lsn() - '0/0',
  greatest(pg_current_wal_lsn() - restart_lsn, 0), pg_size_bytes(current_setting('max_wal_size')),
  current_setting('synchronous_standby_names') ~* '[*]|pgbraid')
FROM pg_replication_slots WHERE slot_name = {})",
                     sql::quote_literal(slot));
}

std::optional<SlotState> read_slot_state(std::string_view row) {
  const std::vector<std::string> fields = split(row, '|');
  if (fields.size() != 4) return std::nullopt;
  const auto number = [&fields](std::size_t index) {
    return parse_integer<std::uint64_t>(fields[index]).value_or(0);
  };
  return SlotState{number(0), number(1), number(2), fields[3] != "f"};
}

}  // namespace pgbraid::cache
