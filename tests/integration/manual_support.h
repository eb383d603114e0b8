#pragma once

#include <fmt/format.h>

#include <sstream>
#include <stdexcept>

#include "harness/harness.h"

// Reads examples from the manual, so that a test runs what the page says.
namespace pgbraid::test {

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

// A page is named as "README", "SECURITY", or a file of docs/ without its extension.
inline std::string manual_path(std::string_view page) {
  const bool at_top = page == "README" || page == "SECURITY";
  return fmt::format("{}/{}{}.md", PGBRAID_SOURCE_DIR, at_top ? "" : "docs/", page);
}

struct ManualBlock {
  std::string language;
  std::string text;
};

inline std::vector<ManualBlock> manual_blocks(std::string_view page) {
  std::istringstream lines(read_file(manual_path(page)));
  std::vector<ManualBlock> blocks;
  bool inside = false;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("```")) {
      inside = !inside;
      if (inside) blocks.push_back({line.substr(3), ""});
    } else if (inside) {
      blocks.back().text += line + "\n";
    }
  }
  return blocks;
}

// The first fenced block of a page that holds `part`.
inline std::string manual_block(std::string_view page, std::string_view part) {
  for (const ManualBlock& block : manual_blocks(page)) {
    if (contains(block.text, part)) return block.text;
  }
  throw std::runtime_error(fmt::format("{} has no example with {}", manual_path(page), part));
}

// Options for an ini example, in which db1, db2 and so on stand for these ports.
inline PoolerOptions manual_options(std::string_view page, std::string_view part,
                                    const std::vector<int>& ports) {
  std::string ini = replaced(manual_block(page, part), "dbname=saas", "dbname=test");
  if (ports.size() > 1) {
    ini = replaced(ini, "host=db1,db2",
                   fmt::format("host=127.0.0.1,127.0.0.1 port={},{}", ports[0], ports[1]));
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    ini = replaced(ini, fmt::format("host=db{}", i + 1),
                   fmt::format("host=127.0.0.1 port={}", ports[i]));
  }
  return {.more = replaced(ini, "[databases]\n", ""), .server_port = ports.front()};
}

// Runs an example a line at a time, and gives the last rows that it returned.
inline std::string run_lines(Client& client, const std::string& script) {
  std::istringstream lines(script);
  std::string last;
  for (std::string line; std::getline(lines, line);) {
    if (auto rows = client.sql(line); !rows.empty()) last = std::move(rows);
  }
  return last;
}

}  // namespace pgbraid::test
