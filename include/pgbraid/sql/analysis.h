#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/hash.h"

namespace pgbraid::sql {

// The session settings that change how SQL text is split into tokens.
struct Dialect {
  // Client encodings in which a character's later bytes can look like ASCII.
  enum class Encoding : std::uint8_t { kAsciiSafe, kShiftJis, kDoubleByte, kGb18030 };

  bool standard_strings = true;
  Encoding encoding = Encoding::kAsciiSafe;

  bool operator==(const Dialect&) const = default;
};

[[nodiscard]] Dialect::Encoding encoding_named(std::string_view client_encoding);

// What running a text may do to its session. A set bit means that the effect is possible.
using Effects = std::uint32_t;
namespace effect {
inline constexpr Effects kSettings = 1U << 0;  // Changes, past the transaction, settings it names.
inline constexpr Effects kAnySetting = 1U << 1;  // Likewise, for settings whose names are hidden.
inline constexpr Effects kLocalSettings = 1U << 2;   // Changes settings for the transaction alone.
inline constexpr Effects kLocks = 1U << 3;           // Takes or drops session advisory locks.
inline constexpr Effects kTemp = 1U << 4;            // Makes or drops temporary objects.
inline constexpr Effects kCursors = 1U << 5;         // Opens or closes WITH HOLD cursors.
inline constexpr Effects kListen = 1U << 6;          // LISTEN or UNLISTEN.
inline constexpr Effects kNotify = 1U << 7;          // NOTIFY or pg_notify.
inline constexpr Effects kPrepared = 1U << 8;        // PREPARE or DEALLOCATE.
inline constexpr Effects kSeed = 1U << 9;            // setseed or SET seed.
inline constexpr Effects kImmovable = 1U << 10;      // LOAD, dblink_connect: nothing undoes it.
inline constexpr Effects kDdl = 1U << 11;            // May outdate the catalog snapshot.
inline constexpr Effects kNextval = 1U << 12;        // Sets lastval or currval.
inline constexpr Effects kCachedNextval = 1U << 13;  // Likewise, on a sequence with CACHE over 1.
inline constexpr Effects kLastval = 1U << 14;        // Reads lastval or currval.
inline constexpr Effects kLoginDefaults = 1U << 15;  // ALTER ROLE, DATABASE or SYSTEM ... SET.
// The text only releases state: pg_advisory_unlock*, CLOSE, UNLISTEN or DISCARD TEMP. These set no
// bit above, as they do nothing to a session that holds nothing.
inline constexpr Effects kReleases = 1U << 16;
inline constexpr Effects kReadsChannels = 1U << 17;      // pg_listening_channels.
inline constexpr Effects kWritesLargeObject = 1U << 18;  // As lo_put does, even in a SELECT.
inline constexpr Effects kSaysTemp = 1U << 19;           // kTemp, where the text itself says TEMP.
}  // namespace effect

// A setting's name or value, which may or may not be known before the statement runs.
struct Operand {
  enum class Kind : std::uint8_t { kUnknown, kLiteral, kParameter, kDefault };

