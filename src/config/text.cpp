#include "pgbraid/config/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace pgbraid::config {
namespace {

constexpr std::size_t kLongestShown = 100;

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replace = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replace, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  const auto first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (;;) {
    const auto end = text.find(separator);
    pieces.push_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::string shown(std::string_view text) {
  return fmt::format("{:?}{}", text.substr(0, kLongestShown),
                     text.size() > kLongestShown ? "..." : "");
}

std::string suggestion(std::string_view name, const std::vector<std::string_view>& candidates) {
  const std::string wanted = lower(name.substr(0, kLongestShown));
  std::size_t best_distance = std::max<std::size_t>(3, wanted.size() / 2 + 1);
  std::string_view best;
  for (const auto candidate : candidates) {
    const auto distance = edit_distance(wanted, lower(candidate.substr(0, kLongestShown)));
    if (distance < best_distance) {
      best_distance = distance;
      best = candidate;
    }
  }
  return best.empty() ? "" : fmt::format("; did you mean {}?", shown(best));
}

Result<std::vector<Line>> lines_of(std::string_view path, std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return fail(
        fmt::format("{}: the file holds NUL bytes, as UTF-16 does; save it as UTF-8", path));
  }
  constexpr std::string_view kBom = "\xEF\xBB\xBF";
  std::vector<Line> lines;
  for (int number = 1; !text.empty(); ++number) {
    // Files that were joined with cat have a mark at each joint.
    while (text.starts_with(kBom)) text.remove_prefix(kBom.size());
    const auto end = std::min(text.find_first_of("\r\n"), text.size());
    if (const auto line = trim(text.substr(0, end)); !line.empty()) lines.push_back({number, line});
    text.remove_prefix(end);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  }
  return lines;
}

std::string place(std::string_view path, int line) { return fmt::format("{}:{}", path, line); }

}  // namespace pgbraid::config
