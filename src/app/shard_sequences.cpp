#include <fmt/format.h>

#include <map>
#include <numeric>
#include <set>

#include "pgbraid/base/text.h"
#include "pgbraid/sql/quote.h"
#include "shard_check.h"

namespace pgbraid::app {
namespace {

// Interleaved sequences leave room for this many shards, or for a multiple of it.
constexpr std::int64_t kLeastStride = 10;
// The values that a shard may draw between the check and the running of its SQL.
constexpr std::int64_t kMostHeadroom = 1'000'000;
// Sequences that are this far apart were put there on purpose.
constexpr std::int64_t kFarApart = 500'000'000;

// Gives a row for each sequence and each table that draws on it. The last column says whether that
// table lacks the column $1.
constexpr std::string_view kSequencesQuery = R"(
SELECT s.oid::regclass, n.nspname, seqincrement, seqstart, seqmin, seqmax, seqcycle,
  has_sequence_privilege(s.oid, 'SELECT, USAGE'),
  CASE WHEN has_sequence_privilege(s.oid, 'SELECT, USAGE') THEN pg_sequence_last_value(s.oid) END,
  (SELECT nspname FROM pg_namespace WHERE oid = t.relnamespace), t.relname,
  t.oid IS NOT NULL AND NOT EXISTS (
    SELECT FROM pg_attribute WHERE attrelid = t.oid AND attname IN ($1::text, lower($1::text)))
FROM pg_sequence JOIN pg_class AS s ON s.oid = seqrelid
JOIN pg_namespace AS n ON n.oid = s.relnamespace
LEFT JOIN LATERAL (
  SELECT refobjid FROM pg_depend
  WHERE (classid, objid, refclassid) = ('pg_class'::regclass, s.oid, 'pg_class'::regclass)
  UNION SELECT adrelid FROM pg_depend JOIN pg_attrdef AS d ON d.oid = objid
  WHERE (classid, refclassid, refobjid) = ('pg_attrdef'::regclass, 'pg_class'::regclass, s.oid)
) AS users (oid) ON true
LEFT JOIN pg_class AS t ON t.oid = users.oid AND NOT t.relispartition
WHERE {} AND (users.oid IS NULL OR t.oid IS NOT NULL))";

// One sequence on one shard. A descending one is mirrored, so that every sequence ascends.
struct ShardSequence {
  std::size_t shard = 0;
  bool descending = false;
  bool cycles = false;
  std::int64_t increment = 1;
  std::int64_t position = 0;  // The last value drawn, or the first if none has been.
  std::int64_t lowest = 0;    // Of the values that it may still give.
  std::int64_t highest = 0;

  [[nodiscard]] std::int64_t residue(std::int64_t modulus) const {
    return (position % modulus + modulus) % modulus;
  }
};
using SequenceCopies = std::vector<ShardSequence>;

enum class Collision : std::uint8_t { kNever, kOneDay, kPossible };

Collision collision_between(const ShardSequence& a, const ShardSequence& b) {
  if (a.descending != b.descending) return Collision::kNever;
  const std::int64_t modulus = a.cycles || b.cycles ? 1 : std::gcd(a.increment, b.increment);
  if (a.residue(modulus) != b.residue(modulus) || a.highest < b.lowest || b.highest < a.lowest)
    return Collision::kNever;
  const auto [low, high] = std::minmax(a.lowest, b.lowest);
  return high / 2 - low / 2 >= kFarApart / 2 ? Collision::kOneDay : Collision::kPossible;
}

Collision worst_collision(const SequenceCopies& copies) {
  Collision worst = Collision::kNever;
  for (std::size_t i = 0; i < copies.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j)
      worst = std::max(worst, collision_between(copies[i], copies[j]));
  }
  return worst;
}

ShardSequence read_sequence(std::size_t shard, const std::vector<std::string>& row,
                            TestConnection& connection) {
  const bool descending = row.at(2).starts_with('-');
  const auto number = [descending](const std::string& text) {
    const std::int64_t value = parse_integer<std::int64_t>(text).value_or(0);
    return descending ? -std::max(value, -INT64_MAX) : value;
  };
  // After a RESTART, only the sequence itself shows where it stands.
  const std::string position =
      row.at(8).empty() ? connection.query("SELECT last_value FROM " + row[0]).value_or(row[3])
                        : row[8];
  const bool cycles = row[6] == "t";
  return {.shard = shard,
          .descending = descending,
          .cycles = cycles,
          .increment = number(row[2]),
          .position = number(position),
          .lowest = number(cycles ? row[descending ? 5 : 4] : position),
          .highest = number(row[descending ? 4 : 5])};
}

