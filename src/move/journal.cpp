#include "journal.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "pgbraid/base/text.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::move {
namespace {

using sql::quote_literal;

// In the order of State.
constexpr std::array<std::string_view, 6> kStateNames = {
    "copying", "streaming", routing::kCutoverState, "switched", "moved", "aborting"};

// Every shard has the same tables, of which only the home shard uses `moves`. A change to them, or
// to the lines of read_placements(), needs a new routing::kPlacementFormat.
constexpr std::string_view kTablesSql = R"sql(
CREATE SCHEMA IF NOT EXISTS pgbraid;
GRANT USAGE ON SCHEMA pgbraid TO PUBLIC;
CREATE TABLE pgbraid.placement_format (version int PRIMARY KEY, revision int NOT NULL);
INSERT INTO pgbraid.placement_format VALUES ({format}, 1);
CREATE TABLE pgbraid.placements (
  tenant_key text PRIMARY KEY, shard text NOT NULL, move bigint NOT NULL);
CREATE TABLE pgbraid.moves (
  id bigint PRIMARY KEY, tenant_keys text[] NOT NULL, source text NOT NULL, target text NOT NULL,
  state text NOT NULL, slot text, changed_at timestamptz NOT NULL, pause_until timestamptz);
CREATE TABLE pgbraid.fences (tenant_key text PRIMARY KEY, closed boolean NOT NULL);
CREATE TABLE pgbraid.markers (move bigint, mark bigint, seen boolean, PRIMARY KEY (move, mark));
-- With no policy, this keeps out even a role to which default privileges have given the tables.
ALTER TABLE pgbraid.placement_format ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgbraid.placements ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgbraid.moves ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgbraid.fences ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgbraid.markers ENABLE ROW LEVEL SECURITY;

CREATE FUNCTION pgbraid.read_placements(known_revision int, await_cutover boolean)
RETURNS SETOF text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF await_cutover THEN LOCK TABLE pgbraid.fences IN ROW SHARE MODE; END IF;
  RETURN QUERY SELECT line FROM (
    SELECT 1, 0, concat_ws(E'\t', 'format', version, revision) FROM pgbraid.placement_format
    UNION ALL
    SELECT 2, id, concat_ws(E'\t', 'move', id, state, source, target, coalesce(slot, ''), running,
                            running AND coalesce(pause_until > clock_timestamp(), false))
      FROM pgbraid.moves, LATERAL (SELECT slot IS NOT NULL AND EXISTS (
        SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database
         WHERE d.datname = current_database() AND l.locktype = 'advisory' AND l.granted
           AND l.classid = {mover} AND l.objid = id % 1000000000 + 1)) mover (running)
    UNION ALL
    SELECT 3, id, concat_ws(E'\t', 'tenant', id, unnest(tenant_keys)) FROM pgbraid.moves
    UNION ALL
    SELECT 4, 0, concat_ws(E'\t', 'placement', move, shard, tenant_key) FROM pgbraid.placements
     WHERE (SELECT revision FROM pgbraid.placement_format) <> known_revision
    UNION ALL
    SELECT 5, 0, concat_ws(E'\t', 'slot', coalesce(pg_current_wal_lsn() - restart_lsn, 0), slot_name)
      FROM pg_replication_slots WHERE slot_name LIKE 'pgbraid\_move\_%' AND NOT pg_is_in_recovery()
  ) lines (part, id, line) ORDER BY part, id;
END $$;
GRANT EXECUTE ON FUNCTION pgbraid.read_placements(int, boolean) TO PUBLIC;
)sql";

// A shard made from another's `pg_dump --schema-only` has the tables without their rows, and that
// shard's fence.
constexpr const char* kDropCopySql = R"(
DROP FUNCTION IF EXISTS pgbraid.fence, pgbraid.is_fenced, pgbraid.read_placements CASCADE;
DROP TABLE pgbraid.placement_format, pgbraid.placements, pgbraid.moves, pgbraid.fences,
           pgbraid.markers)";

constexpr std::string_view kNextRevisionSql =
    "UPDATE pgbraid.placement_format SET revision = revision + 1 RETURNING revision";

std::string tenants_literal(const Strings& tenants) {
  return quote_literal(array_of(tenants)) + "::text[]";
}

routing::PlacementReading read_tables(Connection& shard) {
  if (shard.query(std::string(routing::kHasPlacementsSql)).empty()) return {};
  auto reading = routing::parse_placements(shard.column(routing::read_placements_sql(0, true)));
  if (!reading) throw Failure(fmt::format("shard {}: {}", shard.shard(), reading.error()));
  return std::move(*reading);
}

}  // namespace

