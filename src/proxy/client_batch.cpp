// The part of Client that rides in a batch.

#include "pgbraid/proxy/client.h"
#include "pgbraid/proxy/server.h"
#include "pgbraid/proxy/worker.h"
#include "pgbraid/session/backend_fit.h"

namespace pgbraid::proxy {

std::optional<batch::Pipeline> Client::find_pipeline(const session::Lobby::Outcome& found) {
  if (found.request.form != session::Request::Form::kOther ||
      session_.mode == session::Mode::kSession || session_.status != wire::Status::kIdle) {
    return std::nullopt;
  }
  return batch::read_pipeline(self_.stream->in().view(), session_, pool_->context);
}

// Returns false if the read is better off alone.
bool Client::lead_batch(Server& server) {
  if (!session::can_take_settings(server.backend(), *session_.settings, id())) return false;
  pool::Lane& lane = pool_->lane();
  pool::Waiter* next = lane.take_companion();
  if (next == nullptr && worker().settings().batch_reads != config::BatchReads::kAlways)
    return false;

  const bool spare = !pool_->saturated(worker().now());
  batch::Batch& batch = server.begin_batch();
  bool any = board(server, batch);
  while (next != nullptr) {
    any = static_cast<Client*>(next)->board(server, batch) || any;
    next = batch.full(spare) ? nullptr : lane.take_companion();
  }
  any ? server.send_batch() : server.release();
  return true;
}

bool Client::board(Server& server, batch::Batch& batch) {
  const Time now = worker().now();
  // The picture, or where the tenant lives, may have changed during the wait.
  const session::Lobby::Outcome found = reread();
  const auto pipeline = find_pipeline(found);
  const bool harmless = pipeline || (found.verdict != nullptr && found.verdict->batchable);
  if (!harmless || server.backend().report.demoted_since(*session_.report) ||
      (!account().plain() && !router().still_fits(visit()))) {
    batchable = false;
    pool_->lane().requeue(*this, now);
    return false;
  }
  stats::Counters& counters = pool_->database->counters;
  counters.record_assignment(now - request_start_);
  if (to_replica_) counters.add(stats::Count::kReplicaReads);
  enter(State::kBatched);
  server_ = &server;
  seat_ = static_cast<std::uint16_t>(
      pipeline ? batch.add(*this, session_, *pipeline, cost_)
               : batch.add(*this, session_, found.request, *found.verdict, cost_));
  return true;
}

void Client::on_batch_reply(std::initializer_list<std::string_view> parts) {
  server_ = nullptr;
  enter(State::kLobby);
  Buffer& in = self_.stream->in();
  const std::size_t size =
      batch::take_answered(in, std::exchange(lobby_.memo, {}), session_, pool_->context);

  Buffer& out = self_.stream->out();
  const std::size_t before = out.size();
  for (const std::string_view part : parts) out.append(part);
  if (subscriptions_) subscriptions_->write();
  wire::write_ready(out, wire::Status::kIdle);
  stats::Counters& counters = pool_->database->counters;
  counters.add(stats::Count::kBytesReceived, size);
  counters.add(stats::Count::kBytesSent, out.size() - before);
  count_request(wire::Status::kIdle);
  proceed();
}

void Client::on_fall_back(stats::Count cause) {
  pool_->database->counters.add(cause);
  server_ = nullptr;
  batchable = false;
  enter(State::kQueued);
  pool_->lane().requeue(*this, worker().now());
  if (!to_replica_ || cause != stats::Count::kFallbackLostBackend) return;
  pool_->database->counters.add(stats::Count::kReplicaRetries);
  resent_ = true;
  reroute();
}

}  // namespace pgbraid::proxy
