#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/session/messages.h"

namespace pgbraid::session {

// Follows one setting of a session, such as the one that names its tenant, through statements that
// are about to be sent. No value is an empty string.
//
// Invariant: if the statements seen since the last ReadyForQuery all succeed, value() is what the
// server has after them, or is one of the two marks below, or is not confirmed(). If one fails, the
// server runs none of the rest, and on_ready() allows for every place where it may have stopped.
class SettingTracker {
 public:
  // These stand for values that only the server knows. No real value has a zero byte.
  static constexpr std::string_view kComputed{"\0c", 2};  // A statement has given it some value.
  static constexpr std::string_view kUnknown{"\0u", 2};   // It may also have none.
  [[nodiscard]] static bool is_known(std::string_view value) { return !value.starts_with('\0'); }

  [[nodiscard]] const std::string& value() const { return now_.current.text; }
  // False if the server may have no value, or another, for reasons that no text has shown.
  [[nodiscard]] bool confirmed() const { return !now_.current.doubted; }
  // The server is made to fail at this point unless value() is right.
  void confirm();

  // Starts again from what the client has, the SET LOCALs of a deferred transaction included.
  void read_state(std::string_view name, const ClientSession& client);
  // After that, for a session that is idle: goes on from what another process's tracker had.
  void resume(std::string value, bool confirmed) { settle({std::move(value), !confirmed}); }

  // Starts again with a value that stands whatever the server has. No statement may be applied.
  void fix(std::string_view value) {
    name_.clear();
    settle({std::string(value)});
  }

  // Each of these returns whether the value may have changed.
  bool apply(const sql::Command& command, Arguments& arguments);
  // Allows for the functions and triggers that the text is seen to assign it in.
  bool apply_reached(const catalog::Verdict& verdict);
  // Allows for code that is taken to assign it.
  bool apply_unseen();
  // Allows for code that could assign any setting, and is taken not to.
  void doubt();

  // The server has finished a request.
  void on_ready(wire::Status status, bool failed);
  // The statements seen in this transaction may have run in another order, or not at all.
  void lose_order();

 private:
  struct Value {
    std::string text;
    bool doubted = false;

    // Makes it stand for either itself or `other`.
    void cover(const Value& other);
  };
  struct Values {
    Value current;
    Value after_commit;
  };
  // RELEASE is not followed, and a SAVEPOINT may have failed, so one record covers every savepoint
  // that has had the name. The last of a full list covers all the remaining names.
  struct Savepoint {
    std::string name;
    Values values;
  };

  bool assign(std::string_view value, bool local);
  bool assign(const Value& value, bool local);
  bool end_transaction(sql::Verb verb);
  void settle(const Value& value);
  void add_savepoint(const std::string& name);
  bool roll_back_to(const std::string& name);
  [[nodiscard]] Savepoint* find_savepoint(const std::string& name);
  // Whether assigning that other setting clears the tracked one.
  [[nodiscard]] bool cleared_by(std::string_view other) const;

  std::string name_;
  std::string startup_;  // What RESET gives it.
  Values now_;
  Value after_rollback_;
  Value any_rollback_;  // Covers each value of `after_rollback_` in this request.
  Value any_value_;     // Covers each value since the server was last idle.
  std::vector<Savepoint> savepoints_;
  bool aborted_ = false;
  bool untouched_ = true;  // Nothing may have changed it since the server was last idle.
};

}  // namespace pgbraid::session