  Kind kind = Kind::kUnknown;
  std::string text;   // kLiteral: as set_config would take it, so `SET x = 007` gives "7".
  int parameter = 0;  // kParameter: 1 for $1.
};

// One SET, RESET or set_config. Names are in lower case, and SET's special forms (TIME ZONE, NAMES,
// SCHEMA, ROLE, SESSION AUTHORIZATION, SESSION CHARACTERISTICS...) carry their setting's name.
// RESET, SET ... TO DEFAULT and a NULL value are kDefault.
struct Assignment {
  Operand name;
  Operand value;
  bool local = false;         // Certainly for this transaction alone.
  bool may_be_local = false;  // Only the server knows whether it is.
};

enum class Verb : std::uint8_t {
  kOther,
  kRead,   // SELECT, VALUES, TABLE or WITH that neither writes, locks rows nor has INTO.
  kWrite,  // INSERT, UPDATE, DELETE, MERGE, or a SELECT that is not kRead.
  kShow,
  kBegin,     // BEGIN or START TRANSACTION.
  kCommit,    // COMMIT, END or PREPARE TRANSACTION.
  kRollback,  // ROLLBACK or ABORT, of the whole transaction.
  kChain,     // COMMIT or ROLLBACK AND CHAIN.
  kRollbackTo,
  kSet,        // Any SET or RESET but RESET ALL, SET TRANSACTION and SET CONSTRAINTS.
  kSetConfig,  // A SELECT of set_config calls on literals and parameters, and nothing else.
  kResetAll,
  kDiscardAll,
  kDiscardSequences,
  kPrepare,
  kExecute,  // EXECUTE, also under EXPLAIN or CREATE TABLE AS.
  kDeallocate,
  kDeallocateAll,
  kListen,
  kUnlisten,
  kUnlistenAll,
  kCopyIn,  // COPY FROM STDIN.
  kSavepoint,
  kRelease,  // RELEASE SAVEPOINT.
};

// Whether the statement ends a transaction or part of one, and so may put settings back.
[[nodiscard]] constexpr bool may_undo_settings(Verb verb) {
  return verb == Verb::kCommit || verb == Verb::kRollback || verb == Verb::kChain ||
         verb == Verb::kRollbackTo;
}

// One statement of a text. Empty statements are left out, so the server's nth CommandComplete
// belongs to the nth command.
struct Command {
  Verb verb = Verb::kOther;
  // The prepared statement, savepoint or channel, cut to 63 bytes. For kBegin, the tag the server
  // answers with.
  std::string name;
  // For kSetConfig, the name of each call's result column.
  std::vector<std::string> columns;
  // Whether the statement has its simplest form. A kBegin gives no transaction mode. A kCommit,
  // kRollback, kDeallocate or kDiscardAll has no further words, and is not PREPARE TRANSACTION. One
  // that names a savepoint ends with a name that is surely valid.
  bool plain = false;
  bool says_reset = false;  // It is a kSet that is spelt RESET.
  // Whether the transaction modes of a BEGIN or SET TRANSACTION are valid syntax.
  bool well_formed = false;
  // Those modes in capitals, each after one blank.
  std::string modes;
  // Whether a BEGIN says READ ONLY and does not say SERIALIZABLE.
  bool read_only = false;
  // For PREPARE, the statement after AS and its declared parameter types, as written.
  std::string body;
  std::vector<std::string> parameter_types;
  // Offset just past the last token. It holds only for the very text that was analysed.
  std::size_t end = 0;
  std::vector<Assignment> assignments;
};

// A call of lastval() or currval(argument), as offsets into the text.
struct SequenceRead {
  std::size_t begin = 0;  // Of the name, or of its pg_catalog qualifier.
  std::size_t end = 0;    // Just past the closing parenthesis.
  std::string argument;   // As written; empty for lastval.
};

// What can be known about a SQL text without consulting the catalog.
struct Analysis {
  std::vector<Command> commands;
  Effects effects = 0;
  std::vector<SequenceRead> sequence_reads;
  // A database that the text drops, renames, moves or copies, which no session may then be using.
  std::string needs_unused_database;
  // Whether any of this depends on the text's literals or offsets, and so does not hold for other
  // texts of the same shape.
  bool literal_bound = false;
  // The text has too many statements and was not read, so it must not run.
  bool unread = false;
};

[[nodiscard]] Analysis analyze(std::string_view text, Dialect dialect);

// Whether the text has more than `limit` statements. It reads no further than it must.
[[nodiscard]] bool has_more_statements(std::string_view text, Dialect dialect, std::size_t limit);

// Returns a digest that is equal for texts that differ only in literals, comments, blanks and the
// case of keywords. It is the same in every process, and so also after a restart.
[[nodiscard]] Digest shape_of(std::string_view text, Dialect dialect);

// Returns a keyed digest of the text without its literals and comments. Texts that agree in it have
// the same shape. It is far quicker than shape_of(), and allocates nothing.
[[nodiscard]] Digest shape_key(std::string_view text, Dialect dialect);

}  // namespace pgbraid::sql
