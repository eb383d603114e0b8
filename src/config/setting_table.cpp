#include "keys.h"

namespace pgbraid::config {
namespace {

constexpr Bounds kLimitBounds{-1};

constexpr SettingKey kProcessSettings[] = {
    {"workers",
     &Settings::workers,
     "0",
     "Worker threads. 0: half the usable cores, from 1 to 8.",
     Trait::kRestart,
     {0, 256}},
    {"user", &Settings::user, "", "Unix user to become after starting as root.", Trait::kRestart},
    {"pidfile", &Settings::pidfile, "", "File that holds the process id. `-d` needs it.",
     Trait::kRestart},
    {"conffile", &Settings::conffile, "",
     "File that the next reload reads. Empty: the one given at the start."},
    {"reload_on_change", &Settings::reload_on_change, "1",
     "Read certificates, the userlist and the HBA and ident files again when they change on disk."},
    {"peer_id",
     &Settings::peer_id,
     "0",
     "This process's number in [peers].",
     Trait::kRestart,
     {0, kPeerIdBounds.max}},
};

constexpr SettingKey kListeningSettings[] = {
    {"listen_addr", &Settings::listen_addr, "",
     "Addresses or host names to listen on; `*` is all. Empty: no TCP.", Trait::kRestart},
    {"listen_port",
     &Settings::listen_port,
     "6432",
     "TCP port, also part of the unix socket's name.",
     Trait::kRestart,
     {0, kPortBounds.max}},
    {"listen_backlog", &Settings::listen_backlog, "4096",
     "Connections the kernel holds until they are accepted, up to its `net.core.somaxconn`. 0: "
     "that many.",
     Trait::kRestart, kLimitBounds},
    {"unix_socket_dir", &Settings::unix_socket_dir, "/tmp",
     "Directory of the unix socket, and of servers that have no `host`. `@name` is abstract. "
     "Empty: no socket.",
     Trait::kRestart},
    {"unix_socket_mode", &Settings::unix_socket_mode, "0777",
     "Permissions of the unix socket, in octal with a leading 0.", Trait::kRestart},
    {"unix_socket_group", &Settings::unix_socket_group, "", "Group of the unix socket.",
     Trait::kRestart},
    {"so_reuseport", &Settings::so_reuseport, "0",
     "Let several processes listen on one port, as in a rolling restart.", Trait::kRestart},
    {"proxy_protocol_from", &Settings::proxy_protocol_from, "",
     "Addresses or networks, such as `10.0.0.0/24`, of the load balancers whose PROXY protocol "
     "headers are believed."},
};

constexpr SettingKey kPoolSettings[] = {
    {"pool_mode", &Settings::pool_mode, "session",
     "When a client gives its server connection back: after the `session`, each `transaction` or "
     "each `statement`."},
    {"max_client_conn", &Settings::max_client_conn, "100",
     "Most client connections. The console is exempt."},
    {"default_pool_size", &Settings::default_pool_size, "20",
     "Server connections for each pair of database and user. 0: no limit.", Trait::kPlain,
     kLimitBounds},
    {"min_pool_size", &Settings::min_pool_size, "0",
     "Server connections kept open while a pool has a client or a forced user.", Trait::kPlain,
     kLimitBounds},
    {"reserve_pool_size", &Settings::reserve_pool_size, "0",
     "Extra server connections for a full pool whose clients have waited.", Trait::kPlain,
     kLimitBounds},
    {"reserve_pool_timeout", &Settings::reserve_pool_timeout, "5",
     "Wait after which the reserve is used. 0: never."},
    {"max_db_connections", &Settings::max_db_connections, "0",
     "Most server connections for one database, over all its users.", Trait::kPlain, kLimitBounds},
    {"max_user_connections", &Settings::max_user_connections, "0",
     "Most server connections for one user, over all databases.", Trait::kPlain, kLimitBounds},
    {"max_server_connections", &Settings::max_server_connections, "0",
     "Most connections to one host and port, over all databases.", Trait::kPlain, kLimitBounds},
    {"max_db_client_connections", &Settings::max_db_client_connections, "0",
     "Most clients of one database.", Trait::kPlain, kLimitBounds},
    {"max_user_client_connections", &Settings::max_user_client_connections, "0",
     "Most clients of one user.", Trait::kPlain, kLimitBounds},
    {"server_round_robin", &Settings::server_round_robin, "0",
     "Use idle server connections in turn, not the latest first."},
    {"batch_reads", &Settings::batch_reads, "1",
     "Send the harmless reads of many clients to a server together, and let a transaction that has "
     "only read hold no server: 0 never, 1 when the pool is busy, or `always`."},
    {"merge_writes", &Settings::merge_writes, "1",
     "Commit the small writes of many clients together: 0 never, 1 when the pool is busy, or "
     "`always`."},
    {"autodb_idle_timeout", &Settings::autodb_idle_timeout, "3600",
     "Forget a database made by `*` after this long unused."},
    {"pool_idle_timeout", &Settings::pool_idle_timeout, "0",
     "Forget a pool after this long with no client and no server connection. The pool of a user "
     "who is not in `auth_file` is forgotten at once."},
};

constexpr SettingKey kSessionSettings[] = {
    {"server_reset_query", &Settings::server_reset_query, "DISCARD ALL",
     "Cleans a server connection after a client in session mode.", Trait::kVerbatim},
    {"server_reset_query_always", &Settings::server_reset_query_always, "0",
     "Run `server_reset_query` in the other modes too."},
    {"max_prepared_statements", &Settings::max_prepared_statements, "200",
     "Prepared statements kept on each server connection.", Trait::kPlain, kLimitBounds},
    {"pin_temp_objects", &Settings::pin_temp_objects, "1",
     "A client keeps its server connection while it has temporary objects."},
    {"cache_size", &Settings::cache_size, "256MB",
     "Most memory for cached results, over all databases that have a `cache_publication`."},
    {"harmless_functions", &Settings::harmless_functions, "",
     "Functions that leave no session state although their code cannot be read, as name, "
     "schema.name or schema.*."},
    {"ignore_startup_parameters", &Settings::ignore_startup_parameters, "",
     "Startup parameters to drop, unless PgBouncer would track them."},
    {"application_name_add_host", &Settings::application_name_add_host, "0",
     "Append the client's address and port to `application_name`."},
    {"disable_pqexec", &Settings::disable_pqexec, "0", "Refuse the simple query protocol."},
    {"login_notify_message", &Settings::login_notify_message, "",
     "Notice sent to each client after it logs in.", Trait::kVerbatim},
};

constexpr SettingKey kLoginSettings[] = {
    {"auth_type", &Settings::auth_type, "md5",
     "`scram-sha-256`, `md5` (SCRAM for users with a SCRAM secret), `plain`, `cert`, `pam`, "
     "`ldap`, `jwt`, `hba` (by rule), `trust` (a known user, no password) or `any` (no check)."},
    {"auth_file", &Settings::auth_file, "", "The userlist."},
    {"auth_hba_file", &Settings::auth_hba_file, "", "The rules for `auth_type = hba`."},
    {"auth_ident_file", &Settings::auth_ident_file, "",
     "The maps that HBA rules name with `map=`."},
    {"auth_user", &Settings::auth_user, "",
     "Role that looks up users who are not in the userlist."},
    {"auth_query", &Settings::auth_query,
     "SELECT rolname, CASE WHEN rolvaliduntil OPERATOR(pg_catalog.<) pg_catalog.now() THEN NULL "
     "ELSE rolpassword END FROM pg_catalog.pg_authid WHERE rolname OPERATOR(pg_catalog.=) $1 AND "
     "rolcanlogin",
     "Takes a user as `$1`; returns the name and its secret.", Trait::kVerbatim},
    {"auth_dbname", &Settings::auth_dbname, "",
     "Database in which `auth_query` runs. Empty: the client's."},
    {"auth_ldap_options", &Settings::auth_ldap_options, "",
     "LDAP options, written as in `pg_hba.conf`.", Trait::kSecret},
    {"auth_jwt_keys", &Settings::auth_jwt_keys, "",
     "The public keys that sign tokens: a PEM or JWKS file, or an https URL."},
    {"auth_jwt_issuer", &Settings::auth_jwt_issuer, "", "What a token's `iss` must be."},
    {"auth_jwt_audience", &Settings::auth_jwt_audience, "", "What a token's `aud` must include."},
    {"tenant_key_file", &Settings::tenant_key_file, "",
     "The secret with which a token's tenant is sealed for `pgbraid.tenant()`."},
    {"scram_iterations",
     &Settings::scram_iterations,
     "4096",
     "Iterations for SCRAM secrets derived from plain passwords.",
     Trait::kPlain,
     {1}},
    {"admin_users", &Settings::admin_users, "", "Users who may run every console command."},
    {"stats_users", &Settings::stats_users, "", "Users who may run the console's SHOW commands."},
};

constexpr SettingKey kServerSettings[] = {
    {"server_lifetime", &Settings::server_lifetime, "3600",
     "Close a free server connection that is this old. 0: after one use."},
    {"server_idle_timeout", &Settings::server_idle_timeout, "600",
     "Close a server connection that has been unused this long."},
    {"server_connect_timeout", &Settings::server_connect_timeout, "15",
     "Time allowed to connect and log in to a server."},
    {"server_login_retry", &Settings::server_login_retry, "15",
     "Pause after a server rejects a login. A client that logs in meanwhile has the server tried "
     "again at once."},
    {"password_command_timeout", &Settings::password_command_timeout, "10",
     "Time allowed for one run of a database's `password_command`."},
    {"password_command_ttl", &Settings::password_command_ttl, "300",
     "How long a password from that command is used. It is renewed after half of this. 0: run the "
     "command for each server login."},
    {"server_check_query", &Settings::server_check_query, "<empty>",
     "Tests a server connection that has been idle. `<empty>` sends an empty query; no value skips "
     "the test.",
     Trait::kVerbatim},
    {"server_check_delay", &Settings::server_check_delay, "30",
     "Idle time after which a server connection is tested before use."},
    {"server_fast_close", &Settings::server_fast_close, "0",
     "In session mode, close an outdated server connection, and its client, between transactions."},
    {"dns_max_ttl", &Settings::dns_max_ttl, "15",
     "How long a host name's addresses are remembered."},
    {"dns_nxdomain_ttl", &Settings::dns_nxdomain_ttl, "15",
     "How long a failed lookup is remembered."},
};

constexpr SettingKey kTimeoutSettings[] = {
    {"client_login_timeout", &Settings::client_login_timeout, "60", "Time a client has to log in."},
    {"client_idle_timeout", &Settings::client_idle_timeout, "0",
     "Disconnect a client that is idle this long outside a transaction."},
    {"query_wait_timeout", &Settings::query_wait_timeout, "120",
     "Longest wait for a server connection."},
    {"query_wait_notify", &Settings::query_wait_notify, "5",
     "Tell a client, once, that it has been queued this long."},
    {"query_timeout", &Settings::query_timeout, "0", "Cancel a statement that runs this long."},
    {"idle_transaction_timeout", &Settings::idle_transaction_timeout, "0",
     "End a transaction that is idle this long."},
    {"transaction_timeout", &Settings::transaction_timeout, "0",
     "End a transaction that is this old."},
    {"cancel_wait_timeout", &Settings::cancel_wait_timeout, "10",
     "Drop a cancel request that could not be forwarded in this time."},
    {"suspend_timeout", &Settings::suspend_timeout, "10",
     "How long SUSPEND waits for a connection's buffers to drain."},
    {"shutdown_grace_period", &Settings::shutdown_grace_period, "0",
     "On SIGTERM or SIGINT, close clients between transactions, spread over this time, and then "
     "exit. 0: SIGTERM waits until they leave."},
};

constexpr SettingKey kLimitSettings[] = {
    {"max_packet_size", &Settings::max_packet_size, "2147483647", "Largest protocol message."},
    {"max_statement_size", &Settings::max_statement_size, "256MB",
     "Longest SQL text, and most text in one client's prepared statements together."},
    {"max_query_statements", &Settings::max_query_statements, "100000",
     "Most statements in one query's text."},
    {"max_buffered_bytes", &Settings::max_buffered_bytes, "2GB",
     "Most bytes buffered by the whole process."},
    {"max_notify_backlog", &Settings::max_notify_backlog, "8MB",
     "Most undelivered notifications for one client."},
    {"max_client_statements", &Settings::max_client_statements, "10000",
     "Most prepared statements for one client."},
    {"max_client_settings", &Settings::max_client_settings, "1000",
     "Most changed settings for one client."},
    {"max_client_channels", &Settings::max_client_channels, "10000",
     "Most LISTEN channels for one client."},
    {"max_auto_databases", &Settings::max_auto_databases, "10000",
     "Most databases made by `*` at one time."},
};

constexpr SettingKey kTlsSettings[] = {
    {"client_tls_sslmode", &Settings::client_tls_sslmode, "disable",
     "`disable`; `allow` or `prefer` (the client chooses); `require`; `verify-ca` or `verify-full` "
     "(a client certificate too)."},
    {"client_tls_cert_file", &Settings::client_tls_cert_file, "",
     "Certificate chain, in PEM, that is shown to clients."},
    {"client_tls_key_file", &Settings::client_tls_key_file, "", "Private key of that certificate."},
    {"client_tls_ca_file", &Settings::client_tls_ca_file, "",
     "Authorities that vouch for clients' certificates. Checking them needs this."},
    {"client_tls_protocols", &Settings::client_tls_protocols, "secure",
     "TLS versions allowed with clients: a list of `tlsv1.2` and `tlsv1.3`, or `secure` for both."},
    {"client_tls_ciphers", &Settings::client_tls_ciphers, "default",
     "OpenSSL cipher list for TLS 1.2 with clients."},
    {"client_tls13_ciphers", &Settings::client_tls13_ciphers, "",
     "OpenSSL cipher suites for TLS 1.3 with clients."},
    {"client_tls_dheparams", &Settings::client_tls_dheparams, "auto",
     "Diffie-Hellman parameters: `auto` or `none`."},
    {"client_tls_ecdhcurve", &Settings::client_tls_ecdhcurve, "auto",
     "Curve for key exchange. `auto` and `none` leave it to OpenSSL."},
    {"server_tls_sslmode", &Settings::server_tls_sslmode, "prefer",
     "As libpq's `sslmode`: `disable`, `allow`, `prefer`, `require`, `verify-ca` or "
     "`verify-full`."},
    {"server_tls_cert_file", &Settings::server_tls_cert_file, "",
     "Certificate chain, in PEM, that is shown to servers."},
    {"server_tls_key_file", &Settings::server_tls_key_file, "", "Private key of that certificate."},
    {"server_tls_ca_file", &Settings::server_tls_ca_file, "",
     "Authorities that vouch for servers' certificates. Empty: the system's."},
    {"server_tls_protocols", &Settings::server_tls_protocols, "secure",
     "TLS versions allowed with servers: a list of `tlsv1.2` and `tlsv1.3`, or `secure` for both."},
    {"server_tls_ciphers", &Settings::server_tls_ciphers, "default",
     "OpenSSL cipher list for TLS 1.2 with servers."},
    {"server_tls13_ciphers", &Settings::server_tls13_ciphers, "",
     "OpenSSL cipher suites for TLS 1.3 with servers."},
};

constexpr SettingKey kReportSettings[] = {
    {"logfile", &Settings::logfile, "", "File to log to, besides stderr. A reload reopens it."},
    {"log_format", &Settings::log_format, "text", "`text` or `json`."},
    {"syslog", &Settings::syslog, "0", "Log to syslog too."},
    {"syslog_ident", &Settings::syslog_ident, "pgbouncer", "Program name in syslog."},
    {"syslog_facility", &Settings::syslog_facility, "daemon",
     "`auth`, `authpriv`, `daemon`, `user`, or `local0` to `local7`."},
    {"log_connections", &Settings::log_connections, "1", "Log each login."},
    {"log_disconnections", &Settings::log_disconnections, "1",
     "Log each disconnection and its reason."},
    {"log_pooler_errors", &Settings::log_pooler_errors, "1",
     "Log the errors that the pooler sends to clients."},
    {"log_stats", &Settings::log_stats, "1", "Log a line of statistics each period."},
    {"stats_period",
     &Settings::stats_period,
     "60",
     "Period of that line and of the averages in SHOW STATS.",
     Trait::kRestart,
     {1}},
    {"verbose", &Settings::verbose, "0", "1 or more adds debugging lines.", Trait::kPlain,
     kLimitBounds},
    {"metrics_addr", &Settings::metrics_addr, "127.0.0.1",
     "Address of the HTTP server for `/metrics`.", Trait::kRestart},
    {"metrics_port",
     &Settings::metrics_port,
     "0",
     "Its port. 0: no HTTP.",
     Trait::kRestart,
     {0, kPortBounds.max}},
    {"metrics_max_tenants", &Settings::metrics_max_tenants, "20",
     "Busiest tenants that get their own series; the rest are summed."},
    {"metrics_max_series", &Settings::metrics_max_series, "1000", "Most series for one metric."},
    {"metrics_check_servers", &Settings::metrics_check_servers, "1",
     "Check that the servers are there whenever the status page or `/metrics` is read. 0: report "
     "only what clients' connections have found."},
    {"metrics_show_sql", &Settings::metrics_show_sql, "0",
     "Show statements, without their values, on the status page, which has no login. 0: only "
     "their ids."},
};

constexpr SettingKey kTcpSettings[] = {
    {"tcp_keepalive", &Settings::tcp_keepalive, "1", "Probe idle connections."},
    {"tcp_keepidle", &Settings::tcp_keepidle, "0",
     "Seconds of silence before the first probe. 0: 15 for servers, the system's value for "
     "clients."},
    {"tcp_keepintvl", &Settings::tcp_keepintvl, "0",
     "Seconds between probes. 0: 5 for servers, the system's value for clients."},
    {"tcp_keepcnt", &Settings::tcp_keepcnt, "0",
     "Unanswered probes that end a connection. 0: 6 for servers, the system's value for clients."},
    {"tcp_user_timeout", &Settings::tcp_user_timeout, "0",
     "Milliseconds that sent data may go unacknowledged or unread. 0: a server that acknowledges "
     "nothing for 45 s is given up, and clients have the system's value."},
    {"tcp_socket_buffer", &Settings::tcp_socket_buffer, "0",
     "Bytes in each kernel socket buffer. 0: the system's value.", Trait::kPlain, kLimitBounds},
    {"tcp_defer_accept", &Settings::tcp_defer_accept, "1",
     "Accept a connection only once its first bytes arrive.", Trait::kRestart},
};

constexpr SettingKey kUnusedSettings[] = {
    {"track_extra_parameters", &Settings::track_extra_parameters, "IntervalStyle",
     "Every setting follows its client. These are only spared by `ignore_startup_parameters`.",
     Trait::kUnused},
    {"pkt_buf", &Settings::pkt_buf, "4096", "Buffers belong to the workers and size themselves.",
     Trait::kUnused},
    {"sbuf_loopcnt", &Settings::sbuf_loopcnt, "5", "Every ready socket gets one turn in each loop.",
     Trait::kUnused},
    {"dns_zone_check_period", &Settings::dns_zone_check_period, "0",
     "Host names are looked up again after dns_max_ttl.", Trait::kUnused},
    {"resolv_conf", &Settings::resolv_conf, "", "Host names go through the system's resolver.",
     Trait::kUnused},
    {"job_name", &Settings::job_name, "pgbouncer", "It names a Windows service.", Trait::kUnused},
    {"service_name", &Settings::service_name, "pgbouncer", "It names a Windows service.",
     Trait::kUnused},
};

constexpr SettingGroup kSettingGroups[] = {
    {"Process", kProcessSettings},  {"Listening", kListeningSettings},
    {"Pools", kPoolSettings},       {"Sessions", kSessionSettings},
    {"Logins", kLoginSettings},     {"Server connections", kServerSettings},
    {"Timeouts", kTimeoutSettings}, {"Limits", kLimitSettings},
    {"TLS", kTlsSettings},          {"Logs and metrics", kReportSettings},
    {"TCP", kTcpSettings},          {"Accepted, with no effect", kUnusedSettings},
};

}  // namespace

std::span<const SettingGroup> setting_groups() { return kSettingGroups; }

}  // namespace pgbraid::config
