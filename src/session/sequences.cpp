#include "pgbraid/session/sequences.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <sstream>

#include "pgbraid/session/own_sql.h"

namespace pgbraid::session {

namespace {

// nextval and setval lock their sequence until the transaction ends, and nothing else shows without
// an error that they have run.
constexpr std::string_view kOwnLocks =
    "FROM pg_catalog.pg_locks WHERE pid OPERATOR(pg_catalog.=) pg_catalog.pg_backend_pid()";

// A condition: the transaction has not touched the sequence with that OID or, if `oid` is empty,
// any. The subquery is evaluated once, which settles it cheaply where the statement draws first.
// The query in the string is run at every call, as the statement may draw between one row and the
// next.
std::string untouched(std::string_view oid) {
  if (oid.empty()) {
    return fmt::format(
        "CASE WHEN EXISTS ({0}) THEN false ELSE pg_catalog.query_to_xml('{0}', false, true, '')"
        "::pg_catalog.text OPERATOR(pg_catalog.=) '' END",
        fmt::format("SELECT {} AND EXISTS (SELECT FROM pg_catalog.pg_sequence "
                    "WHERE seqrelid OPERATOR(pg_catalog.=) relation)",
                    kOwnLocks));
  }
  return fmt::format(
      "CASE WHEN {1} OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT relation {0})) THEN false "
      "ELSE pg_catalog.query_to_xml(pg_catalog.concat('SELECT {0} AND relation "
      "OPERATOR(pg_catalog.=) ', {1}, '::pg_catalog.oid'), false, true, '')::pg_catalog.text "
      "OPERATOR(pg_catalog.=) '' END",
      kOwnLocks, oid);
}

}  // namespace

std::string read_sequences_sql(std::span<const std::uint32_t> sequences, int scan,
                               bool ask_caches) {
  const auto attempt = [](std::string_view key, std::string_view call) {
    return fmt::format(
        "BEGIN r := pg_catalog.concat_ws(' ', r, {0}, pg_catalog.{1}); "
        "EXCEPTION WHEN object_not_in_prerequisite_state THEN "
        "WHEN OTHERS THEN r := pg_catalog.concat_ws(' ', r, {0}, '?'); END; ",
        key, call);
  };
  std::string body = attempt(std::to_string(kLastvalKey), "lastval()");
  for (const std::uint32_t oid : sequences) {
    body += attempt(std::to_string(oid), fmt::format("currval({}::pg_catalog.oid)", oid));
  }
  if (ask_caches) {
    body += fmt::format(
        "IF EXISTS (SELECT FROM (SELECT seqcache FROM pg_catalog.pg_sequence LIMIT 200) "
        "some_of_them "
        "WHERE seqcache OPERATOR(pg_catalog.>) 1) "
        "THEN r := pg_catalog.concat(r, ' {} 1'); END IF; ",
        kCachesKey);
  }
  if (scan > 0) {
    // Each call holds a lock to the end, so the scan keeps to a quarter of the server's lock table.
    // A sequence that a migration has locked is reported as unread without a try.
    body += fmt::format(
        "FOR s, busy IN SELECT seqrelid, seqrelid OPERATOR(pg_catalog.=) ANY (ARRAY("
        "SELECT relation FROM pg_catalog.pg_locks WHERE mode OPERATOR(pg_catalog.=) ANY "
        "('{{ShareRowExclusiveLock,AccessExclusiveLock}}'))) FROM pg_catalog.pg_sequence "
        "LIMIT LEAST({}, pg_catalog.current_setting('max_locks_per_transaction')::pg_catalog.int8 "
        "OPERATOR(pg_catalog.*) pg_catalog.current_setting('max_connections')::pg_catalog.int8 "
        "OPERATOR(pg_catalog./) 4) LOOP "
        "IF busy THEN r := pg_catalog.concat_ws(' ', r, s, '?'); CONTINUE; END IF; {}END LOOP; ",
        scan, attempt("s", "currval(s)"));
  }
  return fmt::format(
      "DO $$DECLARE r pg_catalog.text := '{}'; s pg_catalog.oid; busy pg_catalog.bool; BEGIN "
      "{}RAISE INFO '%', r; END$$",
      own_prefix(), body);
}

std::optional<SequenceReport> parse_sequence_notice(std::string_view message) {
  if (!message.starts_with(own_prefix())) return std::nullopt;
  std::istringstream pairs{std::string(message.substr(own_prefix().size()))};
  SequenceReport report;
  std::uint32_t key = 0;
  std::string value;
  while (pairs >> key >> value) {
    std::int64_t number = 0;
    if (absl::SimpleAtoi(value, &number)) {
      report.values[key] = number;
    } else {
      report.unread.push_back(key);
    }
  }
  return report;
}

// A call becomes CAST(CASE ... ELSE the call END AS int8). The grammar takes that wherever it takes
// a call, FROM included, and the column and the FROM item still get the function's name. A saved
// value counts only while the session may use its sequence; otherwise the call raises the error.
std::string with_saved_values(std::string_view text, std::span<const sql::SequenceRead> reads,
                              const SavedSequences& saved, Digest database, Draws draws) {
  const auto usable = [](std::uint32_t oid) {
    return fmt::format("pg_catalog.has_sequence_privilege({}::pg_catalog.oid, 'USAGE, SELECT')",
                       oid);
  };
  // On another shard the OIDs mean nothing, but lastval() is still what the client last drew.
  const bool same_database = saved.database == database;
  std::string currval_arms;
  for (const auto& [oid, value] : saved.values) {
    if (oid != kLastvalKey && same_database)
      currval_arms +=
          fmt::format("WHEN {} THEN CASE WHEN {} THEN {} END ", oid, usable(oid), value);
  }
  const auto lastval = saved.values.find(kLastvalKey);

  std::string rewritten;
  std::size_t copied = 0;
  for (const sql::SequenceRead& read : reads) {
    const bool known = read.argument.empty()
                           ? lastval != saved.values.end() && draws != Draws::kLikely
                           : !currval_arms.empty();
    if (!known || read.begin < copied) continue;
    rewritten += text.substr(copied, read.begin - copied);
    copied = read.end;
    std::string condition = "true";
    std::string value;
    std::string oid;
    if (read.argument.empty()) {
      if (same_database && saved.last_sequence != 0) condition = usable(saved.last_sequence);
      value = std::to_string(lastval->second);
    } else {
      oid = fmt::format("(({}\n)::pg_catalog.regclass)::pg_catalog.oid", read.argument);
      value = fmt::format("CASE {}::pg_catalog.int8 {}END", oid, currval_arms);
      condition = value + " IS NOT NULL";
    }
    if (draws != Draws::kNone)
      condition = fmt::format("CASE WHEN {} THEN {} END", condition, untouched(oid));
    rewritten += fmt::format(" CAST(CASE WHEN {} THEN {} ELSE {} END AS pg_catalog.int8)",
                             condition, value, text.substr(read.begin, read.end - read.begin));
  }
  return rewritten += text.substr(copied);
}

}  // namespace pgbraid::session
