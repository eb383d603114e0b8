#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "pgbraid/admin/process_hooks.h"
#include "pgbraid/admin/reports.h"
#include "pgbraid/base/result.h"
#include "pgbraid/runtime/control.h"

namespace pgbraid::admin {

// One statement of the console's language.
struct ConsoleCommand {
  enum class Kind : std::uint8_t {
    // ConsoleProtocol answers these by itself.
    kEmpty,
    kHelp,
    kShowParameter,  // `name` and its fixed `value`.
    kIgnoredSet,     // A session parameter that drivers set as they connect.
    kBegin,
    kEnd,
    kDeallocate,  // `name`, or all statements if it is empty.
    // Console carries these out.
    kReport,
    kExplain,  // The SQL text `value`, in the database `name`.
    kOperate,  // `operation` on `name`.
    kReload,
    kUpgrade,
    kSet,  // `name` to `value`.
    kShutdown,
  };

  Kind kind = Kind::kEmpty;
  std::string tag;  // For CommandComplete.
  bool admin_only = false;
  std::string name;
  std::string value;
  const ConsoleReport* report = nullptr;
  runtime::Operation operation = {};
  Shutdown shutdown = {};
  std::string text = {};  // Set for a prepared statement.
};

[[nodiscard]] Result<ConsoleCommand> parse_command(std::string_view text);

// The result of EXPLAIN.
[[nodiscard]] Table explanation_table(const catalog::Explanation& explanation);

// The lines of SHOW HELP.
[[nodiscard]] std::string usage();

}  // namespace pgbraid::admin
