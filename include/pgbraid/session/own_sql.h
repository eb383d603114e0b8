#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pgbraid::session {

// The statements that the pooler keeps prepared on each backend for its own use. They mean the
// same under any search_path. Parameters and results are binary; names and values of settings
// travel as bytea in the server's encoding, whatever client_encoding is.
enum class Own : std::uint8_t {
  kBegin,
  kBeginReadCommitted,
  kBeginReadOnly,
  kCommit,
  kProbe,  // Starts a probe: makes a transaction without BEGIN READ COMMITTED.
  kShowStatementTimeout,
  kSuspendStatementTimeout,    // Until the transaction ends.
  kSuspendTransactionTimeout,  // Likewise. PostgreSQL 17 and later.
  kLimitLockWait,              // Likewise: waits for no lock, and survives an error.
  kSet,                        // $1 name, $2 value or NULL for the default.
  kSetLocal,                   // Likewise.
  kSetLocalPair,               // The same for two settings.
  kTakeSnapshot,
  kSavepoint,  // These two are of one savepoint.
  kRollBackToSavepoint,
  kLimitBatch,  // $1 lock_timeout, $2 statement_timeout.
  kReadRoles,  // One row that changes with any role's memberships or powers; it begins with NULL if
               // they are too many to read.
  // A text that stands for this run of the server, a slash, and one that changes with any role's
  // name, memberships or powers.
  kReadRights,
  kFindRelation,  // $1 a quoted name; the OID that it stands for, or NULL.
  kReadClock,     // A row of the transaction's start, and the time now.
  kCloseAll,
  kResetAuthorization,
  kResetRole,
  kResetAll,
  kUnlistenAll,
  kUnlockAndReseed,  // $1 a seed for random(), as text.
  kDiscardTemp,
  kDiscardSequences,
  kDiscardPlans,
  kReadSettings,        // $1 names with blanks between them; rows of name, value.
  kReadOtherSettings,   // Likewise.
  kReadListedSettings,  // Rows of name, value (NULL unless the session set it), context.
  // A row of role, session authorization and search_path, and of whether the session has a
  // temporary schema, a held cursor and a channel.
  kReadSummary,
  kSurveyCode,          // $1 names of functions; rows as survey_query() has them.
  kReadLocks,           // A row if the session holds any.
  kReadTemp,            // Likewise.
  kReadCursors,         // Likewise.
  kReadChannels,        // Rows of name.
  kReadPrepared,        // Rows of name.
  kReadParameterTypes,  // $1 a statement's name; a row for the OID of each parameter's type.
  kEnd,
};

// Begins each statement of the pooler's, so that the server's log tells them from clients'.
inline constexpr std::string_view kOwnComment = "/* pgbraid */ ";
[[nodiscard]] std::string marked(std::string_view text);

[[nodiscard]] std::string_view text_of(Own statement);
[[nodiscard]] std::string_view name_of(Own statement);
// Batches keep their texts under these names.
inline constexpr std::size_t kBatchStatements = 128;
[[nodiscard]] std::string_view batch_statement_name(std::size_t slot);
// Whether it is one of the above, and not a copy of a client's statement.
[[nodiscard]] bool is_own_statement(std::string_view name);

// Starts every statement name and channel that the pooler makes up. It differs between processes,
// so that no client uses it by chance, not even another pgbraid.
[[nodiscard]] std::string_view own_prefix();
// The name of a backend's nth copy of a client's statement. Short enough to need no allocation.
[[nodiscard]] std::string copy_name(std::uint32_t id);

// A string constant that means these bytes in the server's encoding, whatever the client's is.
[[nodiscard]] std::string quote_server_bytes(std::string_view bytes);

}  // namespace pgbraid::session
