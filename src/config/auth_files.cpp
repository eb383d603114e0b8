#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "draft.h"

namespace pgbraid::config {
namespace {

constexpr std::size_t kMaxSecret = 65535;
constexpr std::string_view kSkipped = ": the line is skipped: ";

struct UserlistLine {
  std::string user, secret, second_secret;
  bool has_glued_text = false;  // Text follows the secret's closing quote with no blank between.
};

// Reads `or "secret"`, if that is what follows the first secret. PgBouncer ignores the rest of a
// line, and old files have a date there, so a third field alone must not become a password.
Result<std::string> read_second_secret(std::string_view rest) {
  rest = trim(rest);
  if (lower(rest.substr(0, rest.find_first_of(" \t\""))) != "or") return "";
  rest = trim(rest.substr(2));
  auto secret = rest.starts_with('"') ? take_quoted(rest) : std::nullopt;
  if (!secret) return fail("expected a second secret in straight double quotes after or");
  if (lower(trim(rest)).starts_with("or ")) return fail("a user has at most two secrets");
  return std::move(*secret);
}

// Errors never quote the line, which holds a secret.
Result<UserlistLine> read_userlist_line(std::string_view line) {
  UserlistLine read;
  for (std::string* field : {&read.user, &read.secret}) {
    line = trim(line);
    if (!line.starts_with('"'))
      return fail(R"(expected "user" "secret", each in straight double quotes)");
    auto text = take_quoted(line);
    if (!text) return fail("a quote is never closed");
    *field = std::move(*text);
  }
  read.has_glued_text = !line.empty() && line.find_first_of(" \t;#") != 0;
  if (read.user.empty() || read.user.size() > kMaxUserName)
    return fail(fmt::format("a user has 1 to {} bytes", kMaxUserName));
  auto second = read_second_secret(line);
  if (!second) return fail(second.error());
  read.second_secret = std::move(*second);
  if (std::max(read.secret.size(), read.second_secret.size()) > kMaxSecret)
    return fail(fmt::format("a secret has at most {} bytes", kMaxSecret));
  return read;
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
  if (path.empty()) return {};  // This keeps the user that a URL has supplied.
  const auto text = read_optional("auth_file", path, sources, snapshot);
  const AuthType method = snapshot.settings.auth_type;
  if (!text && (method == AuthType::kAny || method == AuthType::kPam || method == AuthType::kLdap ||
                method == AuthType::kJwt)) {
    snapshot.notes.push_back(text.error());  // These methods can do without the file.
    return {};
  }
  if (!text) return fail(text.error());
  const auto lines = lines_of(path, *text);
  if (!lines) return fail(lines.error());
  snapshot.userlist.clear();
  snapshot.second_secrets.clear();
  for (const Line& line : *lines) {
    if (line.text[0] == ';' || line.text[0] == '#') continue;
    auto read = read_userlist_line(line.text);
    if (!read) {
      snapshot.notes.push_back(skipped_line(path, line.number, read.error()));
      continue;
    }
    if (read->has_glued_text) {
      snapshot.notes.push_back(
          fmt::format(R"({}: the secret ends at its second quote; write a quote inside it as "")",
                      place(path, line.number)));
    }
    snapshot.second_secrets.erase(read->user);
    if (!read->second_secret.empty())
      snapshot.second_secrets[read->user] = std::move(read->second_secret);
    snapshot.userlist[std::move(read->user)] = std::move(read->secret);
  }
  return {};
}

// Why the rule turns away every client that it matches, though it is no reject rule; or nothing.
std::string_view why_rule_admits_nobody(const HbaRule& rule, const Settings& settings) {
  const bool local = rule.type == HbaRule::Type::kLocal;
  if (rule.method == AuthType::kPeer && !local) return "peer works only in a local rule";
  if (rule.method == AuthType::kCert && (local || rule.type == HbaRule::Type::kHostNoSsl))
    return "cert needs a hostssl rule";
  if ((rule.type == HbaRule::Type::kHostSsl || rule.method == AuthType::kCert) &&
      settings.client_tls_sslmode == SslMode::kDisable) {
    return "client_tls_sslmode is disable";
  }
  return {};
}

Result<> check_hba_rules(Snapshot& snapshot) {
  const Settings& settings = snapshot.settings;
  const std::string& path = settings.auth_hba_file;
  std::set<std::string_view> maps;
  for (const IdentLine& line : snapshot.ident) maps.insert(line.map);
  for (HbaRule& rule : std::exchange(snapshot.hba, {})) {
    if (!rule.map.empty() && !maps.contains(rule.map)) {
      snapshot.notes.push_back(
          skipped_line(path, rule.line,
                       fmt::format("map {} is not in auth_ident_file{}", shown(rule.map),
                                   suggestion(rule.map, {maps.begin(), maps.end()}))));
      continue;
    }
    if (rule.method == AuthType::kLdap && rule.ldap_options.empty() &&
        settings.auth_ldap_options.empty()) {
      return fail(fmt::format("{}: ldap needs options, here or in auth_ldap_options",
                              place(path, rule.line)));
    }
    if (takes_token(rule.method) && settings.auth_jwt_keys.empty()) {
      return fail(
          fmt::format("{}: {} needs auth_jwt_keys", place(path, rule.line), name_of(rule.method)));
    }
    if (!rule.oauth_issuer.empty() && rule.oauth_issuer != settings.auth_jwt_issuer)
      return fail(fmt::format("{}: issuer= must equal auth_jwt_issuer", place(path, rule.line)));
    if (const auto why = why_rule_admits_nobody(rule, settings); !why.empty()) {
      snapshot.notes.push_back(
          fmt::format("{}: this rule lets nobody in: {}", place(path, rule.line), why));
    }
    snapshot.hba.push_back(std::move(rule));
  }
  return {};
}

Result<> load_hba(Snapshot& snapshot, const Sources& sources) {
  const Settings& settings = snapshot.settings;
  const auto ident_text =
      read_optional("auth_ident_file", settings.auth_ident_file, sources, snapshot);
  if (!ident_text) return fail(ident_text.error());
  auto ident = read_ident(settings.auth_ident_file, *ident_text, snapshot.notes);
  if (!ident) return fail(ident.error());
  snapshot.ident = std::move(*ident);

  const auto hba_text = read_optional("auth_hba_file", settings.auth_hba_file, sources, snapshot);
  if (!hba_text) return fail(hba_text.error());
  auto rules = read_hba(settings.auth_hba_file, *hba_text, sources, snapshot.notes);
  if (!rules) return fail(rules.error());
  snapshot.hba = std::move(*rules);
  return check_hba_rules(snapshot);
}

Result<> load_auth_files(Snapshot& snapshot, const Sources& sources) {
  if (auto loaded = load_userlist(snapshot, sources); !loaded) return loaded;
  if (snapshot.settings.auth_type == AuthType::kHba) return load_hba(snapshot, sources);
  snapshot.hba.clear();
  snapshot.ident.clear();
  if (!snapshot.settings.auth_hba_file.empty()) {
    snapshot.notes.emplace_back("auth_hba_file has no effect unless auth_type is hba");
  }
  return {};
}

}  // namespace

std::string skipped_line(std::string_view path, int line, std::string_view cause) {
  return fmt::format("{}{}{}", place(path, line), kSkipped, cause);
}

Result<> read_auth_files(Snapshot& snapshot, const Sources& sources) {
  snapshot.auth_files.clear();
  const auto read_and_record = [&](const std::string& path) {
    auto text = sources.read(path);
    snapshot.auth_files[path] = text && !trim(text->value_or("")).empty();
    return text;
  };
  Result<> loaded = load_auth_files(snapshot, {read_and_record, sources.environment});
  snapshot.skipped_auth_lines.clear();
  for (const std::string& note : snapshot.notes) {
    if (note.find(kSkipped) != std::string::npos) snapshot.skipped_auth_lines.push_back(note);
  }
  return loaded;
}

Result<SnapshotPtr> reread_auth_files(const Snapshot& running, const Sources& sources) {
  Snapshot next = running;
  next.notes.clear();
  next.restart_needed.clear();
  if (auto read = read_auth_files(next, sources); !read) return fail(read.error());
  constexpr std::string_view kAdvice = "; if that is meant, run RELOAD";
  for (const auto& [path, has_text] : next.auth_files) {
    const auto before = running.auth_files.find(path);
    if (!has_text && before != running.auth_files.end() && before->second)
      return fail(fmt::format("{} is missing or empty{}", shown(path), kAdvice));
  }
  if (next.skipped_auth_lines.size() > running.skipped_auth_lines.size()) {
    std::string note = next.skipped_auth_lines.back();
    for (const std::string& other : next.skipped_auth_lines) {
      if (!contains(running.skipped_auth_lines, other)) note = other;
    }
    return fail(note.replace(note.find(kSkipped), kSkipped.size(), ": ").append(kAdvice));
  }
  return std::make_shared<const Snapshot>(std::move(next));
}

}  // namespace pgbraid::config
