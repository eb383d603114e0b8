#include "pgbraid/notify/worker_channels.h"

#include "pgbraid/sql/quote.h"

namespace pgbraid::notify {
namespace {

void append_statement(std::string& statements, std::string_view verb, const std::string& channel) {
  statements.append(verb).append(sql::quote_identifier(channel)).push_back(';');
}

}  // namespace

std::string WorkerChannels::listen_to_all() const {
  std::string statements;
  for (const auto& [channel, workers] : workers_) append_statement(statements, "LISTEN ", channel);
  return statements;
}

std::string WorkerChannels::apply(unsigned worker, const ChannelChange& change) {
  std::string statements;
  for (const std::string& channel : change.added) {
    auto& workers = workers_[channel];
    if (workers.empty()) append_statement(statements, "LISTEN ", channel);
    workers.insert(worker);
  }
  for (const std::string& channel : change.dropped) {
    const auto found = workers_.find(channel);
    if (found == workers_.end() || found->second.erase(worker) == 0 || !found->second.empty())
      continue;
    workers_.erase(found);
    append_statement(statements, "UNLISTEN ", channel);
  }
  if (!change.notified.empty()) append_statement(statements, "NOTIFY ", change.notified);
  return statements;
}

const std::set<unsigned>& WorkerChannels::workers_of(std::string_view channel) const {
  static const std::set<unsigned> kNobody;
  const auto found = workers_.find(channel);
  return found == workers_.end() ? kNobody : found->second;
}

}  // namespace pgbraid::notify
