#pragma once

#include <string>

#include "pgbraid/session/request.h"

namespace pgbraid::session {

// What decides where a request goes, read before a backend is chosen.
struct Outlook {
  bool table_free = true;     // Any database would answer all of it.
  bool standby_safe = false;  // Inert reads alone, or the start of a READ ONLY transaction.
};

// One setting of a session, as the statements seen so far leave it. No value is an empty string.
struct WatchedValue {
  // Stands for a value that only the server knows. No real one has a zero byte.
  static constexpr std::string_view kComputed{"\0", 1};

  std::string current;
  std::string after_commit;
  std::string after_rollback;

  void end_transaction(bool committed);
};

// Follows one setting through a client's state and its statements.
class SettingWatch {
 public:
  SettingWatch(std::string_view name, const Client& client, WatchedValue& value)
      : name_(name), client_(client), value_(value) {}

  // The session's value, and that of a deferred SET LOCAL.
  void read_state();
  // Both return whether the command, or code that the text reaches, may change the value.
  bool apply(const sql::Command& command, Arguments& arguments);
  bool apply_reached(const catalog::Verdict& verdict);

 private:
  bool assign(std::string_view value, bool local);
  bool end_transaction(sql::Verb verb);
  // Whether assigning that other setting clears the watched one.
  [[nodiscard]] bool cleared_by(std::string_view other) const;

  std::string_view name_;
  const Client& client_;
  WatchedValue& value_;
};

inline constexpr std::size_t kMostMessagesRead = 129;

// Reads the first request in `input`, up to that many messages.
// If `watch` is given, it is taken through the assignments
// that lead the request. `request` and `verdict` are the lobby's.
[[nodiscard]] Outlook look_ahead(std::string_view input, const Request& request,
                                 const catalog::Verdict* verdict, const Client& client,
                                 Context& context, SettingWatch* watch);

}  // namespace pgbraid::session
