#include "sequences.h"

#include <fmt/format.h>

#include <map>

#include "pgbraid/base/text.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::move {
namespace {

// Each sequence that fills a column of the tables, or that lies in their schemas and belongs to no
// table. Then its table and integer column, whether that is part of a key which does not name the
// tenant, and its step and a value of it.
constexpr const char* kSequencesSql = R"(
WITH uses (seq, rel, attnum) AS (
  SELECT d.refobjid, a.adrelid, a.adnum::int FROM pg_attrdef a JOIN pg_depend d
      ON d.classid = 'pg_attrdef'::regclass AND d.objid = a.oid AND d.refclassid = 'pg_class'::regclass
  UNION SELECT objid, refobjid, refobjsubid FROM pg_depend
   WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i'))
SELECT s.seqrelid::regclass::text, u.rel::regclass::text, quote_ident(a.attname),
       EXISTS (SELECT FROM pg_index i WHERE i.indrelid = u.rel AND i.indisunique
                  AND u.attnum = ANY (i.indkey) AND NOT EXISTS (SELECT FROM pg_attribute
                  WHERE attrelid = u.rel AND attnum = ANY (i.indkey) AND quote_ident(attname) = $2)),
       s.seqincrement, coalesce(pg_sequence_last_value(s.seqrelid), s.seqstart)
  FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid LEFT JOIN uses u ON u.seq = s.seqrelid
  LEFT JOIN pg_attribute a ON a.attrelid = u.rel AND a.attnum = u.attnum
        AND a.atttypid = ANY ('{int2,int4,int8}'::regtype[])
 WHERE u.rel = ANY ($1::regclass[]) OR u.rel IS NULL
   AND c.relnamespace IN (SELECT relnamespace FROM pg_class WHERE oid = ANY ($1::regclass[]))
 ORDER BY 1)";

// Whether this sequence can give a value that one with step $2, now at $3, will give too.
constexpr const char* kMeetsSql = R"(
SELECT $3::numeric + $2::int8 BETWEEN seqmin AND seqmax AND
       (coalesce(pg_sequence_last_value(seqrelid), seqstart) - $3::numeric) % gcd(seqincrement, $2) = 0
  FROM pg_sequence WHERE seqrelid = to_regclass($1))";

// How many values each sequence must skip to pass its goal. One whose range ends before the goal
// can never meet it. An unused sequence may have been restarted anywhere, so one value is drawn.
constexpr const char* kStepsSql = R"(
SELECT name, steps, last + steps * seqincrement
  FROM unnest($1::text[], $2::text[]) w (name, goal) JOIN pg_sequence ON seqrelid = name::regclass,
       LATERAL (SELECT coalesce(pg_sequence_last_value(seqrelid), nextval(seqrelid)) OFFSET 0) l (last),
       LATERAL (SELECT ceil((nullif(goal, '')::numeric - last) / seqincrement)) s (steps)
 WHERE steps > 0 AND last + (steps + 1) * seqincrement BETWEEN seqmin AND seqmax)";

// Up to this many values are skipped by drawing them, which takes no lock.
constexpr std::int64_t kMostDraws = 100'000;
constexpr int kLeap = 1'000'000;

}  // namespace

Sequences::Sequences(Connection& source, Connection& target, const Tables& tables)
    : source_(source), target_(target) {
  const std::string column = tables.empty() ? "" : tables.front().column;
  Strings names;
  for (const Strings& row : source.query(kSequencesSql, {names_of(tables), column})) {
    const std::string& name = row[0];
    const std::string meets = target.value(kMeetsSql, {name, row[4], row[5]});
    if (meets.empty()) {
      missing_.push_back(name);
      continue;
    }
    if (names.empty() || names.back() != name) {
      names.push_back(name);
      sequences_.push_back({name, "NULL::int8"});
    }
    Sequence& sequence = sequences_.back();
    sequence.collides |= !column.empty() && row[3] == "t" && meets == "t";
    const auto table = std::ranges::find(tables, row[1], &Table::name);
    if (table != tables.end() && !row[2].empty() && !row[4].starts_with('-')) {
      sequence.largest_sql = fmt::format("greatest({}, (SELECT max({}) FROM {}))",
                                         sequence.largest_sql, row[2], table->rows());
    }
  }
  names_ = array_of(names);
}

Strings Sequences::colliding() const {
  Strings names;
  for (const Sequence& sequence : sequences_) {
    if (sequence.collides) names.push_back(sequence.name);
  }
  return names;
}

Strings Sequences::last_values() {
  return source_.column("SELECT pg_sequence_last_value(unnest($1::regclass[]))", {names_});
}

// A leap takes no more than a quarter of the values that are left.
void Sequences::make_room() {
  Strings goals;
  for (const Sequence& sequence : sequences_) {
    goals.push_back(source_.value(
        fmt::format("SELECT top + least({}, (seqmax - top) / 4) * (seqincrement > 0)::int FROM "
                    "pg_sequence, greatest(pg_sequence_last_value(seqrelid), {}) top "
                    "WHERE seqrelid = $1::regclass",
                    sequence.collides ? kLeap : 0, sequence.largest_sql),
        {sequence.name}));
  }
  advance(goals);
}

void Sequences::catch_up() { advance(last_values()); }

// setval alone could undo a nextval that ran just before it. ALTER SEQUENCE locks those out.
void Sequences::advance(const Strings& goals) {
  std::string draws;
  for (const Strings& row : target_.query(kStepsSql, {names_, array_of(goals)})) {
    const std::string name = sql::quote_literal(row[0]);
    if (parse_integer<std::int64_t>(row[1]).value_or(kMostDraws) < kMostDraws) {
      draws += fmt::format("SELECT count(nextval({})) FROM generate_series(1, {});", name, row[1]);
      continue;
    }
    const std::string step = target_.value(
        "SELECT seqincrement FROM pg_sequence WHERE seqrelid = $1::regclass", {row[0]});
    target_.alter(
        fmt::format("ALTER SEQUENCE {0} INCREMENT BY {1}; SELECT setval({2}, {3}) "
                    "WHERE ({3}::numeric - pg_sequence_last_value({2})) * {1} > 0",
                    row[0], step, name, row[2]));
  }
  if (!draws.empty()) target_.query(draws);
}

}  // namespace pgbraid::move
