#include "builtins.h"

namespace pgbraid::catalog {
namespace {

// In these lists a '*' at one end of a name stands for any text.

// These functions leave no state, and give the same answer in a batch and on a standby.
constexpr std::string_view kPureBuiltins =
    "_pg_index_position aclexplode anytextcat array_sample array_shuffle array_to_json "
    "array_to_string bernoulli clock_timestamp col_description concat concat_ws convert "
    "convert_from convert_to current_database current_schema current_schemas current_user date "
    "date_* enum_first enum_last enum_range extract format format_type gen_random_uuid "
    "generate_series get_current_ts_config getdatabaseencoding getpgusername has_* in_range "
    "interval_pl_timestamptz json_* jsonb_* length make_timestamptz money now numeric "
    "obj_description oidvectortypes overlaps pg_basetype pg_char_to_encoding pg_client_encoding "
    "pg_collation_for pg_column_compression pg_column_is_updatable pg_column_size "
    "pg_describe_object pg_encoding_to_char pg_get_catalog_foreign_keys pg_get_constraintdef "
    "pg_get_expr pg_get_function* pg_get_indexdef pg_get_keywords pg_get_partition_constraintdef "
    "pg_get_partkeydef pg_get_publication_tables pg_get_replica_identity_index pg_get_ruledef "
    "pg_get_serial_sequence pg_get_statisticsobjdef* pg_get_triggerdef pg_get_userbyid "
    "pg_get_viewdef pg_has_role pg_identify_object pg_identify_object_as_address *_has_property "
    "pg_is_other_temp_schema *_is_visible pg_mcv_list_items pg_options_to_table "
    "pg_partition_ancestors pg_partition_tree pg_relation_is_publishable pg_relation_is_updatable "
    "pg_sequence_parameters pg_timezone_* pg_trigger_depth pg_typeof *to_tsquery quote_literal "
    "quote_nullable random random_normal regclass row_security_active row_to_json session_user "
    "shobj_description system textanycat time timeofday timestamp timestamp_* "
    "timestamptz timestamptz_* timetz timezone to_char to_date to_json to_jsonb to_number to_reg* "
    "to_timestamp to_tsvector transaction_timestamp ts_headline ts_match_tq ts_match_tt uuidv4 "
    "uuidv7 version xml xml_is_well_formed age "
    // What these do depends on their arguments, which are judged where they are seen.
    "current_setting set_config";

// These functions leave no state beyond sql::effects_of_call, but they write, wait, or can tell
// which backend and transaction they run in.
constexpr std::string_view kOwnTransactionBuiltins =
    "current_query currval inet_client_* inet_server_* lastval lo_close lo_creat lo_create "
    "lo_from_bytea lo_get lo_lseek* lo_open lo_put lo_tell* lo_truncate* lo_unlink loread lowrite "
    "mxid_age pg_advisory_* pg_available_extension* pg_backend_pid pg_blocking_pids "
    "pg_cancel_backend pg_conf_load_time pg_control_* pg_current_snapshot pg_current_wal_* "
    "pg_current_xact_id* pg_cursor pg_database_size pg_export_snapshot pg_get_replication_slots "
    "pg_indexes_size pg_is_in_recovery pg_is_wal_replay_paused pg_jit_available pg_last_* "
    "pg_listening_channels pg_lock_status pg_my_temp_schema pg_notification_queue_usage pg_notify "
    "pg_postmaster_start_time pg_prepared_statement pg_prepared_xact pg_relation_file* "
    "pg_relation_size pg_sequence_last_value pg_show_all_settings pg_sleep* pg_stat_get_* "
    "statement_timestamp "
    "pg_table_size pg_tablespace_* pg_terminate_backend pg_total_relation_size pg_try_advisory_* "
    "pg_xact_* setseed setval txid_*";

// Of the pure functions, these depend on nothing but their arguments, the session's role and its
// settings. Those that read the clock when given fewer arguments are judged where they are seen.
constexpr std::string_view kRepeatableBuiltins =
    "age anytextcat array_to_json array_to_string concat concat_ws convert convert_from convert_to "
    "current_database current_setting current_user date date_* enum_first enum_last enum_range "
    "extract format generate_series getdatabaseencoding getpgusername in_range "
    "interval_pl_timestamptz json_* jsonb_* length make_timestamptz money numeric overlaps "
    "quote_literal quote_nullable row_to_json session_user textanycat time timestamp timestamp_* "
    "timestamptz timestamptz_* timezone to_char to_date to_json to_jsonb to_number to_timestamp";

// A standby refuses these.
constexpr std::string_view kPrimaryOnlyBuiltins =
    "pg_current_wal_* pg_current_xact_id txid_current pg_notify nextval setval";
// These give wrong answers on a standby: a sequence there runs up to 32 values ahead, and an
// advisory lock excludes none of the primary's clients.
constexpr std::string_view kWrongOnStandbyBuiltins =
    "pg_sequence_last_value pg_advisory_xact_* pg_try_advisory_xact_*";

// The compiled functions of these extensions compute values and nothing more, with the exceptions
// that follow. Those of the others are trusted only if they are IMMUTABLE, or support a type or an
// index.
constexpr std::string_view kPureExtensions =
    "bloom btree_gin btree_gist citext cube dict_int dict_xsyn earthdistance fuzzystrmatch hstore "
    "insert_username intarray isn ltree moddatetime pg_trgm pgcrypto postgis postgis_raster "
    "postgis_sfcgal seg unaccent uuid-ossp vector";
constexpr std::string_view kImpureExtensionFunctions = "gettransactionid isn_weak set_limit";

bool is_listed(std::string_view function, std::string_view list) {
  while (!list.empty()) {
    const std::string_view entry = list.substr(0, list.find(' '));
    list.remove_prefix(std::min(entry.size() + 1, list.size()));
    if (entry == function || (entry.front() == '*' && function.ends_with(entry.substr(1))) ||
        (entry.back() == '*' && function.starts_with(entry.substr(0, entry.size() - 1)))) {
      return true;
    }
  }
  return false;
}

}  // namespace

ReachableEffects builtin_reach(std::string_view function) {
  ReachableEffects reach{sql::effects_of_call(function)};
  if (!is_listed(function, kPureBuiltins)) {
    reach.traits =
        is_listed(function, kOwnTransactionBuiltins) ? trait::kOwnTransaction : trait::kOpaque;
    // It draws the same values in any transaction, and its effect says what it leaves.
    if (function == "nextval") reach.traits = 0;
    if (is_listed(function, kPrimaryOnlyBuiltins)) reach.traits |= trait::kPrimaryOnly;
    if (is_listed(function, kWrongOnStandbyBuiltins))
      reach.traits |= trait::kPrimaryOnly | trait::kWrongOnStandby;
  }
  if (!is_listed(function, kRepeatableBuiltins)) reach.traits |= trait::kUnrepeatable;
  return reach;
}

ReachableEffects builtin_call_reach(std::string_view function, const StoredExpression::Call& call) {
  const std::optional<std::string>& constant = call.constant;
  ReachableEffects reach = builtin_reach(function);
  const sql::Operand setting = sql::setting_named(constant.value_or(""));
  if (function == "set_config") {
    reach.effects |= sql::effects_of({.name = setting, .local = call.third_is_true}) |
                     sql::effect::kLocalSettings;
    if (setting.kind == sql::Operand::Kind::kLiteral) reach.settings = {setting.text};
    if (reach.settings.empty()) reach.traits |= trait::kHiddenSetting;
  } else if (function == "current_setting") {
    reach.traits |= trait::kReadsSetting;
    if (!sql::is_custom_setting(setting)) reach.traits |= trait::kOwnTransaction;
  } else if (function == "nextval" && !constant) {
    reach.traits |= trait::kAnySequence;
  }
  return reach;
}

Traits volatility_traits(const Definition& function) {
  if (function.is("immutable")) return 0;
  return trait::kMutable | (function.is("volatile") ? trait::kVolatile : 0);
}

bool is_trusted_compiled(const Definition& function) {
  if (!function.is("compiled") || function.is("aggregate")) return false;
  if (function.is("alias") || function.is("support")) return true;
  constexpr std::string_view kLabel = "extension=";  // It is the last of the tags.
  const std::size_t label = function.tags.find(kLabel);
  if (label == std::string::npos) return false;
  return function.is("immutable") ||
         (is_listed(function.tags.substr(label + kLabel.size()), kPureExtensions) &&
          !is_listed(function.name, kImpureExtensionFunctions));
}

// Some of PostGIS's STABLE functions read tables or statistics.
Traits trusted_compiled_traits(const Definition& function) {
  if (function.is("immutable") || function.is("support")) return 0;
  if (function.is("volatile")) return trait::kVolatile;
  return function.tags.find("extension=postgis") != std::string::npos ? trait::kUnrepeatable : 0;
}

bool is_universal_function(std::string_view name) {
  return is_listed(name,
                   "current_database current_schema current_setting currval lastval now "
                   "pg_advisory_lock pg_advisory_lock_shared pg_advisory_unlock "
                   "pg_advisory_unlock_all pg_advisory_unlock_shared pg_advisory_xact_lock "
                   "pg_backend_pid pg_is_in_recovery pg_notify pg_try_advisory_lock "
                   "pg_try_advisory_lock_shared pg_try_advisory_xact_lock set_config version");
}

bool is_data_function(std::string_view name) {
  return is_listed(name, "lo_* loread lowrite nextval pg_sequence_last_value setval");
}

bool is_schema_catalog(std::string_view name) {
  return is_listed(name,
                   "pg_attribute pg_class pg_collation pg_database pg_enum pg_extension "
                   "pg_namespace pg_proc pg_range pg_roles pg_settings pg_type");
}

bool shows_type_ids(std::string_view name) {
  return is_listed(
      name, "format_type pg_attribute pg_enum pg_range pg_type pg_typeof regtype to_regtype");
}

bool is_universal_type(std::string_view name) {
  return is_listed(name,
                   "bigint bool boolean character current_schema int int2 int4 int8 integer "
                   "regclass smallint text varchar varying");
}

}  // namespace pgbraid::catalog
