#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "draft.h"

namespace pgbraid::config {
namespace {

constexpr std::size_t kMaxSecret = 65535;

// Errors never quote the line, which holds a secret.
Result<> read_userlist_line(std::string_view line, NameMap<std::string>& userlist) {
  std::string fields[2];
  for (std::string& field : fields) {
    line = trim(line);
    if (!line.starts_with('"'))
      return fail(R"(expected "user" "secret", each in straight double quotes)");
    auto text = take_quoted(line);
    if (!text) return fail("a quote is never closed");
    field = std::move(*text);
  }
  // Later fields are ignored, but text glued to the quote would silently shorten the secret.
  if (!line.empty() && line.find_first_of(" \t;#") != 0)
    return fail(R"(write a quote inside a secret as "")");
  auto& [user, secret] = fields;
  if (user.empty() || user.size() > kMaxUserName)
    return fail(fmt::format("a user has 1 to {} bytes", kMaxUserName));
  if (secret.size() > kMaxSecret)
    return fail(fmt::format("a secret has at most {} bytes", kMaxSecret));
  userlist[std::move(user)] = std::move(secret);
  return {};
}

// A missing file reads as an empty one, which lets nobody in.
Result<std::string> read_optional(std::string_view key, const std::string& path,
                                  const Sources& sources, Snapshot& snapshot) {
  if (path.empty()) return "";
  auto text = sources.read(path);
  if (!text) return fail(fmt::format("{}: {}", key, text.error()));
  if (!text->has_value())
    snapshot.notes.push_back(fmt::format("{} {} does not exist", key, shown(path)));
  return std::move(*text).value_or("");
}

Result<> load_userlist(Snapshot& snapshot, const Sources& sources) {
  const std::string& path = snapshot.settings.auth_file;
  if (path.empty()) return {};  // A URL's user stays.
  const auto text = read_optional("auth_file", path, sources, snapshot);
  if (!text) return fail(text.error());
  const auto lines = lines_of(path, *text);
  if (!lines) return fail(lines.error());
  snapshot.userlist.clear();
  for (const Line& line : *lines) {
    if (line.text[0] == ';' || line.text[0] == '#') continue;
    if (auto read = read_userlist_line(line.text, snapshot.userlist); !read) {
      return fail(fmt::format("{}: {}", place(path, line.number), read.error()));
    }
  }
  return {};
}

Result<> check_hba_rules(Snapshot& snapshot) {
  const Settings& settings = snapshot.settings;
  std::set<std::string_view> maps;
  for (const IdentLine& line : snapshot.ident) maps.insert(line.map);
  for (const HbaRule& rule : snapshot.hba) {
    const auto origin = place(settings.auth_hba_file, rule.line);
    if (!rule.map.empty() && !maps.contains(rule.map)) {
      return fail(fmt::format("{}: map {} is not in auth_ident_file{}", origin, shown(rule.map),
                              suggestion(rule.map, {maps.begin(), maps.end()})));
    }
    if (rule.method == AuthType::kLdap && rule.ldap_options.empty() &&
        settings.auth_ldap_options.empty()) {
      return fail(fmt::format("{}: ldap needs options, here or in auth_ldap_options", origin));
    }
    if ((rule.type == HbaRule::Type::kHostSsl || rule.method == AuthType::kCert) &&
        settings.client_tls_sslmode == SslMode::kDisable) {
      snapshot.notes.push_back(
          fmt::format("{}: this rule lets nobody in while client_tls_sslmode is disable", origin));
    }
  }
  return {};
}

Result<> load_hba(Snapshot& snapshot, const Sources& sources) {
  const Settings& settings = snapshot.settings;
  const auto ident_text =
      read_optional("auth_ident_file", settings.auth_ident_file, sources, snapshot);
  if (!ident_text) return fail(ident_text.error());
  auto ident = read_ident(settings.auth_ident_file, *ident_text);
  if (!ident) return fail(ident.error());
  snapshot.ident = std::move(*ident);

  const auto hba_text = read_optional("auth_hba_file", settings.auth_hba_file, sources, snapshot);
  if (!hba_text) return fail(hba_text.error());
  auto rules = read_hba(settings.auth_hba_file, *hba_text, sources);
  if (!rules) return fail(rules.error());
  snapshot.hba = std::move(*rules);
  return check_hba_rules(snapshot);
}

}  // namespace

Result<> read_auth_files(Snapshot& snapshot, const Sources& sources) {
  if (auto loaded = load_userlist(snapshot, sources); !loaded) return loaded;
  if (snapshot.settings.auth_type == AuthType::kHba) return load_hba(snapshot, sources);
  snapshot.hba.clear();
  snapshot.ident.clear();
  if (!snapshot.settings.auth_hba_file.empty()) {
    snapshot.notes.emplace_back("auth_hba_file has no effect unless auth_type is hba");
  }
  return {};
}

}  // namespace pgbraid::config
