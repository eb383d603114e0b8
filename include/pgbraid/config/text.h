#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/base/text.h"

namespace pgbraid::config {

inline constexpr std::string_view kBlanks = " \t\f\v\r\n";
// Text pasted from a web page has these where it seems to have blanks.
inline constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

[[nodiscard]] std::string_view trim(std::string_view text);
// Trimmed pieces, empty ones included.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);

// In double quotes, escaped and cut to a length that suits a log line.
[[nodiscard]] std::string shown(std::string_view text);

// "; did you mean "x"?" for the candidate nearest to `name`, or "" if none is near.
[[nodiscard]] std::string suggestion(std::string_view name,
                                     const std::vector<std::string_view>& candidates);

struct Line {
  int number = 0;
  std::string_view text;  // Trimmed, and never empty.
};
// The lines of a file with any line ending, less its byte-order mark. They point into `text`.
[[nodiscard]] Result<std::vector<Line>> lines_of(std::string_view path, std::string_view text);

// "path:line"
[[nodiscard]] std::string place(std::string_view path, int line);

}  // namespace pgbraid::config
