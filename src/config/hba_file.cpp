#include <absl/strings/str_split.h>
#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "draft.h"

namespace pgbraid::config {
namespace {

struct HbaToken {
  std::string text;
  std::string_view raw;  // As written.
  [[nodiscard]] bool quoted() const { return raw.starts_with('"'); }
};
using HbaField = std::vector<HbaToken>;  // A comma list; never empty.

constexpr std::string_view kRuleTypes[] = {"local", "host", "hostssl", "hostnossl"};
constexpr std::string_view kMethodNames[] = {"trust",         "reject", "password", "md5",
                                             "scram-sha-256", "cert",   "peer",     "pam",
                                             "ldap",          "jwt",    "oauth"};
constexpr AuthType kMethods[] = {AuthType::kTrust, AuthType::kReject, AuthType::kPlain,
                                 AuthType::kMd5,   AuthType::kScram,  AuthType::kCert,
                                 AuthType::kPeer,  AuthType::kPam,    AuthType::kLdap,
                                 AuthType::kJwt,   AuthType::kOauth};

Result<HbaToken> take_hba_token(std::string_view& in) {
  const std::string_view start = in;
  HbaToken token;
  while (!in.empty() && std::string_view(" \t,#").find(in[0]) == std::string_view::npos) {
    if (in[0] != '"') {
      token.text += in[0];
      in.remove_prefix(1);
    } else if (const auto inner = take_quoted(in)) {
      token.text += *inner;
    } else {
      return fail("a quote is never closed");
    }
  }
  token.raw = start.substr(0, start.size() - in.size());
  if (token.raw.empty()) return fail("a comma has no name before it");
  return token;
}

Result<std::vector<HbaField>> split_hba_fields(std::string_view line) {
  std::vector<HbaField> fields;
  bool continues = false;
  for (line = trim(line); !line.empty() && line[0] != '#'; line = trim(line)) {
    auto token = take_hba_token(line);
    if (!token) return fail(token.error());
    if (!continues) fields.emplace_back();
    fields.back().push_back(std::move(*token));
    line = trim(line);
    continues = line.starts_with(',');
    if (continues) line.remove_prefix(1);
  }
  return fields;
}

// Calls `visit(fields, line number)` for each line that is no comment. A line that it refuses, or
// that cannot be split, goes to `refused(line, cause)`, which may end the reading with an error.
template <typename Visit, typename Refused>
Result<> each_hba_line(const std::string& path, std::string_view text, Visit visit,
                       Refused refused) {
  const auto lines = lines_of(path, text);
  if (!lines) return fail(lines.error());
  for (const Line& line : *lines) {
    const auto fields = split_hba_fields(line.text);
    if (fields && fields->empty()) continue;
    Result<> done = fields ? visit(*fields, line.number) : fail(fields.error());
    if (!done) done = refused(line, done.error());
    if (!done) return fail(fmt::format("{}: {}", place(path, line.number), done.error()));
  }
  return {};
}

// Judged by its words, since the line may not be well enough formed to have a method.
bool may_be_reject_rule(std::string_view line) {
  const Names words =
      absl::StrSplit(lower(line.substr(0, line.find(" #"))), absl::ByAnyChar(" \t\"#"));
  return contains(words, "reject");
}

// Collects one database or user field, with the files that it names.
class HbaNameReader {
 public:
  enum class Kind : std::uint8_t { kDatabases, kUsers };
  // `doubts` gains a sentence for each name that PostgreSQL would read as something else.
  HbaNameReader(Kind kind, const Sources& sources, Names& doubts)
      : kind_(kind), sources_(sources), doubts_(doubts) {}

  Result<HbaNames> read(const HbaField& field, const std::string& path) {
    if (auto added = add_all(field, path, 0); !added) return fail(added.error());
    std::sort(out_.names.begin(), out_.names.end());
    return std::move(out_);
  }

 private:
  Result<> add_all(const HbaField& field, const std::string& path, std::size_t depth) {
    for (const HbaToken& token : field) {
      const bool is_file = !token.quoted() && token.text.starts_with('@');
      if (auto added = is_file ? add_file(token.text.substr(1), path, depth) : add(token); !added)
        return added;
    }
    return {};
  }

