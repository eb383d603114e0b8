#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/clock.h"

namespace pgbraid::config {

enum class PoolMode : std::uint8_t { kSession, kTransaction, kStatement };
// kPeer, kOauth and kReject come only from HBA rules; kAny and kHba only from auth_type.
// The HBA method `password` is kPlain.
enum class AuthType : std::uint8_t {
  kAny,
  kTrust,
  kPlain,
  kMd5,
  kScram,
  kCert,
  kHba,
  kPam,
  kLdap,
  kJwt,
  kPeer,
  kOauth,
  kReject
};
[[nodiscard]] constexpr bool takes_token(AuthType method) {
  return method == AuthType::kJwt || method == AuthType::kOauth;
}
// Ordered from weakest to strongest.
enum class SslMode : std::uint8_t { kDisable, kAllow, kPrefer, kRequire, kVerifyCa, kVerifyFull };
// When the requests of several clients may share a transaction.
enum class Sharing : std::uint8_t { kOff, kWhenBusy, kAlways };
enum class LogFormat : std::uint8_t { kText, kJson };

// The word a user writes for the value.
[[nodiscard]] std::string_view name_of(PoolMode value);
[[nodiscard]] std::string_view name_of(AuthType value);
[[nodiscard]] std::string_view name_of(SslMode value);

using Names = std::vector<std::string>;
[[nodiscard]] bool contains(const Names& names, std::string_view name);
// For admin_users and stats_users, where PgBouncer lets blanks separate names as commas do, and
// also finds a name that has a blank in it.
[[nodiscard]] bool lists_user(const Names& users, std::string_view user);

// The [pgbouncer] section. Defaults, ranges and meanings are in src/config/setting_table.cpp:
// start from default_settings(). Zero turns a limit or timeout off; std::size_t fields are bytes.
struct Settings {
  std::string logfile, pidfile, user, conffile;
  int workers{};  // 0: the process picks.
  bool reload_on_change{};

  Names listen_addr;
  int listen_port{}, listen_backlog{};
  std::string unix_socket_dir, unix_socket_group;
  int unix_socket_mode{};
  bool so_reuseport{};
  Names proxy_protocol_from;
  int peer_id{};

  PoolMode pool_mode{};
  int max_client_conn{}, default_pool_size{}, min_pool_size{}, reserve_pool_size{};
  Duration reserve_pool_timeout{};
  bool server_round_robin{};
  int max_db_connections{}, max_user_connections{}, max_server_connections{};
  int max_db_client_connections{}, max_user_client_connections{};
  Sharing batch_reads{}, merge_writes{};

  std::string server_reset_query, login_notify_message;
  bool server_reset_query_always{}, application_name_add_host{}, disable_pqexec{};
  Names ignore_startup_parameters;  // In lower case.
  int max_prepared_statements{};
  bool pin_temp_objects{};
  Names harmless_functions;
  std::size_t cache_size{};

  AuthType auth_type{};
  std::string auth_file, auth_hba_file, auth_ident_file;
  std::string auth_user, auth_query, auth_dbname, auth_ldap_options;
  std::string auth_jwt_keys, auth_jwt_issuer, auth_jwt_audience, tenant_key_file;
  int scram_iterations{};
  Names admin_users, stats_users;

  bool syslog{};
  std::string syslog_ident, syslog_facility;
  bool log_connections{}, log_disconnections{}, log_pooler_errors{}, log_stats{};
  LogFormat log_format{};
  Duration stats_period{};
  int verbose{};
  std::string metrics_addr;
  int metrics_port{}, metrics_max_tenants{}, metrics_max_series{};
  bool metrics_check_servers{}, metrics_show_sql{};

  std::string server_check_query;  // "<empty>" sends an empty query; "" skips the check.
  Duration server_check_delay{}, server_lifetime{}, server_idle_timeout{};
  Duration server_connect_timeout{}, server_login_retry{};
  Duration password_command_timeout{}, password_command_ttl{};
  bool server_fast_close{};
  Duration autodb_idle_timeout{}, pool_idle_timeout{}, dns_max_ttl{}, dns_nxdomain_ttl{};

  Duration client_login_timeout{}, client_idle_timeout{}, query_wait_timeout{}, query_timeout{};
  Duration idle_transaction_timeout{}, transaction_timeout{};
  Duration shutdown_grace_period{};
  Duration suspend_timeout{}, cancel_wait_timeout{}, query_wait_notify{};

  // For servers, an empty CA file means the system's trust store.
  SslMode client_tls_sslmode{}, server_tls_sslmode{};
  std::string client_tls_ca_file, client_tls_cert_file, client_tls_key_file;
  std::string client_tls_protocols, client_tls_ciphers, client_tls13_ciphers;
  std::string client_tls_dheparams, client_tls_ecdhcurve;
  std::string server_tls_ca_file, server_tls_cert_file, server_tls_key_file;
  std::string server_tls_protocols, server_tls_ciphers, server_tls13_ciphers;

  int max_client_statements{}, max_client_settings{}, max_client_channels{}, max_auto_databases{};
  int max_query_statements{};
  std::size_t max_packet_size{}, max_statement_size{}, max_notify_backlog{}, max_buffered_bytes{};

  bool tcp_defer_accept{}, tcp_keepalive{};
  int tcp_socket_buffer{}, tcp_keepcnt{}, tcp_keepidle{}, tcp_keepintvl{}, tcp_user_timeout{};

  // These have no object here. They load, with a note, so that PgBouncer's files work.
  std::string job_name, service_name, resolv_conf, track_extra_parameters;
  int pkt_buf{}, sbuf_loopcnt{};
  Duration dns_zone_check_period{};
};

[[nodiscard]] Settings default_settings();

// One row of SHOW CONFIG. Secrets inside a value are masked.
struct SettingRow {
  std::string_view key;
  std::string value;
  std::string_view default_value;
  bool changeable = false;
};
// Sorted by key.
[[nodiscard]] std::vector<SettingRow> show_config(const Settings& settings);

// The text of docs/configuration.md.
[[nodiscard]] std::string reference_page();

}  // namespace pgbraid::config
