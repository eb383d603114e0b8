#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pgbraid/base/hash.h"
#include "pgbraid/catalog/verdict.h"
#include "pgbraid/session/report.h"
#include "pgbraid/session/settings.h"

namespace pgbraid::session {

using VerdictRef = std::shared_ptr<const catalog::Verdict>;

// A verdict and the state of the snapshot it was reached under; see Context::classify.
struct Classified {
  VerdictRef verdict;
  std::uint64_t snapshot = 0;
  sql::Dialect dialect = {};
};

// A server's answer to the Describe of a statement.
struct Description {
  std::string parameters;  // The body of ParameterDescription.
  std::string row;         // The body of RowDescription; empty for NoData.
};

// Every transaction that had not committed by some moment has the id `xid` or a later one.
struct Horizon {
  Digest database;  // A Backend::database.
  std::uint32_t xid = 0;
};

// A Parse that the pooler has acknowledged although no server had seen the text. A server infers
// the parameters' types only later, so a value that is bound in binary may be meant for another
// type.
struct UnseenParse {
  std::string declared_types;
  Horizon horizon;  // As of the Parse.
  bool rejected =
      false;  // A server has since refused the text, so another Parse may take its name.
};

// A setting that has changed since it fixed the meaning of a statement's text.
struct Drift {
  std::string_view name;
  std::string at_parse;
  std::string now;
};

// A prepared statement as its client knows it. Backends hold copies of it under other names.
struct Statement {
  // What a server has said of its result.
  enum class Shape : std::uint8_t { kUndescribed, kNoRows, kRows };

  std::string name;
  std::string text;
  // Parameter type OIDs as on the wire: those declared, and once described, the built-in ones among
  // those inferred. They hold in every database, as declared ones are translated for a shard.
  std::string types;
  // The same with the inferred types that users have defined; empty if there are none. Such a type
  // has another OID in another database, such as a second shard.
  std::string exact_types;
  Digest described_on;  // The Backend::database that described it.
  // Named: from next_serial(), so a copy made before the statement has a lower one.
  // Unnamed: counts the client's own.
  std::uint64_t serial = 0;
  bool from_sql = false;
  Shape shape = Shape::kUndescribed;
  // Once described: whether its description or its rows may hold the id of a user's type.
  bool involves_type_ids = false;
  Digest columns;                  // kRows: the names and types of the result's columns.
  Digest portable_columns;         // The same, with all user-defined types alike.
  Digest identity;                 // Once described: equal for statements that may share a copy.
  std::uint64_t described_in = 0;  // The snapshot's version when the shape was last confirmed.
  Digest parse_key;  // Under which its description is remembered; set for few unnamed ones.
  std::optional<UnseenParse> unseen;  // Until the inferred types are shown to be those of then.
  Classified classified;
  sql::Dialect dialect;    // In which the server read the text.
  ReportRef parsed_under;  // The values that fixed its literals' meaning; null if not known.

  SettingsRef parsed_with;  // The client's settings then, if Settings::affects_parser().

  // The settings that fixed the text's meaning and have other values now.
  [[nodiscard]] std::vector<Drift> drift(const Report& present, const Settings& settings,
                                         const Settings& defaults) const;
  // Takes the OIDs that a server in that database has given its parameters.
  void fix_types(std::string_view inferred, Digest database);

  // Takes the bodies of ParameterDescription and RowDescription (empty for NoData). Returns false,
  // changing nothing, if they contradict what the client may have been told.
  [[nodiscard]] bool describe(std::string_view parameters, std::string_view row, Digest database);

  // Whether a fresh Parse in that database could contradict the client's description of it.
  [[nodiscard]] bool needs_check_on(Digest database) const {
    return shape == Shape::kRows || (!exact_types.empty() && database != described_on);
  }
};
using StatementRef = std::shared_ptr<Statement>;

// Whether any of the OIDs is a type of the database's own. Reading a value of one may run code.
[[nodiscard]] bool has_user_type(std::string_view types);

// Rises over the whole process.
[[nodiscard]] std::uint64_t next_serial();

// The part of a statement's name that the server compares.
[[nodiscard]] inline std::string_view significant(std::string_view name) {
  return name.substr(0, 63);
}

// The verb of a text that is one statement; kOther for any other text.
[[nodiscard]] inline sql::Verb sole_verb(const catalog::Verdict& verdict) {
  const auto& commands = verdict.analysis.commands;
  return commands.size() == 1 ? commands.front().verb : sql::Verb::kOther;
}

// How many of the text's statements have one of these verbs.
[[nodiscard]] std::size_t count_verbs(const catalog::Verdict& verdict,
                                      std::initializer_list<sql::Verb> verbs);

// The channels of the text's LISTEN statements.
[[nodiscard]] std::vector<std::string> listened_channels(const catalog::Verdict& verdict);

}  // namespace pgbraid::session
