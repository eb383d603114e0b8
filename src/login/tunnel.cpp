#include "pgbraid/login/tunnel.h"

#include "pgbraid/engine/worker.h"
#include "pgbraid/login/session_starter.h"

namespace pgbraid::login {

Tunnel::Tunnel(engine::AuthenticatedClient admitted, Identity identity)
    : self_(std::move(admitted)),
      identity_(std::move(identity)),
      retry_(self_.account->worker.loop(), [this] { begin(); }) {
  self_.stream->set_handler(&end_);
  for (const wire::Parameter& parameter : identity_.parameters) {
    if (parameter.name == session::kApplicationName)
      self_.counted.set_application_name(parameter.value);
  }
}

void Tunnel::begin() {
  if (account().database->config().sharded()) {
    return dismiss({"0A000", "a sharded database has no WAL of its own",
                    "Connect to each shard by its name."});
  }
  const auto* primary = account().targets().front().primary();
  if (primary == nullptr || (*primary)->shared->pool->paused())
    return retry_.start(std::chrono::milliseconds(100));
  wire::Parameters parameters = identity_.parameters;
  parameters.push_back(
      {"replication", identity_.replication == wire::Replication::kLogical ? "database" : "true"});
  dedicated_ = std::make_unique<engine::DedicatedConnection>(
      *primary, std::move(parameters),
      [this](engine::DedicatedConnection::Outcome outcome) { on_connected(std::move(outcome)); },
      engine::DedicatedConnection::Purpose::kClient);
}

void Tunnel::on_connected(engine::DedicatedConnection::Outcome outcome) {
  if (!outcome) return dismiss(outcome.error());
  server_ = std::move(*outcome);
  server_.stream->set_handler(&end_);
  self_.counted.set_state(engine::ClientCounts::State::kActive);
  session::Report report;
  for (const wire::Parameter& parameter : server_.parameters)
    report.set(parameter.name, parameter.value);
  write_login_replies(self_.stream->out(), report,
                      self_.key.bytes(identity_.protocol_version >= wire::kProtocol32), "");
  self_.account->database->counters.add(stats::Count::kClientLogins);
  pump();
}

void Tunnel::pump() {
  if (!server_.stream) return;
  io::pass_input(*self_.stream, *server_.stream);
  io::pass_input(*server_.stream, *self_.stream);
}

void Tunnel::close(std::string_view why) {
  const std::string reason(why);
  if (server_.stream) {
    io::pass_input(*self_.stream, *server_.stream, true);
    io::pass_input(*server_.stream, *self_.stream, true);
  }
  drop_server();
  self_.end(reason, nullptr);
}

void Tunnel::drop_server() {
  retry_.stop();
  cancel_.reset();
  if (server_.stream) self_.account->worker.loop().close_after_flush(std::move(server_.stream));
  dedicated_.reset();
}

// Once bytes flow, nothing is known of where a message ends, so no error can be put between them.
void Tunnel::dismiss(const wire::Error& error) {
  const bool flowing = server_.stream != nullptr;
  drop_server();
  self_.end(error.message, flowing ? nullptr : &error);
}

void Tunnel::cancel(std::unique_ptr<io::Stream> requester) {
  if (!server_.stream) return;
  engine::Worker& worker = self_.account->worker;
  cancel_ =
      worker.network().cancel(server_, worker.settings().cancel_wait_timeout,
                              [requester = std::move(requester)](
                                  const Result<>& /*outcome*/) mutable { requester.reset(); });
}

void Tunnel::describe(stats::ConnectionRow& row, Time /*now*/) const {
  self_.describe(row);
  row.replication = identity_.replication == wire::Replication::kLogical ? "logical" : "physical";
}

}  // namespace pgbraid::login
