#include "pgbraid/session/accepted_settings.h"

#include "pgbraid/sql/references.h"

namespace pgbraid::session {
namespace {

constexpr Duration kLifetime = std::chrono::seconds(10);
// What is learnt can be learnt again, so a full table simply starts afresh.
constexpr std::size_t kMostEntries = 20'000;

}  // namespace

// Anyone may set these, and the server reports none of them to the client.
bool AcceptedSettings::may_hold(std::string_view name) {
  return name.starts_with("enable_") ||
         sql::is_among(name,
                       "role statement_timeout lock_timeout work_mem jit row_security "
                       "synchronous_commit plan_cache_mode random_page_cost client_min_messages");
}

void AcceptedSettings::add(Digest key, Time now) {
  if (accepted_at_.size() >= kMostEntries) accepted_at_.clear();
  accepted_at_[key] = now;
}

bool AcceptedSettings::contains(Digest key, Time now) const {
  const auto found = accepted_at_.find(key);
  return found != accepted_at_.end() && now - found->second < kLifetime;
}

}  // namespace pgbraid::session
