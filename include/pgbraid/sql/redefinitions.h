#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

// The objects whose definitions some DDL may change.
struct Redefinitions {
  // Whether it may change more than `names`, as a new cast or a DO block can.
  bool everything = false;
  // Whether it changes some table in a way that attaches no code, as a new integer column does.
  // That table is not among `names`: its columns may differ, but what a statement on it can run may
  // not.
  bool codeless = false;
  // The bare names of relations, functions and types. A trigger, policy or index counts as a change
  // of its table.
  std::set<std::string> names;
  // Likewise, for those that it drops. They may have been temporary, or not have existed.
  std::set<std::string> dropped;
  // The settings that the code which it defines is seen to assign.
  std::set<std::string> settings;

  // If the server sends this many notices that it is skipping something, as IF NOT EXISTS makes it,
  // the DDL has done nothing. It is kNeverSkipped if notices cannot show that.
  static constexpr std::uint64_t kNeverSkipped = UINT32_MAX;
  std::uint64_t actions = 0;

  void add(const Redefinitions& other);
};

[[nodiscard]] Redefinitions redefinitions_of(std::string_view text, Dialect dialect);

}  // namespace pgbraid::sql
