#pragma once

#include <regex>

#include "manual_support.h"

// Picks parts out of the manual's pages.
namespace pgbraid::test::manual {

inline std::string in_repository(std::string_view path) {
  return fmt::format("{}/{}", PGBRAID_SOURCE_DIR, path);
}

inline std::string page_text(std::string_view page) { return read_file(manual_path(page)); }

// From a heading to the next.
inline std::string section(std::string_view page, const std::string& heading) {
  const std::string text = page_text(page);
  const auto start = text.find("# " + heading + "\n");
  if (start == std::string::npos) throw std::runtime_error("no section " + heading);
  return text.substr(start, text.find("\n#", start) - start);
}

// The first group of each match. No match spans two lines.
inline Strings captures(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  Strings found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    for (std::sregex_iterator at(line.begin(), line.end(), expression), end; at != end; ++at)
      found.push_back((*at)[1]);
  }
  return found;
}

// As captures(), for a test that would pass idly if the text were reworded.
inline Strings required(const std::string& text, const std::string& pattern) {
  Strings found = captures(text, pattern);
  if (found.empty()) throw std::runtime_error("nothing matches " + pattern + " in\n" + text);
  return found;
}

inline Strings code_spans(const std::string& text) { return captures(text, "`([^`]+)`"); }

// What is written as code in the first column of the text's tables.
inline Strings first_column(const std::string& text) {
  return code_spans(fmt::to_string(fmt::join(required(text, R"(^\| (`[^|]+)\|)"), "\n")));
}

}  // namespace pgbraid::test::manual
