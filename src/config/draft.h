#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ini_file.h"
#include "keys.h"
#include "pgbraid/config/load.h"

namespace pgbraid::config {

// PostgreSQL's limit on a database's name, and PgBouncer's on a user's.
inline constexpr std::size_t kMaxDatabaseName = 63;
inline constexpr std::size_t kMaxUserName = 127;

// A configuration while it is being read and checked. An origin says where a value was given:
// "file:line", or the name of an environment variable.
struct Draft {
  Snapshot snapshot;
  std::map<std::string, Database, std::less<>> databases;  // With `*`.
  NameMap<std::string> setting_origins, database_origins, tenant_origins;

  // These add one line each. The caller puts the origin in front of their errors.
  Result<> set(std::string_view name, std::string_view value, const std::string& origin);
  Result<> add_database(std::string_view name, const Pairs& pairs, const std::string& origin);
  Result<> add_user(std::string_view name, const Pairs& pairs);
  Result<> add_peer(std::string_view id, const Pairs& pairs);
  Result<> add_tenant(std::string_view name, const Pairs& pairs, const std::string& origin);

  // "origin: cause", where the origin is that of the named setting, database or tenant.
  [[nodiscard]] static tl::unexpected<std::string> blame(const NameMap<std::string>& origins,
                                                         std::string_view name,
                                                         std::string_view cause);
  // Adds the same to the snapshot's notes.
  void note(const NameMap<std::string>& origins, std::string_view name, std::string_view cause) {
    snapshot.notes.push_back(blame(origins, name, cause).value());
  }
};

// The steps of a load, after every line has been read.
Result<> check_settings(Draft& draft);
Result<> link_databases(Draft& draft);  // Fills snapshot.databases.
Result<> check_auth_dbnames(Draft& draft);
Result<> read_auth_files(Snapshot& snapshot, const Sources& sources);

[[nodiscard]] Result<Draft> draft_from_url(const std::string& url, const TextMap& environment);

// Both skip a line that they cannot read, as PgBouncer does, and say so in `notes`. A reject rule
// is not skipped but fails the load.
[[nodiscard]] Result<std::vector<HbaRule>> read_hba(const std::string& path, std::string_view text,
                                                    const Sources& sources, Names& notes);
[[nodiscard]] Result<std::vector<IdentLine>> read_ident(const std::string& path,
                                                        std::string_view text, Names& notes);
// The note for such a line.
[[nodiscard]] std::string skipped_line(std::string_view path, int line, std::string_view cause);

}  // namespace pgbraid::config
