#pragma once

#include <string>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/wire/messages.h"

namespace pgbraid::session {

// One statement that the pooler runs for itself.
struct Question {
  std::string text;
  std::vector<std::string> parameters = {};
};

// The rows of each question, in text format.
using RowSets = std::vector<std::vector<wire::Row>>;
using Answers = Result<RowSets, wire::Error>;

// The first column of the first row; empty if there is none, or it is NULL.
[[nodiscard]] inline std::string sole_value(const std::vector<wire::Row>& rows) {
  return rows.empty() || rows.front().empty() ? "" : rows.front().front().value_or("");
}

}  // namespace pgbraid::session
