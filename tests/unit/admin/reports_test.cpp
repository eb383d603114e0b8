#include "pgbraid/admin/reports.h"

#include <gtest/gtest.h>

#include <map>
#include <stdexcept>

#include "pgbraid/admin/command.h"
#include "unit/admin/sample.h"

namespace pgbraid::admin {
namespace {

// Columns are int4 unless marked :t (text), :n (numeric), :8 (int8) or :b (bytea).
std::string heading_of(const Table& table) {
  const std::map<Type, std::string> marks = {{Type::kInt4, ""},
                                             {Type::kText, ":t"},
                                             {Type::kNumeric, ":n"},
                                             {Type::kInt8, ":8"},
                                             {Type::kBytea, ":b"}};
  std::string text;
  for (const Column& column : table.columns()) text += " " + column.name + marks.at(column.type);
  return text.substr(1);
}

// Throws unless the row has a cell for each column.
wire::Row row_of(const Table& table, std::size_t row, const Formats& formats = {}) {
  Buffer out;
  table.write_row(out, row, formats);
  auto cells = wire::read_data_row(wire::peek_frame(out.view()).body());
  if (!cells) throw std::runtime_error("a malformed DataRow");
  return *std::move(cells);
}

std::string rows_of(const Table& table) {
  std::string text;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    for (const auto& cell : row_of(table, row)) text += cell.value_or("NULL") + "|";
    text.back() = ';';
  }
  return text;
}

Table show(const std::string& name, const stats::Snapshot& snapshot = sample_snapshot()) {
  return parse_command("SHOW " + name).value().report->render({snapshot});
}

TEST(Reports, HaveTheColumnsThatToolsExpect) {
  const std::string connection =
      "type:t user:t database:t replication:t state:t addr:t port local_addr:t local_port "
      "connect_time:t request_time:t wait wait_us close_needed ptr:t link:t remote_pid tls:t "
      "application_name:t prepared_statements id";
  const std::string first_eight =
      "database:t server_assignment_count:n xact_count:n query_count:n bytes_received:n "
      "bytes_sent:n xact_time:n query_time:n wait_time:n ";
  const std::pair<std::string, std::string> cases[] = {
      {"STATS",
       "database:t total_server_assignment_count:n total_xact_count:n total_query_count:n "
       "total_received:n total_sent:n total_xact_time:n total_query_time:n total_wait_time:n "
       "total_client_parse_count:n total_server_parse_count:n total_bind_count:n "
       "total_client_login_count:n avg_server_assignment_count:n avg_xact_count:n "
       "avg_query_count:n avg_recv:n avg_sent:n avg_xact_time:n avg_query_time:n avg_wait_time:n "
       "avg_client_parse_count:n avg_server_parse_count:n avg_bind_count:n "
       "avg_client_login_count:n"},
      {"STATS_TOTALS",
       first_eight + "client_parse_count:n server_parse_count:n bind_count:n client_login_count:n"},
      {"STATS_AVERAGES", first_eight + "avg_client_parse_count:n avg_server_parse_count:n "
                                       "avg_bind_count:n avg_client_login_count:n"},
      {"TOTALS", "name:t value:n"},
      {"POOLS",
       "database:t user:t cl_active cl_waiting cl_active_cancel_req cl_waiting_cancel_req "
       "sv_active sv_active_cancel sv_being_canceled sv_idle sv_used sv_tested sv_login maxwait "
       "maxwait_us pool_mode:t load_balance_hosts:t"},
      {"DATABASES",
       "name:t host:t port database:t force_user:t pool_size min_pool_size reserve_pool_size "
       "server_lifetime pool_mode:t load_balance_hosts:t max_connections current_connections "
       "max_client_connections current_client_connections paused disabled"},
      {"USERS",
       "name:t pool_size:t reserve_pool_size:t pool_mode:t max_user_connections "
       "current_connections max_user_client_connections current_client_connections"},
      {"CLIENTS", connection + " pin_reason:t pinned_since:t tenant:t"},
      {"SERVERS", connection + " pin_reason:t pinned_since:t tenant:t activity:t xact_age:n "
                               "query_id:t query:t client_id client_addr:t"},
      {"QUERIES",
       "database:t query_id:t query:t calls:n backend_time:n wait_time:n p50:n p99:n rows:n "
       "errors:n "
       "top_tenant:t top_application:t local:n batched:n merged:n cached:n alone:n scrubbed:n "
       "pinned:n reason:t"},
      {"SOCKETS",
       connection + " recv_pos pkt_pos pkt_remain send_pos send_remain pkt_avail send_avail"},
      {"LISTS", "list:t items"},
      {"CONFIG", "key:t value:t default:t changeable:t"},
      {"STATE", "key:t value:t"},
      {"PEERS", "peer_id host:t port pool_size"},
      {"PEER_POOLS",
       "peer_id cl_active_cancel_req cl_waiting_cancel_req sv_active_cancel sv_login"},
      {"MEM", "name:t size used free memtotal"},
      {"DNS_HOSTS", "hostname:t ttl:8 addrs:t"},
      {"DNS_ZONES", "zonename:t serial:8 count"},
      {"VERSION", "version:t"},
      {"FDS",
       "fd task:t user:t database:t addr:t port cancel:8 link client_encoding:t std_strings:t "
       "datestyle:t timezone:t password:t scram_client_key:b scram_server_key:b"},
  };
  for (const auto& [name, heading] : cases) EXPECT_EQ(heading_of(show(name)), heading);
}

TEST(Reports, ColumnsDoNotDependOnTheRows) {
  for (const ConsoleReport& report : reports()) {
    stats::Snapshot snapshot = sample_snapshot();
    snapshot.caches.push_back({snapshot.databases.front().name});
    snapshot.moves.emplace_back();
    const Table full = report.render({snapshot, {{"key"}}});
    EXPECT_EQ(heading_of(full), heading_of(report.render({})));
    EXPECT_EQ(rows_of(full).empty(), report.name == "DNS_ZONES") << report.name;
  }
}

TEST(Reports, ShowTheSnapshot) {
  const std::pair<const char*, const char*> cases[] = {
      {"POOLS", "shop|app|2|3|0|0|2|0|0|0|0|0|0|2|500000|transaction|NULL;"},
      {"STATS_TOTALS", "shop|1|1|1|0|0|3000|2000|1500|0|0|0|0;"},
      {"STATS_AVERAGES", "shop|0|0|0|0|0|0|0|1500|0|0|0|0;"},
      {"TOTALS", "total_xact_time|3000;"},
      {"USERS", "app|        7||NULL|0|0|0|0;"},
      {"STATE", "active|yes;paused|no;suspended|no;"},
      {"LISTS", "used_clients|5;login_clients|0;free_servers|0;used_servers|2;"},
      {"CLIENTS", "|0xa|0xb|0|||0|10|NULL|NULL|NULL;"},
      {"ACTIVE_SOCKETS", "C|app|shop|none|cl_active|"},
      {"FDS", "5|client|app|shop||0|NULL|6|NULL|NULL|NULL|NULL|NULL|NULL|NULL;"},
      {"TENANTS", "all|acme|shop|1|0|0|0|4000|0|0|0|0|0;"},
      {"SHARDS", "all|shop|db1|5432|primary|1|0|2|3|1|3000|1|acme|4000;"},
  };
  for (const auto& [name, part] : cases) EXPECT_PRED2(holds, rows_of(show(name)), part);
  EXPECT_EQ(show("ACTIVE_SOCKETS").rows(), 1);
}

TEST(Table, WritesBinaryAsPostgresDoes) {
  using namespace std::string_literals;
  Table table;
  table.list(std::array{0}, [&](int /*item*/) {
    table.int4("a", -2).int8("b", 4294967298).text("c", "12").null("d", Type::kInt4);
    table.numeric("e", 0).numeric("f", 10000).numeric("g", 100000002);
  });
  const wire::Row binary = {"\xff\xff\xff\xfe"s,
                            "\0\0\0\1\0\0\0\2"s,
                            "12",
                            std::nullopt,
                            "\0\0\0\0\0\0\0\0"s,
                            "\0\1\0\1\0\0\0\0\0\1"s,
                            "\0\3\0\2\0\0\0\0\0\1\0\0\0\2"s};
  EXPECT_EQ(row_of(table, 0, {true}), binary);
  const wire::Row mixed = {binary[0], "4294967298", "12",       std::nullopt,
                           "0",       binary[5],    "100000002"};
  EXPECT_EQ(row_of(table, 0, {true, false, false, true, false, true, false}), mixed);
}

}  // namespace
}  // namespace pgbraid::admin
