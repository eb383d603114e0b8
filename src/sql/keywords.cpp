#include "keywords.h"

#include <utility>

#include "pgbraid/sql/references.h"

namespace pgbraid::sql {
namespace {

constexpr std::pair<Reservation, std::string_view> kReservations[] = {
    {Reservation::kReserved,
     "all analyse analyze and any array as asc asymmetric both case cast check collate column "
     "constraint create current_catalog current_date current_role current_time current_timestamp "
     "current_user default deferrable desc distinct do else end except false fetch for foreign "
     "from grant group having in initially intersect into lateral leading limit localtime "
     "localtimestamp not null offset on only or order placing primary references returning select "
     "session_user some symmetric table then to trailing true union unique user using variadic "
     "when where window with"},
    {Reservation::kOnlyFunction,
     "authorization binary collation concurrently cross current_schema freeze full ilike inner is "
     "isnull join left like natural notnull outer overlaps right similar tablesample verbose"},
    {Reservation::kNotFunction,
     "between bigint bit boolean char character coalesce dec decimal exists extract float greatest "
     "grouping inout int integer interval least national nchar none normalize nullif numeric out "
     "overlay position precision real row setof smallint substring time timestamp treat trim "
     "values varchar xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse "
     "xmlpi xmlroot xmlserialize xmltable"},
    {Reservation::kSyntax,
     "by columns conflict content cube document escape filter first groups insert json json_array "
     "json_arrayagg json_exists json_object json_objectagg json_query json_scalar json_serialize "
     "json_table json_value materialized merge_action next operator ordinality over passing path "
     "range ref repeatable rollup rows second set sets value varying version zone"},
};

constexpr std::pair<std::string_view, std::string_view> kImpliedOperators[] = {
    {"between", "< <= > >="}, {"case", "="},       {"cycle", "= <>"},  {"distinct", "="},
    {"ilike", "~~* !~~*"},    {"in", "= <>"},      {"like", "~~ !~~"}, {"natural", "="},
    {"nullif", "="},          {"similar", "~ !~"}, {"using", "="},
};

constexpr std::pair<Effects, std::string_view> kCallEffects[] = {
    {effect::kLocks,
     "pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock pg_try_advisory_lock_shared"},
    {effect::kReleases, "pg_advisory_unlock pg_advisory_unlock_shared pg_advisory_unlock_all"},
    {effect::kNotify, "pg_notify"},
    {effect::kReadsChannels, "pg_listening_channels"},
    {effect::kSeed, "setseed"},
    {effect::kNextval, "nextval setval"},
    {effect::kLastval, "lastval currval"},
    {effect::kWritesLargeObject,
     "lo_creat lo_create lo_from_bytea lo_import lo_put lo_truncate lo_truncate64 lo_unlink "
     "lowrite"},
    // A replication slot may be a temporary one, which lasts as long as the session.
    {effect::kImmovable,
     "dblink_connect dblink_connect_u pg_backup_start pg_start_backup "
     "pg_replication_origin_session_setup pg_create_logical_replication_slot "
     "pg_create_physical_replication_slot pg_copy_logical_replication_slot "
     "pg_copy_physical_replication_slot"},
};

}  // namespace

Keyword keyword_named(std::string_view word) {
  static const auto kKeywords = [] {
    absl::flat_hash_map<std::string_view, Keyword> keywords;
    for (const auto& row : kReservations) {
      for_each_word(row.second, [&](auto name) { keywords[name].reservation = row.first; });
    }
    for (const auto& [name, operators] : kImpliedOperators) keywords[name].operators = operators;
    return keywords;
  }();
  const auto found = kKeywords.find(word);
  return found == kKeywords.end() ? Keyword{} : found->second;
}

Effects effects_of_call(std::string_view function) {
  static const auto kEffects = [] {
    absl::flat_hash_map<std::string_view, Effects> effects;
    for (const auto& row : kCallEffects) {
      for_each_word(row.second, [&](auto name) { effects[name] = row.first; });
    }
    return effects;
  }();
  const auto found = kEffects.find(function);
  return found == kEffects.end() ? 0 : found->second;
}

bool is_among(std::string_view word, std::string_view words) {
  bool found = false;
  for_each_word(words, [&](std::string_view listed) { found = found || listed == word; });
  return found;
}

}  // namespace pgbraid::sql
