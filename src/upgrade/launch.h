#pragma once

#include <sys/types.h>

#include "pgbraid/upgrade/format.h"

namespace pgbraid::upgrade {

// The new process, as its parent sees it.
class Child {
 public:
  // Starts the preamble's program, and greets it.
  [[nodiscard]] static Result<Child> spawn(const Preamble& preamble,
                                           const std::vector<std::string>& arguments);

  std::shared_ptr<net::MessageSocket> socket;

  // Takes its first message.
  [[nodiscard]] Result<> read_answer(std::string_view answer);
  // The process that serves, which need not be the one that was spawned. Zero until it has
  // answered.
  [[nodiscard]] pid_t pid() const { return serving_; }
  // Ends it. Says how it had ended by itself, if it had.
  [[nodiscard]] std::optional<std::string> kill();
  void reap_if_ended();

 private:
  pid_t spawned_ = 0;  // Zero once it has been reaped.
  pid_t serving_ = 0;
};

}  // namespace pgbraid::upgrade
