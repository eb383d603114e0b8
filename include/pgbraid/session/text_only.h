#pragma once

#include <string>
#include <vector>

#include "pgbraid/session/visit.h"
#include "pgbraid/wire/reader.h"

// What stands in for the prefix and the probe on a server that lacks Feature::kOwnSql. It needs
// only SET, RESET and SHOW as simple queries, and follows only what the statements' texts show.
namespace pgbraid::session {

// Brings the backend to these settings. Returns whether there was anything to write; the last entry
// then has Purpose::kEndPrefix.
bool write_plain_settings(Backend& backend, const SettingsRef& settings);

// Reads back the settings that a visit's texts have named, and pins the client for any other state.
class ShowProbe {
 public:
  [[nodiscard]] static bool needed(const Visit& visit);
  // Writes the questions, as Receiver::kPooler or kDiscard.
  void start(const Visit& visit);
  void on_reply(const Entry& entry, const wire::Frame& reply);
  // Once every question is answered. Returns false if it has sent something more.
  [[nodiscard]] bool finish(const Visit& visit);

 private:
  std::vector<Setting> shown_;  // By the tag of the entry. One that has no value was refused.
  bool has_channels_ = false;
};

}  // namespace pgbraid::session
