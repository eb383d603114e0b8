#include "pgbraid/session/sequences.h"

#include <fmt/format.h>

#include <sstream>

#include "pgbraid/session/own_sql.h"

namespace pgbraid::session {

std::string read_sequences_sql(std::span<const std::uint32_t> sequences, int scan,
                               bool ask_caches) {
  const auto attempt = [](std::string_view key, std::string_view call) {
    return fmt::format(
        "BEGIN r := pg_catalog.concat_ws(' ', r, {}, pg_catalog.{}); "
        "EXCEPTION WHEN OTHERS THEN END; ",
        key, call);
  };
  std::string body = attempt(std::to_string(kLastvalKey), "lastval()");
  for (const std::uint32_t oid : sequences) {
    body += attempt(std::to_string(oid), fmt::format("currval({}::pg_catalog.oid)", oid));
  }
  if (ask_caches) {
    body += fmt::format(
        "IF EXISTS (SELECT FROM pg_catalog.pg_sequence WHERE seqcache OPERATOR(pg_catalog.>) 1) "
        "THEN r := pg_catalog.concat(r, ' {} 1'); END IF; ",
        kCachesKey);
  }
  if (scan > 0) {
    body += fmt::format(
        "FOR s IN SELECT seqrelid FROM pg_catalog.pg_sequence LIMIT {} LOOP {}END LOOP; ", scan,
        attempt("s", "currval(s)"));
  }
  return fmt::format(
      "DO $$DECLARE r pg_catalog.text := '{}'; s pg_catalog.oid; BEGIN {}RAISE INFO '%', r; END$$",
      own_prefix(), body);
}

std::optional<SequenceValues> parse_sequence_notice(std::string_view message) {
  if (!message.starts_with(own_prefix())) return std::nullopt;
  std::istringstream pairs{std::string(message.substr(own_prefix().size()))};
  SequenceValues values;
  std::uint32_t key = 0;
  std::int64_t value = 0;
  while (pairs >> key >> value) values[key] = value;
  return values;
}

std::string with_saved_values(std::string_view text, std::span<const sql::SequenceRead> reads,
                              const SequenceValues& saved) {
  std::string currval_arms;
  for (const auto& [oid, value] : saved) {
    if (oid != kLastvalKey) currval_arms += fmt::format("WHEN {} THEN {} ", oid, value);
  }
  const auto lastval = saved.find(kLastvalKey);

  // A scalar subquery takes its column's name, as the call would.
  std::string rewritten;
  std::size_t copied = 0;
  for (const sql::SequenceRead& read : reads) {
    const bool known = read.argument.empty() ? lastval != saved.end() : !currval_arms.empty();
    if (!known || read.begin < copied) continue;
    rewritten += text.substr(copied, read.begin - copied);
    copied = read.end;
    if (read.argument.empty()) {
      rewritten += fmt::format("(SELECT ({})::pg_catalog.int8 AS lastval)", lastval->second);
    } else {
      rewritten += fmt::format(
          "(SELECT CASE (({0}\n)::pg_catalog.regclass)::pg_catalog.oid::pg_catalog.int8 {1}"
          "ELSE pg_catalog.currval({0}\n) END AS currval)",
          read.argument, currval_arms);
    }
  }
  return rewritten += text.substr(copied);
}

}  // namespace pgbraid::session
