#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "pgbraid/base/result.h"

// The process's log. Any thread may write; none ever waits for the disk or a pipe. Lines that
// cannot be kept are dropped and counted. Control characters are escaped, so a line stays one line.
namespace pgbraid::log {

enum class Level : std::uint8_t { kNoise, kDebug, kInfo, kWarning, kError, kFatal };

struct Options {
  Level level = Level::kInfo;
  bool json = false;
  bool to_stderr = true;
  std::string file;
  bool syslog = false;
  std::string syslog_ident = "pgbouncer";
  std::string syslog_facility = "daemon";
};

// Opens, or reopens, the destinations; on failure the old ones stay. The first call starts the
// writing thread, so fork before it. Until then, lines go straight to stderr.
[[nodiscard]] Result<> configure(const Options& options);
// Whether configure() would succeed. Starts no thread.
[[nodiscard]] Result<> validate(const Options& options);
// Waits, for a second at most, until the lines logged so far are written.
void flush();
[[nodiscard]] std::uint64_t dropped_lines();

[[nodiscard]] bool enabled(Level level);
void write(Level level, std::string_view text);

template <typename... Args>
void print(Level level, fmt::format_string<Args...> format, Args&&... args) {
  if (enabled(level)) write(level, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  print(Level::kDebug, format, std::forward<Args>(args)...);
}
template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  print(Level::kInfo, format, std::forward<Args>(args)...);
}
template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  print(Level::kWarning, format, std::forward<Args>(args)...);
}
template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  print(Level::kError, format, std::forward<Args>(args)...);
}

}  // namespace pgbraid::log
