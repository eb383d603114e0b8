#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/result.h"

namespace pgbraid::net {

struct ShellCommand {
  std::string text;                              // For /bin/sh -c.
  std::map<std::string, std::string> variables;  // They are set over this process's environment.
  Duration timeout{};                            // Zero is none.
  std::size_t max_output = 0;
};

// Runs a command and gives its standard output. It blocks. The command inherits no descriptor, and
// its standard error is discarded. Past either limit, its whole process group is killed.
//
// An error, such as "it exited with status 1", never quotes the command or its output.
[[nodiscard]] Result<std::string> run_shell_command(const ShellCommand& command);

}  // namespace pgbraid::net
