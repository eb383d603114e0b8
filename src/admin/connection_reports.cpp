#include "pgbraid/admin/connection_reports.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <array>
#include <ctime>

namespace pgbraid::admin {
namespace {

using stats::ConnectionRow;

struct Side {
  std::string_view type;
  std::string_view state_prefix;
  std::string_view task;
  std::vector<ConnectionRow> stats::Snapshot::* rows;
};
constexpr Side kClientSide = {"C", "cl_", "client", &stats::Snapshot::clients};
constexpr Side kServerSide = {"S", "sv_", "server", &stats::Snapshot::servers};

std::string local_time(std::time_t seconds) {
  std::tm parts = {};
  if (localtime_r(&seconds, &parts) == nullptr) return {};
  std::array<char, 64> text = {};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S %Z", &parts)};
}

// Formats a snapshot's times. That is slow, so each distinct second is formatted only once.
class Timestamps {
 public:
  explicit Timestamps(const stats::Snapshot& snapshot) : snapshot_(snapshot) {}

  // Valid until the next call.
  std::string_view of(Time when) {
    using Wall = std::chrono::system_clock;
    const std::time_t seconds = Wall::to_time_t(
        snapshot_.wall - std::chrono::duration_cast<Wall::duration>(snapshot_.now - when));
    const auto [entry, fresh] = texts_.try_emplace(seconds);
    if (fresh) entry->second = local_time(seconds);
    return entry->second;
  }

 private:
  const stats::Snapshot& snapshot_;
  absl::flat_hash_map<std::time_t, std::string> texts_;
};

// Scripts join `link` to `ptr`. An id serves for that, and reveals no memory address.
std::string pointer_text(std::uint64_t id) { return id == 0 ? "" : fmt::format("{:#x}", id); }

void shared_columns(Table& table, Timestamps& times, const ConnectionRow& row,
                    std::string_view type, std::string_view state) {
  const auto wait = static_cast<std::int64_t>(stats::micros(row.wait));
  table.text("type", type)
      .text("user", row.user)
      .text("database", row.database)
      .text("replication", row.replication)
      .text("state", state)
      .text("addr", row.addr)
      .int4("port", row.port)
      .text("local_addr", row.local_addr)
      .int4("local_port", row.local_port)
      .text("connect_time", times.of(row.connect_time))
      .text("request_time", times.of(std::max(row.request_time, row.connect_time)))
      .int4("wait", wait / 1'000'000)
      .int4("wait_us", wait % 1'000'000)
      .int4("close_needed", row.close_needed ? 1 : 0)
      .text("ptr", pointer_text(row.id))
      .text("link", pointer_text(row.link))
      .int4("remote_pid", row.remote_pid)
      .text("tls", row.tls)
      .text("application_name", row.application_name)
      .int4("prepared_statements", row.prepared_statements)
      .int4("id", static_cast<std::int64_t>(row.id));
}

// What a server is doing, and for whom. These come last, as some exporters go by position.
void work_columns(Table& table, const ConnectionRow& row) {
  table.text("activity", row.activity);
  row.transaction_age > Duration::zero()
      ? table.numeric("xact_age", stats::micros(row.transaction_age))
      : table.null("xact_age", Type::kNumeric);
  table.text_or_null("query_id", stats::query_id_text(row.query_id))
      .text_or_null("query", row.query);
  row.link != 0 ? table.int4("client_id", static_cast<std::int64_t>(row.link))
                : table.null("client_id", Type::kInt4);
  table.text_or_null("client_addr", row.client_addr);
}

void list_connections(Table& table, const stats::Snapshot& snapshot, const Side& side) {
  Timestamps times(snapshot);
  table.list(snapshot.*side.rows, [&](const ConnectionRow& row) {
    shared_columns(table, times, row, side.type, row.state);
    const bool pinned = !row.pin_reason.empty();
    table.text_or_null("pin_reason", row.pin_reason)
        .text_or_null("pinned_since", pinned ? times.of(row.pinned_since) : "")
        .text_or_null("tenant", row.tenant);
    if (&side == &kServerSide) work_columns(table, row);
  });
}

void list_sockets(Table& table, const stats::Snapshot& snapshot, bool only_with_bytes) {
  Timestamps times(snapshot);
  for (const Side& side : {kClientSide, kServerSide}) {
    std::vector<ConnectionRow> rows = snapshot.*side.rows;
    std::erase_if(rows, [&](const ConnectionRow& row) {
      return only_with_bytes && row.input_bytes + row.output_bytes == 0;
    });
    table.list(rows, [&](const ConnectionRow& row) {
      shared_columns(table, times, row, side.type, std::string(side.state_prefix) + row.state);
      // Buffers drop their consumed bytes, so every position counts from zero.
      const auto input = static_cast<std::int64_t>(row.input_bytes);
      const auto output = static_cast<std::int64_t>(row.output_bytes);
      table.int4("recv_pos", input).int4("pkt_pos", 0).int4("pkt_remain", 0).int4("send_pos", 0);
      table.int4("send_remain", output).int4("pkt_avail", input).int4("send_avail", output);
    });
  }
}

}  // namespace

void show_clients(Table& table, const ReportInput& input) {
  list_connections(table, input.snapshot, kClientSide);
}

void show_servers(Table& table, const ReportInput& input) {
  list_connections(table, input.snapshot, kServerSide);
}

void show_sockets(Table& table, const ReportInput& input) {
  list_sockets(table, input.snapshot, false);
}

void show_active_sockets(Table& table, const ReportInput& input) {
  list_sockets(table, input.snapshot, true);
}

// PgBouncer's columns for handing a session to another process are NULL, as some hold secrets.
void show_fds(Table& table, const ReportInput& input) {
  absl::flat_hash_map<std::uint64_t, int> fd_of;
  for (const Side& side : {kClientSide, kServerSide}) {
    for (const auto& row : input.snapshot.*side.rows) fd_of[row.id] = row.fd;
  }
  for (const Side& side : {kClientSide, kServerSide}) {
    table.list(input.snapshot.*side.rows, [&](const ConnectionRow& row) {
      const auto link = fd_of.find(row.link);
      table.int4("fd", row.fd).text("task", side.task).text("user", row.user);
      table.text("database", row.database).text("addr", row.addr).int4("port", row.port);
      table.null("cancel", Type::kInt8).int4("link", link == fd_of.end() ? 0 : link->second);
      for (const char* name :
           {"client_encoding", "std_strings", "datestyle", "timezone", "password"}) {
        table.null(name, Type::kText);
      }
      table.null("scram_client_key", Type::kBytea).null("scram_server_key", Type::kBytea);
    });
  }
}

}  // namespace pgbraid::admin
