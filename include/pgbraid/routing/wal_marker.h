#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pgbraid::routing {

// A random pattern of committed and aborted transactions, none of which changes anything. A standby
// that reports the same outcome for each has replayed the WAL of the primary that ran them.
//
// WAL positions cannot show that: a standby of a deposed primary, or of a copy, has positions that
// look comparable and are not. Nor can timelines, which siblings share, and which a standby tells
// an unprivileged role only after its next restartpoint.
class WalMarker {
 public:
  // Each bit says whether one transaction commits.
  explicit WalMarker(std::uint32_t pattern);

  // For the primary. It returns one row for each transaction, with its id. Run kFlushWal after it.
  [[nodiscard]] std::string write_query() const;
  // Takes those ids. Returns false if they make no sense.
  [[nodiscard]] bool set_ids(std::span<const std::string> ids);

  // For a standby that has replayed past the marker's position. It returns one value, or fails if
  // the ids are yet to be used there.
  [[nodiscard]] std::string check_query() const;
  [[nodiscard]] bool matches(std::string_view answer) const;

 private:
  std::vector<bool> commits_;
  std::vector<std::uint64_t> ids_;
};

// Two queries that make a primary flush, and so send to its standbys, all the WAL that it has. Only
// the commit of a transaction that has written WAL does that. The message is rolled back, so
// logical decoding never shows it. The second query also ends a block that an error has aborted.
inline constexpr std::array<std::string_view, 2> kFlushWal = {
    "BEGIN; SAVEPOINT s; SELECT pg_catalog.pg_logical_emit_message(true, 'pgbraid', ''); "
    "ROLLBACK TO s",
    "COMMIT"};

}  // namespace pgbraid::routing
