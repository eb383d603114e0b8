#pragma once

#include <string_view>

#include "pgbraid/session/backend.h"
#include "pgbraid/session/messages.h"

// The few cases in which a used backend cannot be made to look like a fresh one. It is then closed,
// and another is taken.
namespace pgbraid::session {

// Whether a prefix can bring the backend to these settings, for the client with that id.
[[nodiscard]] bool can_take_settings(const Backend& backend, const Settings& settings,
                                     std::uint64_t client_id = 0);

// The same for the client's settings, and for those that its next request, which starts `input`, is
// seen to assign. If the request is one statement, `verdict` and `arguments` are that statement's.
[[nodiscard]] bool can_serve(const Backend& backend, const ClientSession& client,
                             std::string_view input, const catalog::Verdict* verdict,
                             Arguments arguments, Context& context);

}  // namespace pgbraid::session
