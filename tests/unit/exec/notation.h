#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/session/context.h"
#include "pgbraid/session/defaults.h"

// Messages as text. Each starts with its type, "-" is the empty name, and "|" separates them:
//
//   Q text   P name text   B portal statement [value]   E portal [rows]   D S name   C P name
//   d data   S   H   c   f   F   X
namespace pgbraid::exec::test {

using namespace session;

[[nodiscard]] std::vector<std::string> split_script(std::string_view script);
[[nodiscard]] std::string encode(std::string_view script);
// One line for each whole message, which it removes: its type, then an error's code or its
// printable bytes.
[[nodiscard]] std::vector<std::string> take_lines(std::string& bytes);
[[nodiscard]] std::string join(const std::vector<std::string>& lines);
[[nodiscard]] inline std::string spell(std::string_view bytes) {
  std::string copy(bytes);
  return join(take_lines(copy));
}

// What the model answers to Defaults::questions(), and to the queries about its catalog.
[[nodiscard]] const RowSets& set_up_answers();
[[nodiscard]] std::vector<wire::Row> scan_answer(std::string_view question, bool migrated);

// A pool whose database has the model's tables, functions and settings.
struct TestContext : Context {
  TestContext();
  TestContext(const TestContext&) = delete;
  TestContext& operator=(const TestContext&) = delete;

  [[nodiscard]] static const DefaultsRef& defaults();
  [[nodiscard]] static ClientSession client(std::uint64_t id, std::vector<Setting> startup = {});

  catalog::Classifier own_classifier;
  stats::Counters own_counters;
  PoolFacts own_facts;
};

}  // namespace pgbraid::exec::test
