#pragma once

#include <string>
#include <vector>

#include "pgbraid/session/server_check.h"
#include "pgbraid/session/visit.h"

namespace pgbraid::session {

// What the pooler does around the commands of one text: statements of its own that follow some of
// them, and changes to its tables that take effect when the server reports each one complete.
class CommandHooks {
 public:
  // Whether the text has any such command.
  [[nodiscard]] static bool needed(const catalog::Verdict& verdict, const Visit& visit);
  // Whether it changes which prepared statements exist.
  [[nodiscard]] static bool changes_statements(const catalog::Verdict& verdict);
  // The pooler's statements that must run right after `command`.
  [[nodiscard]] static std::vector<std::string> follow_ups(const sql::Command& command,
                                                           const Visit& visit);

  // For a simple query: gives the text with the follow-ups written into it, and those `checks` that
  // come after some command.
  [[nodiscard]] std::string begin_query(VerdictRef verdict, std::string_view text,
                                        const TenantChecks& checks, const Visit& visit);
  // For one command whose follow-ups are sent separately.
  void begin_command(VerdictRef verdict);
  // Whether the server is answering a follow-up. Its rows then go to on_rows(), not to the client.
  [[nodiscard]] bool in_follow_up() const {
    return next_ < steps_.size() && steps_[next_] == kFollowUp;
  }
  void on_rows(std::string_view bytes) { rows_ += bytes; }
  // Takes note of a CommandComplete. Returns whether it is for the client.
  [[nodiscard]] bool on_complete(const Visit& visit);

 private:
  static constexpr std::size_t kFollowUp = SIZE_MAX;

  VerdictRef verdict_;
  std::vector<std::size_t> steps_;  // For each statement sent: its command's index, or kFollowUp.
  std::size_t next_ = 0;
  std::string rows_;
};

}  // namespace pgbraid::session
