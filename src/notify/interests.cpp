#include "pgbraid/notify/interests.h"

#include "pgbraid/sql/quote.h"

namespace pgbraid::notify {

std::string Interests::apply(unsigned worker, const Change& change) {
  std::string statements;
  const auto write = [&statements](std::string_view verb, const std::string& channel) {
    statements.append(verb).append(sql::quote_identifier(channel)).push_back(';');
  };
  for (const std::string& channel : change.added) {
    auto& workers = workers_[channel];
    if (workers.empty()) write("LISTEN ", channel);
    workers.insert(worker);
  }
  for (const std::string& channel : change.dropped) {
    const auto found = workers_.find(channel);
    if (found == workers_.end() || found->second.erase(worker) == 0 || !found->second.empty())
      continue;
    workers_.erase(found);
    write("UNLISTEN ", channel);
  }
  return statements;
}

const std::set<unsigned>& Interests::workers_of(std::string_view channel) const {
  static const std::set<unsigned> kNobody;
  const auto found = workers_.find(channel);
  return found == workers_.end() ? kNobody : found->second;
}

}  // namespace pgbraid::notify
