#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pgbraid/config/load.h"

// The syntax of the ini file, without its meaning.
namespace pgbraid::config {

struct IniVisitor {
  std::function<Result<>(std::string_view name)> section;
  // `origin` is "file:line".
  std::function<Result<>(std::string_view key, std::string_view value, const std::string& origin)>
      entry;
};
// Stops at the first error, and puts the file and line in front of it.
Result<> read_ini(const std::string& path, const Sources& sources, const IniVisitor& visitor);

// Keys are in lower case.
using Pairs = std::vector<std::pair<std::string, std::string>>;
// Reads `key=value key='two words'`.
[[nodiscard]] Result<Pairs> read_pairs(std::string_view text);

// How deep %include and @file may nest.
inline constexpr std::size_t kMaxIncludeDepth = 10;

}  // namespace pgbraid::config