// Whether the rows that get its values may one day come together on one shard.
bool numbers_tenants_rows(const config::Database& database, const std::vector<std::string>& row) {
  if (database.tenant_from == "search_path" && row[1] != "public") return false;
  return database.tenant_column.empty() ||
         (row.at(11) != "t" && !database.is_home_table(row[9], row[10]));
}

// Adds to each shard's SQL what gives its copy a remainder of its own, above every value so far.
// Copies that have one already are left alone, so a new shard changes no other. Returns false if
// the sequence is not one that can be interleaved.
bool interleave(const std::string& name, const SequenceCopies& copies,
                std::vector<std::string>& sql) {
  const std::int64_t count = std::ssize(copies);
  const std::int64_t stride = copies.front().increment >= count
                                  ? copies.front().increment
                                  : (count + kLeastStride - 1) / kLeastStride * kLeastStride;
  const std::int64_t top = std::ranges::max(copies, {}, &ShardSequence::position).position;
  const std::int64_t limit = std::ranges::min(copies, {}, &ShardSequence::highest).highest;
  const auto is_odd = [](const ShardSequence& copy) { return copy.descending || copy.cycles; };
  if (std::ranges::any_of(copies, is_odd) || top < 0 || (limit - top) / 4 < stride) return false;
  const std::int64_t floor = top + std::min(kMostHeadroom, (limit - top) / 100);

  std::set<std::int64_t> taken;
  std::vector<std::size_t> to_change;
  for (const ShardSequence& copy : copies) {
    if (copy.increment != stride || !taken.insert(copy.residue(stride)).second)
      to_change.push_back(copy.shard);
  }
  std::int64_t residue = 0;
  for (const std::size_t shard : to_change) {
    while (!taken.insert(residue).second) ++residue;
    // The ALTER keeps others from drawing until the transaction ends.
    sql[shard] += fmt::format(
        "ALTER SEQUENCE {0} INCREMENT BY {1}; SELECT setval({2}, (greatest(last_value, {3}) / {1} "
        "+ 1) * {1} + {4}) FROM {0};\n",
        name, stride, sql::quote_literal(name), floor, residue);
  }
  return true;
}

}  // namespace

void compare_sequences(const config::Database& database, std::span<ShardSession> shards,
                       CheckReport& report) {
  std::map<std::string, SequenceCopies> sequences;
  std::set<std::string> unread;
  for (std::size_t shard = 0; shard < shards.size(); ++shard) {
    TestConnection& connection = shards[shard].connection;
    const auto rows = connection.rows(fmt::format(kSequencesQuery, kIsUsersSchema),
                                      database.tenant_column.c_str());
    if (!rows)
      return report.problem(
          fmt::format("the sequences of {}: {}", shards[shard].name, rows.error()));
    for (const auto& row : *rows) {
      if (!numbers_tenants_rows(database, row)) continue;
      if (row[7] != "t") unread.insert(row[0]);
      SequenceCopies& copies = sequences[row[0]];
      if (copies.empty() || copies.back().shard != shard)
        copies.push_back(read_sequence(shard, row, connection));
    }
  }

  std::vector<std::string> colliding;
  std::vector<std::string> sql(shards.size());
  std::string by_hand;
  for (const auto& [name, copies] : sequences) {
    const Collision collision = unread.contains(name) ? Collision::kNever : worst_collision(copies);
    if (collision == Collision::kOneDay) {
      report.warning(fmt::format(
          "sequence {} has values far apart on the shards, but no MAXVALUE keeps them so", name));
    }
    if (collision != Collision::kPossible) continue;
    colliding.push_back(name);
    if (!interleave(name, copies, sql))
      by_hand += fmt::format(
          "-- {} cycles, descends or is nearly used up: give it a range of its own "
          "on each shard.\n",
          name);
  }
  if (!unread.empty()) {
    report.warning(
        fmt::format("these sequences could collide, but were not compared, as that needs "
                    "SELECT on them: {}",
                    fmt::join(unread, ", ")));
  } else if (colliding.empty()) {
    report.ok("no sequence of tenants' rows is about to give the same value on two shards");
  }
  if (colliding.empty()) return;
  std::string remedy = "interleave them with this SQL, as their owner\n" + by_hand;
  for (std::size_t shard = 0; shard < shards.size(); ++shard) {
    if (!sql[shard].empty())
      remedy += fmt::format("-- On {}:\nBEGIN;\n{}COMMIT;\n", shards[shard].name, sql[shard]);
  }
  remedy.pop_back();
  report.problem(
      fmt::format("these sequences could collide, giving the same value on two shards: {}",
                  fmt::join(colliding, ", ")),
      remedy);
}

}  // namespace pgbraid::app
