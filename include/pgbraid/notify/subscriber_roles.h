#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace pgbraid::notify {

// The server roles of the clients that rely on one shared listener. The listener should log in as
// one of them: a role whose clients have left may be dropped, and its sessions ended, at any time.
class SubscriberRoles {
 public:
  void add(const std::string& role, std::uint64_t client) { clients_[role].insert(client); }
  void remove(const std::string& role, std::uint64_t client);

  [[nodiscard]] std::size_t size() const { return clients_.size(); }
  [[nodiscard]] bool contains(const std::string& role) const { return clients_.contains(role); }
  // The role with the most clients, of those that are not in `refused`.
  [[nodiscard]] std::optional<std::string> best(const std::set<std::string>& refused) const;

 private:
  std::map<std::string, std::set<std::uint64_t>> clients_;
};

}  // namespace pgbraid::notify
