#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "pgbraid/login/password_command.h"
#include "pgbraid/net/loop.h"

namespace pgbraid::login {

// Keeps the passwords that commands have given, for all workers, and renews each one when half of
// password_command_ttl has passed. So only the first login to a server waits for its command.
// Safe on any thread.
//
// Invariant: at most one run of a request is under way, however many logins wait for it.
class PasswordCache {
 public:
  struct Password {
    std::string text;
    bool cached = false;  // It was there before it was asked for.
  };

  struct Saved {
    PasswordRequest request;
    std::string text;
    Time obtained;
  };

  PasswordCache();
  PasswordCache(const PasswordCache&) = delete;
  PasswordCache& operator=(const PasswordCache&) = delete;
  ~PasswordCache();

  // Takes the limits from the settings, and forgets the commands that no database has any more.
  void configure(const config::Snapshot& snapshot);

  // `done` runs on `loop`.
  [[nodiscard]] io::Pending get(net::Loop& loop, const PasswordRequest& request,
                                io::Callback<Result<Password>> done);
  // A server has refused this password, so the next get() must not give it.
  void discard(const PasswordRequest& request, const std::string& password);

  // For an upgrade, so that the new process's first logins do not wait for a command.
  [[nodiscard]] std::vector<Saved> save() const;
  void restore(const std::vector<Saved>& passwords);

  // How many runs have failed.
  [[nodiscard]] std::uint64_t failures() const;

 private:
  class State;

  std::shared_ptr<State> state_;  // A command that is still running keeps it alive.
  std::thread renewer_;           // Started by the first configuration that has a command.
};

}  // namespace pgbraid::login
