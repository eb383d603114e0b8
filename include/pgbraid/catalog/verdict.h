#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::catalog {

// Ordered: when in doubt, a later class is the safe one.
enum class Class : std::uint8_t {
  kInert,     // Leaves nothing but what `effects` lists: local settings, sequence values, NOTIFY.
  kOpaque,    // May run code that cannot be seen through.
  kStateful,  // Shows that it may leave session state.
  kUnknown,   // Depends on a part of the catalog that the picture does not show.
};

// What a text can do to a session, given a picture of the catalog. Immutable.
struct Verdict {
  sql::Analysis analysis;
  Digest shape;
  Class kind = Class::kUnknown;
  // The text's own effects, and those of all it reaches.
  sql::Effects effects = 0;
  // Whether it runs unseen code. False for a kStateful text such as a plain SET, whose effects
  // are all listed, so that the backend needs no scrub after it.
  bool runs_code = true;
  // Settings that the functions, views and triggers it reaches are seen to assign, in lower case.
  std::vector<std::string> reached_settings;
  // One of them assigns a setting whose name it computes.
  bool reaches_hidden_setting = false;
  // One inert read that cannot tell that it runs in a batch.
  bool batchable = false;
  // Such a read whose plan may outlast its batch. The server would not mend one that rests on a
  // role's policies, or on the body of a function.
  bool plan_keeps = false;
  // If so, those of its names that some relation has, quoted.
  std::vector<std::string> relations;
  // It reaches a table with children, all of which a generic plan would hold and lock.
  bool reads_partitions = false;
  // Inert reads only, which a standby would accept and answer alike.
  bool standby_safe = false;
  // It is seen to reach something that a standby would refuse, keep, or answer differently.
  bool primary_only = false;
  // The last of those: a standby would give a wrong answer and no error.
  bool wrong_on_standby = false;
  // Names no user's relation, sequence or function, so any shard would answer it.
  bool table_free = false;
  // kUnknown because it names a relation or function that the picture lacks.
  bool names_missing = false;
  // kUnknown only because the picture is old, and a standby would answer it if that still holds.
  bool was_standby_safe = false;
};

}  // namespace pgbraid::catalog
