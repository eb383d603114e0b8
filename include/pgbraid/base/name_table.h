#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <string>
#include <string_view>

namespace pgbraid {

struct TextHash {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
  std::size_t operator()(std::string_view text) const {
    return std::hash<std::string_view>{}(text);
  }
};

// A hash table by name that can be searched with a std::string_view.
template <typename T>
using NameTable = absl::flat_hash_map<std::string, T, TextHash, std::equal_to<>>;

}  // namespace pgbraid
