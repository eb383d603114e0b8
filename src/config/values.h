#pragma once

#include <climits>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/config/entries.h"

// How each type of value is read and printed.
namespace pgbraid::config {

struct Bounds {
  int min = 0;  // With -1, every negative number is another spelling of 0.
  int max = INT_MAX;
  bool c_prefixes = false;  // 010 is octal and 0x10 hexadecimal.
};

// The words for an enum's values, in the order of the values.
using Words = std::span<const std::string_view>;
Words words_of(PoolMode);
Words words_of(AuthType);
Words words_of(SslMode);
Words words_of(Sharing);
Words words_of(LogFormat);
Words words_of(LoadBalance);
Words words_of(TargetSession);
Words words_of(TenantType);
Words words_of(ReplicaConsistency);
Words words_of(ShardBy);
[[nodiscard]] Result<std::size_t> read_word(std::string_view text, Words words);

Result<> read_value(std::string_view text, Bounds bounds, bool& out);
Result<> read_value(std::string_view text, Bounds bounds, int& out);
Result<> read_value(std::string_view text, Bounds bounds, double& out);
Result<> read_value(std::string_view text, Bounds bounds, std::size_t& bytes);
Result<> read_value(std::string_view text, Bounds bounds, Duration& out);
Result<> read_value(std::string_view text, Bounds bounds, std::string& out);
Result<> read_value(std::string_view text, Bounds bounds, Names& out);
Result<> read_value(std::string_view text, Bounds bounds, std::vector<int>& out);
Result<> read_value(std::string_view text, Bounds bounds, std::vector<Shard>& out);
Result<> read_value(std::string_view text, Bounds bounds, Sharing& out);

template <typename E>
  requires std::is_enum_v<E>
Result<> read_value(std::string_view text, Bounds /*bounds*/, E& out) {
  const auto index = read_word(text, words_of(E{}));
  if (!index) return fail(index.error());
  out = static_cast<E>(*index);
  return {};
}

template <typename T>
Result<> read_value(std::string_view text, Bounds bounds, std::optional<T>& out) {
  out.reset();
  // A negative number is PgBouncer's way to write "not set".
  if (int number = 1; text.starts_with('-') && read_value(text, Bounds{-1}, number)) return {};
  return read_value(text, bounds, out.emplace());
}

std::string print_value(Duration value);
std::string print_value(const Names& value);
inline std::string print_value(const std::string& value) { return value; }

template <typename T>
  requires std::is_scalar_v<T>
std::string print_value(T value) {
  if constexpr (std::is_enum_v<T>) {
    return std::string(words_of(value)[static_cast<std::size_t>(value)]);
  } else {
    return std::to_string(value);
  }
}

}  // namespace pgbraid::config
