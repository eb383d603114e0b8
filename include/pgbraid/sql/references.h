#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "pgbraid/sql/analysis.h"

namespace pgbraid::sql {

// The ways in which a text uses a name. Whatever its uses, a name may also stand for a relation or
// a type, so that safety does not rest on finding every place where those can appear.
using Uses = std::uint16_t;
namespace use {
inline constexpr Uses kRelation = 1U << 0;       // Stands where a relation or WITH query must.
inline constexpr Uses kWithQuery = 1U << 1;      // Is defined by WITH.
inline constexpr Uses kWrite = 1U << 2;          // Its rows are changed.
inline constexpr Uses kInsert = 1U << 3;         // Likewise, and its defaults may be computed.
inline constexpr Uses kMaybeCall = 1U << 4;      // Comes before a parenthesis.
inline constexpr Uses kCall = 1U << 5;           // Likewise, where it must be a function or a type.
inline constexpr Uses kField = 1U << 6;          // As in t.f, which can mean f(t).
inline constexpr Uses kOperator = 1U << 7;       // Written, or implied by a keyword such as IN.
inline constexpr Uses kUserQualified = 1U << 8;  // Follows a qualifier other than pg_catalog.
}  // namespace use

namespace effect {
// The effects that outlast a transaction, so that a text with any of them is not inert.
inline constexpr Effects kLasting = kSettings | kAnySetting | kLocks | kTemp | kCursors | kListen |
                                    kPrepared | kSeed | kImmovable | kReleases;
}  // namespace effect

// Bounds the memory that reading a text takes.
inline constexpr std::size_t kMostNames = 50'000;

// The names in a text that have to be looked up in the catalog, and how it uses them.
struct References {
  absl::flat_hash_map<std::string, Uses> names;
  bool incomplete = false;     // It has more than kMostNames.
  bool opaque = false;         // DDL, DO and the like, which run more than their names show.
  bool names_temp = false;     // Says pg_temp.
  bool says_default = false;   // An UPDATE may compute defaults.
  bool scalar_fields = false;  // In t.f, t may be of any type and not only a row.
  bool reads_setting = false;
  bool reads_role = false;             // CURRENT_USER and the like.
  bool reads_builtin_setting = false;  // Also set if the setting's name is computed.
  bool has_parameters = false;         // Their types may be given by OID, with no name in the text.

  void add(const References& other);
};

struct Reading {
  Analysis analysis;
  References references;
};

// Analyses SQL as a client sends it.
[[nodiscard]] Reading read_text(std::string_view text, Dialect dialect);

enum class Language : std::uint8_t { kSql, kOther };  // kSql includes PL/pgSQL.

// Analyses a function's body, and the strings that it may execute, as one command.
[[nodiscard]] Reading read_code(std::string_view body, Language language);

// Returns the effects that a function has whatever its arguments. Those of set_config all depend on
// its arguments.
[[nodiscard]] Effects effects_of_call(std::string_view function);
[[nodiscard]] Effects effects_of(const Assignment& assignment);

// Returns the name as a lower-case literal, or as unknown if no setting can have that name.
[[nodiscard]] Operand setting_named(std::string name);
[[nodiscard]] bool is_custom_setting(const Operand& name);

// Whether `word` is one of the blank-separated `words`.
[[nodiscard]] bool is_among(std::string_view word, std::string_view words);

}  // namespace pgbraid::sql