  Result<> add_file(const std::string& name, const std::string& parent, std::size_t depth) {
    const std::string path =
        name.starts_with('/') ? name : parent.substr(0, parent.rfind('/') + 1) + name;
    if (depth == kMaxIncludeDepth) return fail("@files are nested more than 10 deep");
    if (!seen_.insert(path).second) return {};
    const auto text = read_required(path, sources_);
    if (!text) return fail(text.error());
    const auto add_line = [&](const std::vector<HbaField>& fields, int) -> Result<> {
      for (const HbaField& field : fields) {
        if (auto added = add_all(field, path, depth + 1); !added) return added;
      }
      return {};
    };
    return each_hba_line(path, *text, add_line,
                         [](const Line&, const std::string& cause) { return fail(cause); });
  }

  Result<> add(const HbaToken& token) {
    const std::string word = token.quoted() ? "" : lower(token.text);
    const bool databases = kind_ == Kind::kDatabases;
    if (word.starts_with('+') || (databases && (word == "samerole" || word == "samegroup"))) {
      return fail(fmt::format("{} is not supported: list the names, or put them in an @file",
                              shown(token.text)));
    }
    bool* keyword = word == "all" ? &out_.all : nullptr;
    if (databases && word == "sameuser") keyword = &out_.sameuser;
    if (databases && word == "replication") keyword = &out_.replication;
    if (keyword != nullptr && word == token.text) {
      *keyword = true;
      return {};
    }
    if (keyword != nullptr) {
      doubts_.push_back(
          fmt::format("write {} for the keyword, or {} in quotes for a name", word, token.text));
    } else if (token.text.starts_with('/')) {
      doubts_.push_back(fmt::format("{} is a name, not a regular expression", shown(token.text)));
    }
    out_.names.push_back(token.text);
    return {};
  }

