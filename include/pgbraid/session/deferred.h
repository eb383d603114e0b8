#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/session/settings.h"

namespace pgbraid::session {

// The record of a transaction that the pooler has acknowledged, and that holds no backend. It has
// made local settings and savepoints, and may have read in batches. A Relay replays the record when
// the transaction comes to a statement that needs a real one.
class Deferred {
 public:
  struct Savepoint {
    std::string name;
    std::size_t locals = 0;  // How many of the local settings come before it.
  };
  // Where and when the transaction first read.
  struct FirstRead {
    Digest
        server;  // A Backend::server(); zero if it has since moved from a replica to the primary.
    Time at;
  };

  std::string begin;  // Its BEGIN, if that names any transaction mode.
  bool read_only = false;
  // It has run a SELECT, after which the server refuses most of SET TRANSACTION.
  bool has_snapshot = false;
  // It has a SET LOCAL that was acknowledged only so that the tenant could be named after it. The
  // server may refuse that or report it, so the next statement gets a backend.
  bool has_unchecked_setting = false;
  std::optional<FirstRead> first_read;

  [[nodiscard]] const std::vector<Setting>& locals() const { return locals_; }
  [[nodiscard]] const std::vector<Savepoint>& savepoints() const { return savepoints_; }
  [[nodiscard]] bool is_read_committed(bool by_default) const;
  // The settings in force, given the session's. Those must keep their values until clear() or
  // note_session_changed().
  [[nodiscard]] const SettingsRef& settings_over(const Settings& session) const;
  void note_session_changed() { in_force_.reset(); }

  // Whether it can take so many more local settings or savepoints.
  [[nodiscard]] bool has_room_for(std::size_t count) const {
    return locals_.size() + savepoints_.size() + count <= kMostSteps;
  }
  void add_local(Setting setting);
  void add_savepoint(std::string name) { savepoints_.push_back({std::move(name), locals_.size()}); }
  // These two return false, and change nothing, if there is no such savepoint.
  [[nodiscard]] bool release(std::string_view name);
  [[nodiscard]] bool roll_back_to(std::string_view name);
  // Keeps the vectors' storage.
  void clear();

  // For an upgrade, which must carry every field.
  template <typename Archive>
  void serialize(Archive& archive) {
    auto& [text, only_reads, snapshot, unchecked, read, locals, savepoints, cached] = *this;
    archive(text, only_reads, snapshot, unchecked, read, locals, savepoints);
  }

 private:
  static constexpr std::size_t kMostSteps = 32;

  [[nodiscard]] bool drop_savepoints_after(std::string_view name);

  std::vector<Setting> locals_;
  std::vector<Savepoint> savepoints_;
  mutable SettingsRef in_force_;  // Null until it is asked for.
};

}  // namespace pgbraid::session
