#include "pgbraid/notify/subscriber_roles.h"

namespace pgbraid::notify {

void SubscriberRoles::remove(const std::string& role, std::uint64_t client) {
  const auto found = clients_.find(role);
  if (found == clients_.end()) return;
  found->second.erase(client);
  if (found->second.empty()) clients_.erase(found);
}

std::optional<std::string> SubscriberRoles::best(const std::set<std::string>& refused) const {
  std::optional<std::string> best;
  std::size_t most = 0;
  for (const auto& [role, clients] : clients_) {
    if (clients.size() <= most || refused.contains(role)) continue;
    best = role;
    most = clients.size();
  }
  return best;
}

}  // namespace pgbraid::notify
