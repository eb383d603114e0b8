#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/move/command.h"

namespace pgbraid::app {

struct Invocation {
  enum class Verb : std::uint8_t { kServe, kCheck, kPlan, kMove, kTenantSql, kPrint };

  Verb verb = Verb::kServe;
  std::string source;      // An ini file or a URL; for kPlan, the old file.
  std::string new_source;  // For kPlan.
  std::string database;    // For kTenantSql.
  std::string text;        // For kPrint: the help or the version.
  bool daemon = false;
  bool quiet = false;
  int verbose = 0;
  std::string user;

  struct Move {
    std::string database;
    std::optional<move::Order> order;  // Without one, the orders are read from a plan:
    std::string plan;                  // this file, or else the standard input.
    move::Options options;
  };
  Move move;

  // For an upgrade, which runs the same command again.
  std::string program;  // The path that was executed, with any symbolic link left in it.
  std::vector<std::string> arguments;
  bool socket_activated = false;
};

// An error never repeats a URL, which may hold a password.
[[nodiscard]] Result<Invocation> parse_command_line(int argc, const char* const* argv);

}  // namespace pgbraid::app
