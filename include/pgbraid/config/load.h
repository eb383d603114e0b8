#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"

// Every error reads "file:line: cause" where a line is to blame, and never quotes a secret.
namespace pgbraid::config {

using TextMap = std::map<std::string, std::string, std::less<>>;

// All that a load may look at.
struct Sources {
  // A file's bytes, nothing if it does not exist, or why it cannot be read.
  std::function<Result<std::optional<std::string>>(const std::string& path)> read;
  TextMap environment;
};
// The file system and this process's environment.
[[nodiscard]] Sources system_sources();
// A file's bytes. It is an error if it does not exist.
[[nodiscard]] Result<std::string> read_required(const std::string& path, const Sources& sources);
// `files` maps paths to contents.
[[nodiscard]] Sources memory_sources(TextMap files, TextMap environment = {});

// Reads an ini file and the files it names. PGBRAID_<SETTING> beats the file.
[[nodiscard]] Result<SnapshotPtr> load(const std::string& path,
                                       const Sources& sources = system_sources());
// The same from memory; the ini file is called pgbraid.ini.
[[nodiscard]] Result<SnapshotPtr> load_text(std::string ini, TextMap other_files = {});

[[nodiscard]] bool is_url(std::string_view argument);
// Pools the one database of a postgresql:// URL, for its user, who also runs the console.
[[nodiscard]] Result<SnapshotPtr> from_url(const std::string& url,
                                           const Sources& sources = system_sources());

// Loads conffile (or the URL) afresh. Settings that need a restart keep their running values
// and are listed in `restart_needed`.
[[nodiscard]] Result<SnapshotPtr> reload(const Snapshot& running,
                                         const Sources& sources = system_sources());

// A copy with the userlist and the HBA and ident files read again, and only their notes. As nobody
// has said that the files are ready, it refuses what may be half a file: one that has vanished or
// become empty, or more unreadable lines than before.
[[nodiscard]] Result<SnapshotPtr> reread_auth_files(const Snapshot& running,
                                                    const Sources& sources = system_sources());

// The console's SET: a copy with one setting changed, and only that change's notes.
// Setting auth_file, auth_hba_file, auth_ident_file or auth_type reads those files again.
[[nodiscard]] Result<SnapshotPtr> with_setting(const Snapshot& running, std::string_view key,
                                               std::string_view value,
                                               const Sources& sources = system_sources());

}  // namespace pgbraid::config