  Kind kind_;
  const Sources& sources_;
  Names& doubts_;
  HbaNames out_;
  std::set<std::string> seen_;
};

// The address's size in bytes, or 0.
std::size_t read_ip(const std::string& text, std::array<std::uint8_t, 16>& out) {
  if (inet_pton(AF_INET, text.c_str(), out.data()) == 1) return 4;
  return inet_pton(AF_INET6, text.c_str(), out.data()) == 1 ? 16 : 0;
}

using HbaFields = std::span<const HbaField>;

Result<std::string> take_single(HbaFields& fields, std::string_view what) {
  if (fields.empty()) return fail(fmt::format("the {} is missing", what));
  const HbaField& field = fields.front();
  fields = fields.subspan(1);
  if (field.size() > 1) return fail(fmt::format("the {} cannot be a list", what));
  return field.front().text;
}

Result<> take_network(HbaFields& fields, HbaRule::Network& network) {
  const auto text = take_single(fields, "address");
  if (!text) return fail(text.error());
  if (lower(*text) == "all") return {};
  const auto read = read_network(*text);
  if (!read) return fail(read.error());
  network = *read;
  if (text->find('/') != std::string::npos) return {};
  const auto mask = take_single(fields, "mask");
  if (mask && read_ip(*mask, network.mask) == network.size) return {};
  return fail(fmt::format("{} needs a /length, or a mask of its own family", shown(*text)));
}

Result<> read_hba_options(HbaFields fields, HbaRule& rule) {
  for (const HbaField& field : fields) {
    const HbaToken& option = field.front();
    const auto equals = option.text.find('=');
    if (equals == std::string::npos || field.size() > 1) {
      return fail(
          "expected name=value after the method; quote a value that holds a blank or a comma");
    }
    const std::string name = lower(option.text.substr(0, equals));
    if (rule.method == AuthType::kLdap && name.starts_with("ldap")) {
      rule.ldap_options += fmt::format("{}{}", rule.ldap_options.empty() ? "" : " ", option.raw);
    } else if (name == "scope" && rule.method == AuthType::kOauth) {
      rule.oauth_scope = option.text.substr(equals + 1);
    } else if (name == "issuer" && rule.method == AuthType::kOauth) {
      rule.oauth_issuer = option.text.substr(equals + 1);
    } else if (name == "map" &&
               (rule.method == AuthType::kCert || rule.method == AuthType::kPeer)) {
      rule.map = option.text.substr(equals + 1);
    } else {
      return fail(fmt::format("option {} is not supported with this method", shown(name)));
    }
  }
  return {};
}

Result<> read_hba_rule(HbaFields fields, const std::string& path, const Sources& sources,
                       HbaRule& rule, Names& doubts) {
  const auto type = take_single(fields, "type").and_then([](const std::string& word) {
    return read_word(word, kRuleTypes);
  });
  if (!type) return fail(type.error());
  rule.type = static_cast<HbaRule::Type>(*type);
  if (fields.size() < 2) return fail("expected a database and a user after the type");
  auto databases =
      HbaNameReader(HbaNameReader::Kind::kDatabases, sources, doubts).read(fields[0], path);
  if (!databases) return fail(databases.error());
  auto users = HbaNameReader(HbaNameReader::Kind::kUsers, sources, doubts).read(fields[1], path);
  if (!users) return fail(users.error());
  rule.databases = std::move(*databases);
  rule.users = std::move(*users);
  fields = fields.subspan(2);

  const bool local = rule.type == HbaRule::Type::kLocal;
  if (!local) {
    if (auto read = take_network(fields, rule.network); !read) return read;
  }
  const auto method = take_single(fields, "method").and_then([](const std::string& word) {
    return read_word(word, kMethodNames);
  });
  if (!method) return fail(method.error());
  rule.method = kMethods[*method];
  return read_hba_options(fields, rule);
}

Result<IdentLine> read_ident_line(HbaFields fields) {
  const auto is_list = [](const HbaField& field) { return field.size() > 1; };
  if (fields.size() != 3 || std::any_of(fields.begin(), fields.end(), is_list)) {
    return fail("expected a map, a system user and a database user");
  }
  const HbaToken& user = fields[2][0];
  if (fields[1][0].text.starts_with('/') || user.text.starts_with('/') ||
      user.raw.starts_with('+')) {
    return fail("regular expressions and +groups are not supported; list the names");
  }
  return IdentLine{fields[0][0].text, fields[1][0].text, user.text, user.raw == "all"};
}

}  // namespace

Result<HbaRule::Network> read_network(const std::string& text) {
  HbaRule::Network network;
  const auto slash = text.find('/');
  network.size = read_ip(text.substr(0, slash), network.address);
  if (network.size == 0)
    return fail(fmt::format("expected a numeric address such as 10.0.0.0/8, not {}", shown(text)));
  int bits = static_cast<int>(network.size) * 8;
  if (slash != std::string::npos) {
    if (auto read = read_value(text.substr(slash + 1), {0, bits}, bits); !read)
      return fail("the length after /: " + read.error());
  }
  for (std::uint8_t& byte : network.mask) {
    byte = static_cast<std::uint8_t>(0xFF00 >> std::clamp(bits, 0, 8));
    bits -= 8;
  }
  return network;
}

Result<std::vector<HbaRule>> read_hba(const std::string& path, std::string_view text,
                                      const Sources& sources, Names& notes) {
  std::vector<HbaRule> rules;
  const auto add = [&](HbaFields fields, int line) -> Result<> {
    HbaRule rule;
    rule.line = line;
    Names doubts;
    if (auto read = read_hba_rule(fields, path, sources, rule, doubts); !read) return read;
    for (const std::string& doubt : doubts) {
      if (rule.method == AuthType::kReject) return fail(doubt);
      notes.push_back(fmt::format("{}: {}", place(path, line), doubt));
    }
    rules.push_back(std::move(rule));
    return {};
  };
  const auto skip = [&](const Line& line, const std::string& cause) -> Result<> {
    if (may_be_reject_rule(line.text))
      return fail("a reject rule would miss its clients: " + cause);
    notes.push_back(skipped_line(path, line.number, cause));
    return {};
  };
  if (const auto done = each_hba_line(path, text, add, skip); !done) return fail(done.error());
  return rules;
}

Result<std::vector<IdentLine>> read_ident(const std::string& path, std::string_view text,
                                          Names& notes) {
  std::vector<IdentLine> lines;
  const auto add = [&](HbaFields fields, int) {
    return read_ident_line(fields).map([&](IdentLine line) { lines.push_back(std::move(line)); });
  };
  const auto skip = [&](const Line& line, const std::string& cause) -> Result<> {
    notes.push_back(skipped_line(path, line.number, cause));
    return {};
  };
  if (const auto done = each_hba_line(path, text, add, skip); !done) return fail(done.error());
  return lines;
}

}  // namespace pgbraid::config
