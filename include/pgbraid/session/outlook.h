#pragma once

#include <string>

#include "pgbraid/session/request.h"
#include "pgbraid/session/setting_tracker.h"

namespace pgbraid::session {

// What decides where a request goes, read before a backend is chosen.
struct Outlook {
  bool table_free = true;     // Any database would answer all of it.
  bool standby_safe = false;  // Inert reads alone, or the start of a READ ONLY transaction.
  bool primary_only = false;  // Some statement is seen to need the primary.
};

inline constexpr std::size_t kMostMessagesRead = 129;

// Reads the first request in `input`, up to that many messages.
// If `tracker` is given, it is taken through the assignments that lead the request. `request` and
// `verdict` are the lobby's.
[[nodiscard]] Outlook look_ahead(std::string_view input, const Request& request,
                                 const catalog::Verdict* verdict, const Client& client,
                                 Context& context, SettingTracker* tracker);

}  // namespace pgbraid::session
