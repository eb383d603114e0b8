#include "ini_file.h"

#include <fmt/format.h>
#include <ini.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "pgbraid/config/text.h"

namespace pgbraid::config {
namespace {

constexpr std::size_t kMaxIniLine = 65536;
constexpr int kMaxIncludes = 100'000;

// Feeds inih one line at a time, which is how we know the file and line of each entry, and covers
// what inih lacks: %include, quoted keys, and a call for each section header.
class IniReader {
 public:
  IniReader(const Sources& sources, const IniVisitor& visitor)
      : sources_(sources), visitor_(visitor) {}

  Result<> run(const std::string& path) {
    static std::once_flag configured;
    std::call_once(configured, [] {
      ini_max_line = kMaxIniLine + 3;  // Room for a line ending and a NUL.
      ini_allow_multiline = false;
      ini_allow_inline_comments = false;
      ini_stop_on_first_error = true;
    });
    if (auto opened = open(path); !opened) return opened;
    const int stopped = ini_parse_stream(&IniReader::feed, this, &IniReader::handle, this);
    if (stopped != 0 && outcome_) outcome_ = fail("expected key = value or [section]");
    if (!outcome_) return fail(fmt::format("{}: {}", origin_, outcome_.error()));
    return {};
  }

 private:
  struct File {
    std::string path, text;
    std::vector<Line> lines;  // They point into `text`.
    std::size_t next = 0;
  };
  // inih reports a section only with an entry, so each header is followed by a dummy one.
  enum class Header : std::uint8_t { kNone, kFed, kProbed };

  static char* feed(char* buffer, int size, void* self) {
    const auto line = static_cast<IniReader*>(self)->next_line();
    if (!line) return nullptr;
    buffer[line->copy(buffer, static_cast<std::size_t>(size) - 1)] = '\0';
    return buffer;
  }

  static int handle(void* self, const char* section, const char* key, const char* value) {
    auto& reader = *static_cast<IniReader*>(self);
    if (reader.header_ == Header::kProbed) {
      reader.outcome_ = reader.visitor_.section(trim(section));
    } else {
      reader.outcome_ =
          reader.visitor_.entry(reader.quoted_key_.value_or(key), value, reader.origin_);
    }
    return reader.outcome_ ? 1 : 0;
  }

  Result<> open(const std::string& path) {
    if (files_.size() > kMaxIncludeDepth) return fail("%include is nested more than 10 deep");
    if (++opened_ > kMaxIncludes)
      return fail(fmt::format("more than {} files are included", kMaxIncludes));
    auto text = read_required(path, sources_);
    if (!text) return fail(text.error());
    File& file = files_.emplace_back(File{path, std::move(*text), {}});
    auto lines = lines_of(path, file.text);
    if (!lines) return fail(lines.error());
    file.lines = std::move(*lines);
    return {};
  }

  std::optional<std::string> next_line() {
    header_ = header_ == Header::kFed ? Header::kProbed : Header::kNone;
    if (header_ == Header::kProbed) return "probe=";
    while (outcome_ && !files_.empty()) {
      File& file = files_.back();
      if (file.next == file.lines.size()) {
        files_.pop_back();
        continue;
      }
      const Line line = file.lines[file.next++];
      origin_ = place(file.path, line.number);
      if (line.text[0] == ';' || line.text[0] == '#') continue;
      if (line.text.starts_with("%include")) {
        outcome_ = include(line.text);
        continue;
      }
      auto prepared = prepare(line.text);
      if (prepared) return std::move(*prepared);
      outcome_ = fail(prepared.error());
    }
    return std::nullopt;
  }

  Result<> include(std::string_view line) {
    const auto blank = line.find_first_of(kBlanks);
    if (blank != std::string_view("%include").size()) return fail("expected %include and a path");
    return open(std::string(trim(line.substr(blank))));
  }

