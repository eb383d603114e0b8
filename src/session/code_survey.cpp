#include "pgbraid/session/code_survey.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/sql/qualify.h"

namespace pgbraid::session {
namespace {

// What is learnt can be learnt again, so a full table starts afresh, and a full list drops its
// oldest.
constexpr std::size_t kMostShapesSurveyed = 10'000;
constexpr std::size_t kMostNamesLearnt = 64;
constexpr std::size_t kMostPrefixesLearnt = 8;

// Objects made after initdb have an OID of 16384 or more. OID 2078 is set_config, and 2077 and 3294
// are current_setting. A node tree shows a text constant as its bytes, after four of length.
constexpr std::string_view kSurvey = R"sql(
WITH chosen (id) AS (
  (SELECT oid FROM pg_proc WHERE oid >= 16384::oid ORDER BY oid DESC LIMIT {1})
  UNION SELECT evtfoid FROM pg_event_trigger
  UNION SELECT named.oid FROM unnest(string_to_array({0}, ' ')) AS n, LATERAL (
    SELECT oid FROM pg_proc WHERE proname = n::name AND oid >= 16384::oid LIMIT 2) AS named
), functions (body, tree) AS (
  SELECT prosrc COLLATE "pg_catalog"."C", CASE WHEN prosrc = '' THEN to_jsonb(p) ->> 'prosqlbody' END
  FROM pg_proc AS p WHERE oid = ANY (ARRAY(SELECT id FROM chosen))
), trees (tree) AS (
  (SELECT concat(ev_qual, ev_action) FROM pg_rewrite WHERE oid >= 16384::oid
   ORDER BY oid DESC LIMIT {1})
  UNION ALL (SELECT concat(polqual, polwithcheck) FROM pg_policy ORDER BY oid DESC LIMIT {1})
  UNION ALL (SELECT adbin::text FROM pg_attrdef ORDER BY oid DESC LIMIT {1})
  UNION ALL (SELECT conbin::text FROM pg_constraint ORDER BY oid DESC LIMIT {1})
  UNION ALL (SELECT tgqual::text FROM pg_trigger ORDER BY oid DESC LIMIT {1})
  UNION ALL SELECT tree FROM functions
), findings (finding, name) AS (
  SELECT CASE WHEN found[1] IS NULL THEN 'a' ELSE 'r' END, translate(found[2], '"', '')
  FROM (SELECT DISTINCT body FROM functions) AS f, regexp_matches(body,
    '(?:(?:set_config|(current_setting))"?[[:space:]]*[(][[:space:](]*(?:cast[[:space:](]*)?'
    '(?:e?''+|[$][a-z_]*[$])|[[:<:]](?:re)?set[[:space:]]+(?:(?:local|session)[[:space:]]+)?)'
    '("?[a-z_][a-z0-9_]*"?(?:[.]"?[a-z_][a-z0-9_]*"?)*)', 'gi') AS found
  UNION ALL SELECT 'p', found[1]
  FROM (SELECT body FROM functions WHERE body ~* 'set_config|''[[:space:]]*set ') AS f,
    regexp_matches(body, '['' ]([a-z_][a-z0-9_]*[.](?:[a-z0-9_.]*[_.])?)[''%]', 'gi') AS found
  UNION ALL SELECT 'l', 'l' FROM functions WHERE body ~* 'advisory(?!_xact|_unlock)'
  UNION ALL SELECT CASE WHEN found[1] = '2078' THEN 'a' ELSE 'r' END,
    (SELECT string_agg(chr(byte::int4), '' ORDER BY place)
     FROM unnest(string_to_array(found[2], ' ')) WITH ORDINALITY AS bytes (byte, place)
     WHERE place > 4 AND byte ~ '^([3-9][0-9]|1[01][0-9]|12[0-6])$')
  FROM (SELECT tree FROM trees WHERE strpos(tree, ':funcid 207') > 0
                                  OR strpos(tree, ':funcid 3294') > 0) AS t,
    regexp_matches(tree COLLATE "pg_catalog"."C",
      '[{{]FUNCEXPR :funcid (2077|2078|3294) [^{{]*[{{]CONST [^[}}]*[[] ([^]]*)', 'g') AS found
)
SELECT DISTINCT finding, lower(name COLLATE "pg_catalog"."C") AS name FROM findings
WHERE name COLLATE "pg_catalog"."C" ~* '^[a-z_][a-z0-9_$.]*$')sql";

bool remember(std::vector<std::string>& list, std::string_view name, std::size_t limit) {
  if (std::ranges::find(list, name) != list.end()) return false;
  if (list.size() == limit) list.erase(list.begin());
  list.emplace_back(name);
  return true;
}

}  // namespace

std::string survey_query(std::string_view names, int newest) {
  return sql::qualified(fmt::format(kSurvey, names, newest));
}

bool CodeSurvey::Rate::take(Time now) {
  if (paid_until >= now + burst * interval) return false;
  paid_until = std::max(paid_until, now) + interval;
  return true;
}

bool CodeSurvey::claim_survey(Digest shape, Digest state, Time now) {
  const auto last = surveyed_.find(shape);
  if ((last != surveyed_.end() && last->second == state) || !surveys_.take(now)) return false;
  if (surveyed_.size() >= kMostShapesSurveyed) surveyed_.clear();
  surveyed_[shape] = state;
  return true;
}

bool CodeSurvey::learn(Finding finding, std::string_view name) {
  switch (finding) {
    case Finding::kAssigned:
      return remember(assigned_, name, kMostNamesLearnt);
    case Finding::kRead:
      return remember(read_, name, kMostNamesLearnt);
    case Finding::kPrefix:
      return remember(prefixes_, name, kMostPrefixesLearnt);
    case Finding::kLocks:
      suspects_locks_ = true;
      break;
  }
  return false;
}

void CodeSurvey::note_names_found(Digest shape) {
  if (names_found_.size() >= kMostShapesSurveyed) names_found_.clear();
  names_found_.insert(shape);
}

}  // namespace pgbraid::session
