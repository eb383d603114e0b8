#pragma once

#include <absl/functional/function_ref.h>

#include "pgbraid/request/request.h"
#include "pgbraid/session/setting_tracker.h"

namespace pgbraid::request {

// What a request shows of where it may run, before a backend is chosen.
struct RouteHints {
  bool table_free = true;     // Any database would answer all of it.
  bool standby_safe = false;  // It is inert reads alone, or the start of a READ ONLY transaction.
  bool primary_only = false;  // Some statement is seen to need the primary.
  bool computes_settings = false;  // Some statement may assign a value that only the server knows.
};

// Reads the request as far as its first Sync or simple query, or Request::kMostMessages. If
// `tracker` is given, it is taken through the assignments that lead the request.
[[nodiscard]] RouteHints read_route_hints(const Request& request,
                                          const session::ClientSession& client,
                                          session::Context& context,
                                          session::SettingTracker* tracker = nullptr);

// Calls `visit` for each text that the same part of the request runs.
using VerdictVisitor = absl::FunctionRef<void(const catalog::Verdict&)>;
void for_each_run(const Request& request, const session::ClientSession& client,
                  session::Context& context, VerdictVisitor visit);
// Likewise, and for each that it only parses.
void for_each_text(const Request& request, const session::ClientSession& client,
                   session::Context& context, VerdictVisitor visit);

}  // namespace pgbraid::request