std::string Move::object_name() const { return fmt::format("pgbraid_move_{}", id); }

std::string Move::describe() const {
  const std::string others =
      tenants.size() > 1 ? fmt::format(" and {} more", tenants.size() - 1) : "";
  return fmt::format("tenant {:?}{} from {} to {}", tenants.front(), others, source, target);
}

bool has_tables(Connection& shard) { return read_tables(shard).revision > 0; }

void install_tables(Connection& shard) {
  if (has_tables(shard)) return;
  if (!shard.query(std::string(routing::kHasPlacementsSql)).empty()) shard.alter(kDropCopySql);
  shard.query(fmt::format(kTablesSql, fmt::arg("format", routing::kPlacementFormat),
                          fmt::arg("mover", routing::move_lock::kMover)));
}

routing::PlacementTable stored_placements(Connection& shard) {
  return read_tables(shard).placements;
}

std::string placing_sql(const Move& move) {
  return fmt::format(
      "INSERT INTO pgbraid.placements AS p SELECT unnest({}), {}, {} ON CONFLICT (tenant_key) "
      "DO UPDATE SET shard = excluded.shard, move = excluded.move WHERE p.move < excluded.move; {}",
      tenants_literal(move.tenants), quote_literal(move.target), move.id, kNextRevisionSql);
}

std::vector<Move> Journal::moves() {
  std::vector<Move> moves;
  for (routing::MoveStatus& stored : read_tables(home_).moves) {
    const auto* const name = std::ranges::find(kStateNames, stored.state);
    if (name == kStateNames.end()) throw Failure("a move has the unknown state " + stored.state);
    moves.push_back({stored.id, std::move(stored.tenants), stored.source, stored.target,
                     static_cast<State>(name - kStateNames.begin())});
  }
  return moves;
}

void Journal::commit(const std::string& sql) {
  revision_ = static_cast<int>(home_.number(
      fmt::format("{}; NOTIFY {}; {}", sql, routing::kPlacementChannel, kNextRevisionSql)));
}

// Ids follow the clock, so that they go on rising if another shard becomes the home shard.
void Journal::add(Move& move) {
  move.id = home_.number(
      "SELECT greatest((SELECT max(id) + 1 FROM pgbraid.moves), "
      "(SELECT max(move) + 1 FROM pgbraid.placements), (extract(epoch FROM now()) * 1000)::int8)");
  commit(fmt::format("INSERT INTO pgbraid.moves VALUES ({}, {}, {}, {}, '{}', '{}', now())",
                     move.id, tenants_literal(move.tenants), quote_literal(move.source),
                     quote_literal(move.target), kStateNames[0], move.object_name()));
}

// The advisory lock shows which move this process is running.
void Journal::set_state(Move& move, State state, std::chrono::milliseconds pause) {
  commit(fmt::format(
      "SELECT pg_advisory_lock({mover}, ({id} % 1000000000 + 1)::int); {placing}; "
      "UPDATE pgbraid.moves SET state = '{state}', slot = {slot}, changed_at = clock_timestamp(), "
      "pause_until = clock_timestamp() + nullif({pause}, 0) * interval '1 ms' WHERE id = {id}",
      fmt::arg("mover", routing::move_lock::kMover), fmt::arg("id", move.id),
      fmt::arg("placing", state == State::kSwitched ? placing_sql(move) : ""),
      fmt::arg("state", kStateNames.at(static_cast<std::size_t>(state))),
      fmt::arg("slot", state == State::kMoved ? "NULL" : "slot"),
      fmt::arg("pause", pause.count())));
  move.state = state;
}

void Journal::remove(const Move& move) {
  commit(fmt::format("DELETE FROM pgbraid.moves WHERE id = {}", move.id));
}

void Journal::note_purged(const Move& move, const Strings& tenants) {
  commit(
      fmt::format("UPDATE pgbraid.moves SET tenant_keys = ARRAY(SELECT unnest(tenant_keys) EXCEPT "
                  "SELECT unnest({0}) ORDER BY 1) WHERE id = {1}; "
                  "DELETE FROM pgbraid.moves WHERE id = {1} AND cardinality(tenant_keys) = 0",
                  tenants_literal(tenants), move.id));
}

std::chrono::milliseconds Journal::time_in_state(const Move& move) {
  return std::chrono::milliseconds(
      home_.number("SELECT (extract(epoch FROM clock_timestamp() - changed_at) * 1000)::int8 "
                   "FROM pgbraid.moves WHERE id = $1",
                   {std::to_string(move.id)}));
}

}  // namespace pgbraid::move
