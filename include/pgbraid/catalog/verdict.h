#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "pgbraid/sql/analysis.h"
#include "pgbraid/sql/redefinitions.h"

namespace pgbraid::catalog {

// How much session state a text may leave. When in doubt, a later class is the safe one.
enum class Class : std::uint8_t {
  kInert,     // Leaves nothing but what `effects` lists: local settings, sequence values, NOTIFY.
  kOpaque,    // May run code whose effects cannot be determined.
  kStateful,  // Visibly may leave session state.
  kUnknown,   // Depends on a part of the catalog that the snapshot lacks.
};

// Why a text may not share a transaction with other clients' writes.
enum class MergeObstacle : std::uint8_t {
  kNone,
  kNotOneWrite,     // It is not a single INSERT, UPDATE or DELETE.
  kNotInert,        // It may leave session state, or is not known.
  kOwnTransaction,  // See Verdict::needs_own_transaction.
  kSystemColumns,   // It reads xmin, xmax, cmin or cmax.
  kNotify,          // The server drops a repeated notification within one transaction.
  kLastval,         // It reads lastval() or currval().
  kClock,           // It does more with the transaction's clock than store it.
  kDeferred,        // A constraint or trigger would run at COMMIT.
  kSettings,        // It assigns a built-in setting, or see Verdict::caches_settings.
};

// What a text can do to a session, given a snapshot of the catalog. It is immutable.
struct Verdict {
  sql::Analysis analysis;
  Digest shape;
  // These two are for the operator. The id depends on nothing that sql::shape_text() hides.
  std::uint64_t query_id = 0;
  std::string shape_text;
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
  // What it may change in the catalog. It is null unless `effects` has kDdl.
  std::shared_ptr<const sql::Redefinitions> redefinitions;

  // The bare names of the relations that the text, and all that it can run, may read and write,
  // sorted. A written relation is among those read. They are complete only if `sets_complete`,
  // which is false if it runs unknown code or reaches thousands of names.
  std::vector<std::string> reads;
  std::vector<std::string> writes;
  bool sets_complete = false;
  // Whether it is seen to change or lock rows, itself or through a function.
  bool changes_rows = false;
  // Whether it reads a time that is fixed for a transaction, as now() and CURRENT_DATE are. Strings
  // such as 'now' count in stored code only.
  bool uses_clock = false;
  // Whether it reaches a function that is declared VOLATILE.
  bool is_volatile = false;
  // Whether it could tell, or would disturb, a transaction that it shared: it reads a transaction
  // id or a built-in setting, takes locks, opens a cursor, or catches the pooler's errors.
  bool needs_own_transaction = false;
  // Whether a function that it reaches keeps plans on the backend that depend on the caller's
  // settings, as one with a date literal does. Such a text is neither batchable nor mergeable.
  bool caches_settings = false;
  // Whether the snapshot's tripwire covers every object that this verdict rests on.
  bool watched = false;
  // Whether it is a write that may share a transaction with other clients' writes.
  bool mergeable = false;
  MergeObstacle merge_obstacle = MergeObstacle::kNotOneWrite;
  // Equal under two snapshots if no object that the text reaches was added, dropped or redefined.
  std::uint64_t basis = 0;

  // Whether it is a single inert read that gives the same result in a shared transaction.
  bool batchable = false;
  // Whether the plan of a batchable or mergeable text may be kept after its batch, for the same
  // role. It may not if a function that is wrongly declared IMMUTABLE would be folded into it.
  bool plan_keeps = false;
  // Whether a kept plan would be wrong after REVOKE of a role or NOBYPASSRLS, which the server
  // overlooks: it reaches row security, a schema that is not open to all, or a function to inline.
  bool depends_on_roles = false;
  // With plan_keeps, the names in the text that some relation has, as quoted identifiers.
  std::vector<std::string> relations;
  // Whether it reads a table with many partitions, all of which a generic plan would lock.
  bool reads_partitions = false;
  // Whether it is batchable, and its result depends only on the rows of tables, the role and the
  // settings.
  bool repeatable = false;
  // With repeatable, those of `reads` that a function may read, so that no plan need show them.
  std::vector<std::string> read_by_code;
  // Whether it has only inert reads, which a standby would answer as the primary does.
  bool standby_safe = false;
  // Whether it visibly does something that a standby would refuse, retain or answer differently.
  bool primary_only = false;
  // Whether a standby would give a wrong answer and no error.
  bool wrong_on_standby = false;
  // Whether it names no user's relation, sequence or function, so that any shard can answer it.
  bool table_free = false;
  // On a shard with tenant_column, or with no snapshot: the bare names of the relations that it is
  // seen to use, itself or through views, functions, triggers and policies. Those that only a
  // foreign key leads to are left out.
  std::vector<std::string> tables;
  // Whether it reaches code that cannot be read, however old the snapshot is.
  bool hides_tables = true;
  // Whether it names a catalog or a function with which drivers look up the ids of types.
  bool looks_up_types = false;
  // Whether it is kUnknown because it names a relation or function that the snapshot lacks.
  bool names_missing = false;
  // Whether it is kUnknown only because the snapshot is old or void, and was standby_safe under it.
  bool was_standby_safe = false;
};

}  // namespace pgbraid::catalog
