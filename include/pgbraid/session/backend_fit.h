#pragma once

#include <string_view>

#include "pgbraid/session/backend.h"
#include "pgbraid/session/context.h"

// The few cases in which a used backend cannot be made to look like a fresh one. It is then closed,
// and another is taken.
namespace pgbraid::session {

// Whether a prefix can bring the backend to these settings, for the client with that id.
[[nodiscard]] bool can_take_settings(const Backend& backend, const Settings& settings,
                                     std::uint64_t client_id = 0);

// The same for the client's settings, and for those that its next request, which starts `input`, is
// seen to assign. `verdict` is the one on that request, if there is one.
[[nodiscard]] bool can_serve(const Backend& backend, const Client& client, std::string_view input,
                             const catalog::Verdict* verdict, Context& context);

}  // namespace pgbraid::session
