#pragma once

#include <string>
#include <vector>

#include "pgbraid/session/setting_readings.h"

namespace pgbraid::session {

// Asks a backend that is outside any transaction what is now true of the session, and makes the
// answer the client's state. PostgreSQL is the authority: nothing here models SET or a rollback.
class Probe {
 public:
  enum class Verdict : std::uint8_t { kSettled, kAskAgain };

  // Whether the visit may have changed anything that needs a question.
  [[nodiscard]] static bool needed(const Visit& visit);
  // Writes the questions, all as Receiver::kPooler or kNobody, ending with a ReadyForQuery.
  void ask(const Visit& visit, bool again);
  void on_reply(const Entry& entry, const wire::Frame& reply);
  void on_unanswered() { failed_ = true; }
  // Once every question is answered.
  [[nodiscard]] Verdict absorb(const Visit& visit);

 private:
  void ask_settings(const Visit& visit);
  void take_row(Own question, wire::Reader& row);
  void absorb_channels(const Visit& visit);
  void absorb_statements(const Visit& visit);

  // A client's short statement_timeout can cancel even the probe's first statement.
  static constexpr int kMostAttempts = 4;

  int attempts_ = 0;
  bool again_ = false;
  bool thorough_ = false;
  bool failed_ = false;
  bool asked_channels_ = false;
  Pins asked_pins_ = 0;
  Pins found_pins_ = 0;
  std::string names_;
  SettingReadings settings_;
  std::vector<std::string> channels_;
  std::vector<std::string> statements_;
};

}  // namespace pgbraid::session