  Result<std::string> prepare(std::string_view line) {
    quoted_key_.reset();
    if (line.size() > kMaxIniLine)
      return fail(fmt::format("the line is longer than {} bytes", kMaxIniLine));
    if (line[0] == '[') {
      const auto close = line.find(']');
      if (close == std::string_view::npos) return fail("the section's name has no closing ]");
      const auto rest = trim(line.substr(close + 1));
      if (!rest.empty() && rest[0] != ';' && rest[0] != '#')
        return fail("unexpected text after the section's name");
      header_ = Header::kFed;
    } else if (line[0] == '\'' || line[0] == '"') {
      quoted_key_ = take_quoted(line);
      if (!quoted_key_) return fail("the key's quote is never closed");
      if (!trim(line).starts_with('=')) return fail("expected = after the quoted key");
      return fmt::format("k{}", line);
    } else if (trim(line.substr(0, line.find('='))).find_first_of(": \t") !=
               std::string_view::npos) {
      return fail("expected key = value; a key that holds a blank or a colon needs quotes");
    }
    return std::string(line);
  }

  const Sources& sources_;
  const IniVisitor& visitor_;
  std::list<File> files_;  // The innermost is last.
  int opened_ = 0;
  std::string origin_;
  Header header_ = Header::kNone;
  std::optional<std::string> quoted_key_;
  Result<> outcome_;
};

std::string_view take_until(std::string_view& in, std::string_view stops) {
  const auto word = in.substr(0, in.find_first_of(stops));
  in.remove_prefix(word.size());
  return word;
}

// `in` starts just after the = and is left just after the value.
Result<std::string> take_pair_value(std::string_view& in) {
  const bool blank_first = trim(in.substr(0, 1)).empty();
  in = trim(in);
  std::string value;
  if (in.starts_with('\'')) {
    auto inner = take_quoted(in);
    if (!inner) return fail("its quote is never closed");
    if (!trim(in.substr(0, 1)).empty())
      return fail("text follows its closing quote; double a quote inside quotes");
    value = std::move(*inner);
  } else {
    value = take_until(in, kBlanks);
    if (value.find(kNoBreakSpace) != std::string::npos)
      return fail("its value holds a no-break space; retype the blank, or quote the value");
    // In `host= port=5` the next pair must not be taken for the value. A Base64 password may follow
    // a blank too, but has its = only at the end.
    if (blank_first && value.find('=') != std::string::npos && !value.ends_with('=')) value.clear();
  }
  if (value.empty()) return fail("its value is empty");
  return value;
}

}  // namespace

Result<std::string> read_required(const std::string& path, const Sources& sources) {
  auto text = sources.read(path);
  if (!text) return fail(text.error());
  if (!text->has_value()) return fail(fmt::format("cannot read {}: no such file", shown(path)));
  return std::move(**text);
}

Result<> read_ini(const std::string& path, const Sources& sources, const IniVisitor& visitor) {
  return IniReader(sources, visitor).run(path);
}

Result<Pairs> read_pairs(std::string_view text) {
  Pairs pairs;
  // A stray word may be the second half of a password, so errors name only the key before it.
  for (text = trim(text); !text.empty() && text[0] != ';' && text[0] != '#'; text = trim(text)) {
    std::string key = lower(take_until(text, "= \t"));
    if (key.find("://") != std::string::npos)
      return fail("write host=... dbname=... in place of a URL");
    text = trim(text);
    if (key.empty() || !text.starts_with('=')) {
      if (pairs.empty()) return fail("expected key=value");
      return fail(
          fmt::format("expected key=value after {}; a value with blanks needs single quotes",
                      shown(pairs.back().first)));
    }
    text.remove_prefix(1);
    auto value = take_pair_value(text);
    if (!value) {
      const bool after_password = !pairs.empty() && pairs.back().first == "password";
      return fail(fmt::format("{}: {}", after_password ? "the key after password" : shown(key),
                              value.error()));
    }
    pairs.emplace_back(std::move(key), std::move(*value));
  }
  return pairs;
}

}  // namespace pgbraid::config
