#pragma once

#include <string>
#include <vector>

#include "pgbraid/session/clues.h"
#include "pgbraid/session/ddl_tracker.h"
#include "pgbraid/session/literal_settings.h"
#include "pgbraid/session/messages.h"

namespace pgbraid::session {

// What the statements of one visit may have left in the session: the questions for the probe.
struct SessionEffects {
  struct Watch {
    std::string name;
    bool assigned = false;  // A statement gave it a value.
    bool reset = false;     // A statement sent it back to its default.
  };

  sql::Effects flags = 0;
  bool ran_code = false;
  bool unknown = false;             // Something ran that the snapshot could not vouch for.
  bool has_unlisted_names = false;  // Not even an old snapshot knows its names.
  bool reset_all = false;
  std::vector<Watch> settings;
  std::vector<Setting> touched;           // Custom names set for the transaction alone.
  std::vector<Digest> unconfirmed;        // AcceptedSettings keys of what is being assigned.
  std::vector<Report::Item> reported;     // What the server has announced as changed.
  std::vector<std::string> unlistened;    // By marker number; an empty name is UNLISTEN *.
  std::vector<StatementRef> undescribed;  // Made by SQL PREPARE.
  LiteralSettings literal_settings;
  DdlTracker ddl;
  // What a statement has assigned to temp_buffers; empty if that is not one known value.
  std::optional<std::string> temp_buffers;
  std::vector<std::string> listened;  // The channels of its LISTEN statements.
  Clues clues;
  bool failed = false;   // Some request has met an error.
  bool commits = false;  // It has a COMMIT.
  bool wrote = false;
  Digest advancers;  // The shapes that may have advanced a sequence.

  // Adds a statement that is about to run.
  void note(const catalog::Verdict& verdict, Arguments& arguments, const ClientSession& client,
            const Context& context);
  void note_local(std::string_view name, const ClientSession& client, const Context& context);
  // Notes the value of one assignment, whether it is local or not.
  void note_value(std::string_view name, Arguments::Known value);
  void note_reported(Report::Item item);
  Watch& watch(std::string_view name);
  [[nodiscard]] const Watch* find(std::string_view name) const;
  [[nodiscard]] bool has(sql::Effects any) const { return (flags & any) != 0; }
  // Whether something ran whose effects no text shows.
  [[nodiscard]] bool doubtful() const { return ran_code || unknown; }
  // Keeps the vectors' storage.
  void clear();
};

// The channel whose LISTEN stands beside the nth UNLISTEN of a visit. A pooled backend does not
// hold the client's channels, so only this shows afterwards whether the UNLISTEN was committed.
[[nodiscard]] std::string unlisten_marker(std::size_t number);

// The settings under which the statements of a visit are being parsed, as a key for copies.
// Equal keys mean equal settings; what cannot be followed gets a key that nothing else has.
class Environment {
 public:
  void reset(Digest session) {
    key_ = session;
    changed_ = false;
  }
  void note(const catalog::Verdict& verdict, Arguments& arguments, const Context& context);
  void note_setting(std::string_view name, Arguments::Known value, const Context& context);
  [[nodiscard]] Digest key_for(const catalog::Verdict& verdict) const;
  [[nodiscard]] Digest key() const { return key_; }

 private:
  void lose_track();

  Digest key_;
  bool changed_ = false;
};

}  // namespace pgbraid::session
