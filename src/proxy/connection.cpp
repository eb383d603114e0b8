#include "pgbraid/proxy/connection.h"

#include "pgbraid/net/log.h"
#include "pgbraid/proxy/authenticated_client.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {

std::string log_name(char side, std::uint64_t id, const net::Stream* stream,
                     std::string_view database, std::string_view user) {
  return fmt::format("{}-{:#x}: {}/{}@{}", side, id, database, user,
                     stream == nullptr ? "(unconnected)" : stream->peer().text());
}

void describe_stream(net::Stream& stream, const Ends& ends, stats::ConnectionRow& row) {
  row.addr = ends.addr;
  row.port = ends.port;
  row.local_addr = ends.local_addr;
  row.local_port = ends.local_port;
  row.fd = stream.socket().fd();
  if (stream.is_tls()) row.tls = stream.tls_info().description;
  row.input_bytes = stream.in().size();
  row.output_bytes = stream.pending_output();
}

std::string AuthenticatedClient::name() const {
  return log_name('C', id, stream.get(), account->database->shared->name, account->user);
}

void AuthenticatedClient::end(std::string_view why, const wire::Error* error) {
  Worker& worker = account->worker;
  if (worker.settings().log_disconnections) {
    net::log::info(
        "{} closing because: {} (age={}s)", name(), why,
        std::chrono::duration_cast<std::chrono::seconds>(worker.now() - connected).count());
  }
  if (error != nullptr) {
    if (worker.settings().log_pooler_errors)
      net::log::warning("{} pooler error: {}", name(), error->message);
    wire::write_error(stream->out(), wire::Severity::kFatal, *error);
  }
  seat.leave();
  if (stream->pending_output() > 0) net::close_after_flush(std::move(stream));
  stream.reset();
  worker.evict(id);
}

void AuthenticatedClient::describe(stats::ConnectionRow& row) const {
  row.id = id;
  row.user = account->user;
  row.database = account->database->shared->name;
  row.connect_time = row.request_time = connected;
  head.describe(row);
  if (!ends) ends = std::make_unique<const Ends>(*stream);
  describe_stream(*stream, *ends, row);
}

}  // namespace pgbraid::proxy
