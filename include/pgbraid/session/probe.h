#pragma once

#include <string>
#include <vector>

#include "pgbraid/session/backend.h"
#include "pgbraid/session/traces.h"

namespace pgbraid::session {

// The parties to a visit, and what it has left so far.
struct Scene {
  Client& client;
  Backend& backend;
  Context& context;
  Traces& traces;

  // In which the server will read a text that is sent now.
  [[nodiscard]] sql::Dialect dialect() const {
    return traces.literal_settings.in_force(client.report)->dialect();
  }
};

// Asks a backend that is outside any transaction what is now true of the session, and makes the
// answer the client's state. PostgreSQL is the authority: nothing here models SET or a rollback.
class Probe {
 public:
  enum class Verdict : std::uint8_t { kSettled, kAskAgain };

  // Whether the visit may have changed anything that needs a question.
  [[nodiscard]] static bool needed(const Scene& scene);
  // Writes the questions, all as Receiver::kPooler or kNobody, ending with a ReadyForQuery.
  void ask(const Scene& scene, bool again);
  void on_reply(const Entry& entry, const wire::Frame& reply);
  void on_unanswered() { failed_ = true; }
  // Once every question is answered.
  [[nodiscard]] Verdict absorb(const Scene& scene);

 private:
  struct Listed {
    std::optional<std::string> value;  // If the session set it.
    Access access = Access::kNobody;
  };
  // What becomes of one setting that was read.
  enum class Keep : std::uint8_t { kNo, kAsTouched, kYes };

  void ask_settings(const Scene& scene);
  void take_row(Own question, wire::Reader& row);
  void absorb_settings(const Scene& scene);
  void gather_readings(const Scene& scene);
  [[nodiscard]] Keep judge(const Setting& reading, const Scene& scene);
  [[nodiscard]] Keep judge_custom(const Setting& reading, const Scene& scene);
  void absorb_channels(const Scene& scene);
  void absorb_statements(const Scene& scene);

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
  std::vector<Setting> readings_;
  NameTable<Listed> listed_;
  std::vector<std::string> channels_;
  std::vector<std::string> statements_;
};

}  // namespace pgbraid::session
