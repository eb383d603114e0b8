#pragma once

#include <string>
#include <vector>

#include "pgbraid/session/probe_plan.h"
#include "pgbraid/session/setting_readings.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::session {

// Asks a backend that is outside any transaction what is now true of the session, and makes the
// answer the client's state. PostgreSQL is the authority: nothing here models SET or a rollback.
//
// It takes one round, unless that fails or its answers call for further questions.
class Probe {
 public:
  // Whether the visit may have changed anything that needs a question.
  [[nodiscard]] static bool needed(const Visit& visit);

  // Writes the questions, all as Receiver::kPooler or kDiscard, ending with a ReadyForQuery.
  void start(const Visit& visit);
  void on_reply(const Entry& entry, const wire::Frame& reply);
  void on_unanswered() { round_.failed = true; }
  // Once every question is answered. Returns false if it has written further ones.
  [[nodiscard]] bool finish(const Visit& visit);

  // Whether it has shown that the session has no cursor, channel or temporary object.
  [[nodiscard]] bool found_no_objects() const { return found_no_objects_; }

 private:
  // What one round has found.
  struct Round {
    bool failed = false;
    bool refused = false;        // The failure would come again.
    bool guess_refused = false;  // It came of a setting that the role may not read.
    bool has_temp_schema = false;
    bool has_cursors = false;
    bool has_channels = false;
    bool guessed_right = false;  // The session knows one of the names in `guesses_`.
    Pins pins = 0;
    std::vector<std::string> channels;
    std::vector<std::string> statements;
    std::vector<std::pair<CodeSurvey::Finding, std::string>> findings;
    std::string types;  // Of the entry with Purpose::kParameterTypes that is being answered.
  };

  void ask(const Visit& visit);
  void ask_settings(const Visit& visit);
  void ask_guesses(const Visit& visit, bool untimed);
  void take_row(Own question, wire::Reader& row);
  [[nodiscard]] bool plan_retry(const Visit& visit);
  [[nodiscard]] bool plan_follow_up(const Visit& visit);
  void absorb(const Visit& visit);
  [[nodiscard]] Pins absorb_settings(const Visit& visit);
  [[nodiscard]] Pins absorb_statements(const Visit& visit);

  // A client's short statement_timeout can cancel even the probe's first statement.
  static constexpr int kMostFailures = 4;

  ProbePlan plan_;
  Round round_;
  int failures_ = 0;
  bool found_no_objects_ = false;
  Backend* backend_ = nullptr;
  std::string names_;  // The parameter of a question.
  std::vector<std::string> guesses_;
  std::vector<std::string_view> reported_;  // Settings that are taken from the backend's Report.
  SettingReadings settings_;
};

// Gives the client the channels that a backend listens on, less those whose UNLISTEN is marked
// there.
void absorb_channels(const Visit& visit, const std::vector<std::string>& found);
// Where the server does not say what it listens on: takes the visit's texts at their word, unless
// one has failed, and has the backend stop listening. Its entry is for Receiver::kDiscard.
void assume_channels(const Visit& visit);

}  // namespace pgbraid::session
