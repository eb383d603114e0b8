#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "pgbraid/io/timer.h"
#include "pgbraid/login/client_login.h"

namespace pgbraid::login {

// Owns one worker's connections that have not logged in yet.
//
// They may use descriptors that nobody else needs, so there is no fixed limit for a burst of logins
// to run into. When descriptors run short the oldest are closed. That leaves room for server
// connections and for newcomers, and an honest login is over long before it becomes the oldest.
class PendingLogins {
 public:
  explicit PendingLogins(net::Loop& loop);
  PendingLogins(const PendingLogins&) = delete;
  PendingLogins& operator=(const PendingLogins&) = delete;
  ~PendingLogins();

  void add(std::unique_ptr<ClientLogin> login);
  void erase(const ClientLogin& login);
  [[nodiscard]] std::size_t size() const { return logins_.size(); }

 private:
  struct Entry {
    Time accepted;
    std::unique_ptr<ClientLogin> login;
  };

  using Entries = std::map<std::uint64_t, Entry>;  // By id, which is the order of arrival.

  void make_room();
  // The end, if none must be closed.
  [[nodiscard]] Entries::const_iterator next_to_close() const;

  net::Loop& loop_;
  Entries logins_;
  io::Timer recheck_;  // Server connections take descriptors too.
  Time next_warning_;
};

}  // namespace pgbraid::login
