#include "pgbraid/session/statement.h"

#include <atomic>

#include "pgbraid/catalog/type_map.h"
#include "pgbraid/session/literal_settings.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::session {
namespace {

// Types from this OID up are a database's own, and have other OIDs on other shards.
bool is_built_in_type(std::int32_t oid) { return oid >= 0 && oid < 16384; }

// What the server compares to decide that a cached plan has changed its result type. With
// `portable`, all user-defined types count as one.
Digest digest_columns(std::string_view row_description, bool portable) {
  wire::Reader reader(row_description);
  Digest columns;
  for (int left = reader.uint16(); left > 0 && reader.ok(); --left) {
    const std::string_view name = reader.string();
    reader.bytes(6);  // The table and its column.
    const std::int32_t type = reader.int32();
    reader.uint16();
    const auto modifier = static_cast<std::uint32_t>(reader.int32());
    reader.uint16();
    const bool counts = !portable || is_built_in_type(type);
    const Digest typing{counts ? static_cast<std::uint32_t>(type) : 0, modifier};
    columns = chain(chain(columns, name), typing);
  }
  return columns;
}

bool columns_involve_type_ids(std::string_view row_description) {
  wire::Reader reader(row_description);
  for (int left = reader.uint16(); left > 0 && reader.ok(); --left) {
    reader.string();
    reader.bytes(6);
    if (catalog::involves_type_ids(static_cast<catalog::Oid>(reader.int32()))) return true;
    reader.bytes(8);
  }
  return false;
}

// `declared` with the built-in types among `inferred` filled in.
std::string with_built_in_types(std::string declared, std::string_view inferred) {
  declared.resize(inferred.size() / 4 * 4, '\0');
  for (std::size_t at = 0; at < declared.size(); at += 4) {
    if (is_built_in_type(wire::read_int32(&inferred[at]))) declared.replace(at, 4, inferred, at, 4);
  }
  return declared;
}

// A statement that names a cursor or another statement means something else to each client.
bool is_shareable(const catalog::Verdict& verdict) {
  const sql::Verb verb = sole_verb(verdict);
  return verb != sql::Verb::kOther && verb != sql::Verb::kExecute;
}

}  // namespace

bool Statement::describe(std::string_view parameters, std::string_view row, Digest database) {
  // What FETCH returns depends on the cursor at the time, and the server does not mind that.
  const bool fixed = !row.empty() && sole_verb(*classified.verdict) != sql::Verb::kOther;
  const Shape found = fixed ? Shape::kRows : Shape::kNoRows;
  const auto found_columns = [&](bool portable) {
    return fixed ? digest_columns(row, portable) : Digest{};
  };
  const std::string_view inferred = parameters.substr(std::min<std::size_t>(2, parameters.size()));
  if (shape != Shape::kUndescribed) {
    if (shape != found) return false;
    if (database == described_on) return columns == found_columns(false);
    // A parameter that had a user's type must not have been given a built-in one here.
    return portable_columns == found_columns(true) && with_built_in_types(types, inferred) == types;
  }
  shape = found;
  fix_types(inferred, database);
  columns = found_columns(false);
  portable_columns = found_columns(true);
  identity = chain(chain(digest(text), inferred), columns);
  involves_type_ids = has_user_type(inferred) || columns_involve_type_ids(row);
  if (has_user_type(inferred) || columns != portable_columns) identity = chain(identity, database);
  if (!is_shareable(*classified.verdict)) identity = chain(identity, Digest{serial, 0});
  return true;
}

void Statement::fix_types(std::string_view inferred, Digest database) {
  described_on = database;
  types = with_built_in_types(std::move(types), inferred);
  exact_types = types == inferred ? std::string_view() : inferred;
}

std::vector<Drift> Statement::drift(const Report& present, const Settings& settings,
                                    const Settings& defaults) const {
  std::vector<Drift> drifted;
  if (!parsed_under ||
      (parsed_under->same_as(present) && !parsed_with && !settings.affects_parser()))
    return drifted;
  const sql::Verb verb = sole_verb(*classified.verdict);
  if (verb != sql::Verb::kRead && verb != sql::Verb::kWrite) return drifted;
  const auto compare = [&](std::string_view name, std::string_view then, std::string_view now) {
    if (then != now && !then.empty() && !now.empty())
      drifted.push_back({name, std::string(then), std::string(now)});
  };
  for (const std::string_view name : kLiteralSettings)
    compare(name, parsed_under->value(name), present.value(name));
  if (!drifted.empty() && !depends_on_literal_settings(text)) drifted.clear();
  for (const std::string_view name : kUnreportedParserSettings) {
    // A report has these only if the server was asked in the middle of a visit.
    const auto value = [&](const Report& report, const Settings& own) {
      if (const std::string_view shown = report.value(name); !shown.empty()) return shown;
      return own.value(name).value_or(defaults.value(name).value_or(""));
    };
    compare(name, value(*parsed_under, parsed_with ? *parsed_with : *Settings::none()),
            value(present, settings));
  }
  return drifted;
}

bool has_user_type(std::string_view types) {
  for (std::size_t at = 0; at + 4 <= types.size(); at += 4) {
    if (!is_built_in_type(wire::read_int32(&types[at]))) return true;
  }
  return false;
}

std::size_t count_verbs(const catalog::Verdict& verdict, std::initializer_list<sql::Verb> verbs) {
  std::size_t count = 0;
  for (const sql::Command& command : verdict.analysis.commands)
    count += static_cast<std::size_t>(std::ranges::count(verbs, command.verb));
  return count;
}

std::vector<std::string> listened_channels(const catalog::Verdict& verdict) {
  std::vector<std::string> channels;
  for (const sql::Command& command : verdict.analysis.commands) {
    if (command.verb == sql::Verb::kListen) channels.push_back(command.name);
  }
  return channels;
}

std::uint64_t next_serial() {
  // It starts from the time, so that it goes on rising across an upgrade.
  static std::atomic<std::uint64_t> last(
      std::chrono::steady_clock::now().time_since_epoch().count());
  return last.fetch_add(1) + 1;
}

}  // namespace pgbraid::session
