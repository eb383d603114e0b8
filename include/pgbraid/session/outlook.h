#pragma once

#include <string>

#include "pgbraid/session/request.h"

namespace pgbraid::session {

// What decides where a request goes, read before a backend is chosen.
struct Outlook {
  bool table_free = true;     // Any database would answer all of it.
  bool standby_safe = false;  // Inert reads alone, or the start of a READ ONLY transaction.
};

// Follows one setting through a client's state and its statements.
class SettingWatch {
 public:
  enum class Change : std::uint8_t { kNone, kKnown, kHidden };

  // `value` is where the setting's value is kept; it is empty if there is none.
  SettingWatch(std::string_view name, const Client& client, std::string& value)
      : name_(name), client_(client), value_(value) {}

  // The session's value, or that of a deferred SET LOCAL.
  void read_state();
  Change apply(const sql::Command& command, Arguments& arguments);

 private:
  std::string_view name_;
  const Client& client_;
  std::string& value_;
};

// Reads the first request in `input`. If `watch` is given, it is taken through the assignments
// that lead the request. `request` and `verdict` are the lobby's.
[[nodiscard]] Outlook look_ahead(std::string_view input, const Request& request,
                                 const catalog::Verdict* verdict, const Client& client,
                                 Context& context, SettingWatch* watch);

}  // namespace pgbraid::session
