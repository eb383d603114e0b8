#pragma once

#include <list>

#include "plan.h"
#include "simulated_io.h"

namespace pgbraid::engine::test {

// Plays one Part through the pooler, and compares what it gets with what a model of a direct
// connection gives. Its checks throw.
class ScriptedClient {
 public:
  // `digit` is the one that its statements carry.
  ScriptedClient(const Part& own_part, char digit);

  // Whether it has heard all that it waits for before its next bytes.
  [[nodiscard]] bool can_send() const;
  [[nodiscard]] bool has_only_terminate_left() const { return bursts_.size() == 1; }
  void send();
  void read_replies();

  void check_channels(const ClientSession& session) const;
  // Call it once nothing more can happen.
  void check_outcome(std::vector<std::string> committed) const;

  const Part part;
  const std::shared_ptr<Link> link = std::make_shared<Link>();
  bool disturbed;  // Its replies may differ from now on.

 private:
  struct Burst {
    std::size_t after = 0;  // How many replies come before it.
    std::string bytes = {};
  };

  [[nodiscard]] std::string comparison() const;

  char digit_;
  std::list<Burst> bursts_;
  std::string application_name_;
  std::vector<std::string> heard_;
  std::vector<std::string> expected_;
  std::vector<std::string> expected_commits_;
  std::set<std::string> expected_channels_;
};

}  // namespace pgbraid::engine::test
