#include "pgbraid/engine/connection.h"

#include "pgbraid/engine/authenticated_client.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"

namespace pgbraid::engine {

std::string log_name(char side, std::uint64_t id, const io::Stream* stream,
                     std::string_view database, std::string_view user) {
  return fmt::format("{}-{:#x}: {}/{}@{}", side, id, database, user,
                     stream == nullptr ? "(unconnected)" : stream->peer().text());
}

std::string log_tenant(std::string_view tenant) {
  return tenant.empty() ? "" : fmt::format(" (tenant={})", tenant);
}

void describe_stream(io::Stream& stream, const SocketAddresses& addresses,
                     stats::ConnectionRow& row) {
  row.addr = addresses.addr;
  row.port = addresses.port;
  row.local_addr = addresses.local_addr;
  row.local_port = addresses.local_port;
  row.fd = stream.descriptor();
  row.tls = stream.tls_description();
  row.input_bytes = stream.in().size();
  row.output_bytes = stream.pending_output();
}

std::string AuthenticatedClient::name() const {
  return log_name('C', id, stream.get(), account->database->shared->name, account->user);
}

const stats::IncidentCause* AuthenticatedClient::note_incident(const wire::Error& error,
                                                               const std::string& tenant) const {
  const stats::IncidentCause* cause = stats::cause_of_error(error.message);
  if (cause == nullptr) return nullptr;
  stats::ConnectionRow row;
  counted.describe(row);
  stats::incidents().note(*cause,
                          {account->database->shared->name, account->user, stream->peer().text(),
                           row.application_name, tenant},
                          account->worker.now());
  return cause;
}

void AuthenticatedClient::end(std::string_view why, const wire::Error* error,
                              const std::string& tenant) {
  Worker& worker = account->worker;
  if (worker.settings().log_disconnections) {
    log::info("{} closing because: {} (age={}s){}", name(), why,
              std::chrono::duration_cast<std::chrono::seconds>(worker.now() - connected).count(),
              log_tenant(tenant));
  }
  if (error != nullptr) {
    note_incident(*error, tenant);
    if (worker.settings().log_pooler_errors)
      log::warning("{} pooler error: {}{}", name(), error->message, log_tenant(tenant));
    wire::write_error(stream->out(), wire::Severity::kFatal, *error);
  }
  slot.leave();
  if (stream->pending_output() > 0) worker.loop().close_after_flush(std::move(stream));
  stream.reset();
  worker.remove_connection(id);
}

void AuthenticatedClient::describe(stats::ConnectionRow& row) const {
  row.id = id;
  row.user = account->user;
  row.database = account->database->shared->name;
  row.connect_time = row.request_time = connected;
  counted.describe(row);
  if (!addresses) addresses = std::make_unique<const SocketAddresses>(*stream);
  describe_stream(*stream, *addresses, row);
}

}  // namespace pgbraid::engine
