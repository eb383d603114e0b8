#include "pgbraid/config/load.h"

#include <fmt/format.h>

#include "draft.h"

namespace pgbraid::config {
namespace {

enum class Section : std::uint8_t { kSettings, kDatabases, kUsers, kPeers, kTenants, kNone };
constexpr std::string_view kSectionNames[] = {"pgbouncer", "databases", "users", "peers",
                                              "tenants"};
constexpr std::string_view kVariablePrefix = "PGBRAID_";

// In a connection string PgBouncer reads a count as far as its digits go, so that files
// with `pool_size=5,` or `pool_size=5.0` are in use.
void cut_after_digits(Pairs& pairs, const std::string& origin, Names& notes) {
  for (auto& [key, value] : pairs) {
    const bool is_count = key.find("pool_size") != std::string::npos || key == "reserve_pool" ||
                          key.ends_with("_connections");
    const std::size_t end = value.find_first_not_of("0123456789");
    if (!is_count || end == 0 || end == std::string::npos) continue;
    notes.push_back(
        fmt::format("{}: {}: {} is read as {}", origin, key, shown(value), value.substr(0, end)));
    value.resize(end);
  }
}

Result<> add_line(Draft& draft, Section section, std::string_view key, std::string_view value,
                  const std::string& origin) {
  if (section == Section::kNone)
    return fail("this line is in no section; put [pgbouncer] or [databases] above it");
  if (section == Section::kSettings) return draft.set(key, value, origin);
  auto pairs = read_pairs(value);
  if (!pairs) return fail(pairs.error());
  if (section != Section::kTenants) cut_after_digits(*pairs, origin, draft.snapshot.notes);
  switch (section) {
    case Section::kDatabases:
      return draft.add_database(key, *pairs, origin);
    case Section::kUsers:
      return draft.add_user(key, *pairs);
    case Section::kPeers:
      return draft.add_peer(key, *pairs);
    default:
      return draft.add_tenant(key, *pairs, origin);
  }
}

Result<Draft> draft_from_file(const std::string& path, const Sources& sources) {
  Draft draft;
  Section section = Section::kNone;
  bool has_settings = false;
  IniVisitor visitor;
  visitor.section = [&](std::string_view name) -> Result<> {
    const auto index = read_word(name, kSectionNames);
    if (!index) return fail("section " + index.error());
    section = static_cast<Section>(*index);
    has_settings |= section == Section::kSettings;
    return {};
  };
  visitor.entry = [&](std::string_view key, std::string_view value,
                      const std::string& origin) -> Result<> {
    auto added = add_line(draft, section, key, value, origin);
    if (added || section == Section::kSettings || section == Section::kNone || !find_setting(key))
      return added;
    return fail(fmt::format("{}; the setting {} belongs under [pgbouncer]", added.error(), key));
  };
  if (auto read = read_ini(path, sources, visitor); !read) return fail(read.error());
  if (!has_settings) {
    return fail(fmt::format(
        "{}: the [pgbouncer] section is missing; it holds listen_addr, auth_file and the like",
        path));
  }
  if (draft.snapshot.settings.conffile.empty()) draft.snapshot.settings.conffile = path;
  return draft;
}

Result<> apply_environment(Draft& draft, const TextMap& environment) {
  for (const auto& [variable, value] : environment) {
    if (!variable.starts_with(kVariablePrefix)) continue;
    const auto name = std::string_view(variable).substr(kVariablePrefix.size());
    if (const auto key = find_setting(name); !key) {
      // Not an error: Kubernetes makes such variables for any service called pgbraid.
      draft.snapshot.notes.push_back(
          fmt::format("{} is ignored: {}", shown(variable), key.error()));
    } else if (auto set = draft.set(name, value, variable); !set) {
      return fail(fmt::format("{}: {}", variable, set.error()));
    }
  }
  return {};
}

Result<SnapshotPtr> finish(Result<Draft> read, const Sources& sources, const Settings* running) {
  if (!read) return fail(read.error());
  Draft& draft = *read;
  Snapshot& snapshot = draft.snapshot;
  if (auto applied = apply_environment(draft, sources.environment); !applied)
    return fail(applied.error());
  // Checked first, so that a reload refuses the files that the next start would refuse.
  if (auto checked = check_settings(draft); !checked) return fail(checked.error());
  if (running != nullptr)
    snapshot.restart_needed = keep_restart_values(snapshot.settings, *running);
  for (const auto& key : snapshot.restart_needed) {
    snapshot.notes.push_back(fmt::format("{} keeps its running value until a restart", key));
  }
  if (snapshot.settings.peer_id == 0 && !snapshot.peers.empty()) {
    snapshot.notes.emplace_back("[peers] has no effect until peer_id is set");
  }
  snapshot.peers.erase(snapshot.settings.peer_id);

  auto done = link_databases(draft);
  if (done) done = check_auth_dbnames(draft);
  if (done) done = read_auth_files(snapshot, sources);
  if (!done) return fail(done.error());
  return std::make_shared<const Snapshot>(std::move(snapshot));
}

}  // namespace

Result<SnapshotPtr> load(const std::string& path, const Sources& sources) {
  return finish(draft_from_file(path, sources), sources, nullptr);
}

Result<SnapshotPtr> load_text(std::string ini, TextMap other_files) {
  other_files["pgbraid.ini"] = std::move(ini);
  return load("pgbraid.ini", memory_sources(std::move(other_files)));
}

Result<SnapshotPtr> from_url(const std::string& url, const Sources& sources) {
  return finish(draft_from_url(url, sources.environment), sources, nullptr);
}

Result<SnapshotPtr> reload(const Snapshot& running, const Sources& sources) {
  const std::string& path = running.settings.conffile;
  return finish(path.empty() && !running.url.empty()
                    ? draft_from_url(running.url, sources.environment)
                    : draft_from_file(path, sources),
                sources, &running.settings);
}

Result<SnapshotPtr> with_setting(const Snapshot& running, std::string_view key,
                                 std::string_view value, const Sources& sources) {
  const auto found = find_setting(key);
  if (!found) return fail(found.error());
  const std::string_view name = (*found)->name;
  if ((*found)->trait == Trait::kRestart)
    return fail(fmt::format("{} can change only with a restart", name));

  Draft draft;
  draft.snapshot = running;
  draft.snapshot.notes.clear();
  draft.snapshot.restart_needed.clear();
  auto done = draft.set(name, value, "SET");
  if (done) done = check_settings(draft);
  if (done) done = check_auth_dbnames(draft);
  if (done && name.starts_with("auth_") && (name.ends_with("_file") || name == "auth_type")) {
    if (name == "auth_file") draft.snapshot.userlist.clear();
    done = read_auth_files(draft.snapshot, sources);
  }
  if (!done) return fail(done.error());
  return std::make_shared<const Snapshot>(std::move(draft.snapshot));
}

}  // namespace pgbraid::config
