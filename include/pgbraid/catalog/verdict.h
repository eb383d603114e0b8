#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::catalog {

// How much session state a text may leave. When in doubt, a later class is the safe one.
enum class Class : std::uint8_t {
  kInert,     // Leaves nothing but what `effects` lists: local settings, sequence values, NOTIFY.
  kOpaque,    // May run code whose effects cannot be determined.
  kStateful,  // Visibly may leave session state.
  kUnknown,   // Depends on a part of the catalog that the snapshot lacks.
};

// What a text can do to a session, given a snapshot of the catalog. It is immutable.
struct Verdict {
  sql::Analysis analysis;
  Digest shape;
  Class kind = Class::kUnknown;
  // The effects of the text itself and of the functions, views and triggers that it can run.
  sql::Effects effects = 0;
  // Whether it may run code whose effects are unknown. This is false for a kStateful text such as a
  // plain SET: its effects are all listed, so the backend needs no reset after it.
  bool runs_code = true;
  // Settings that the functions, views and triggers it reaches are seen to assign, in lower case.
  std::vector<std::string> reached_settings;
  // Whether any of them assigns a setting whose name it computes.
  bool reaches_hidden_setting = false;
  // Whether it is a single inert read that gives the same result in a shared transaction.
  bool batchable = false;
  // Whether a batchable read's plan may be kept after its batch. The server would not invalidate a
  // plan that depends on a role's policies, or on the body of a function.
  bool plan_keeps = false;
  // With plan_keeps, the names in the text that some relation has, as quoted identifiers.
  std::vector<std::string> relations;
  // Whether it reads a table with partitions, all of which a generic plan would lock.
  bool reads_partitions = false;
  // Whether it has only inert reads, which a standby would answer as the primary does.
  bool standby_safe = false;
  // Whether it visibly does something that a standby would refuse, retain or answer differently.
  bool primary_only = false;
  // Whether a standby would give a wrong answer and no error.
  bool wrong_on_standby = false;
  // Whether it names no user's relation, sequence or function, so that any shard can answer it.
  bool table_free = false;
  // Whether it is kUnknown because it names a relation or function that the snapshot lacks.
  bool names_missing = false;
  // Whether it is kUnknown only because the snapshot is old, and was standby_safe under it.
  bool was_standby_safe = false;
};

}  // namespace pgbraid::catalog
