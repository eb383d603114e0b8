#include "pgbraid/engine/shared_pool.h"

namespace pgbraid::engine {
namespace {

constexpr std::size_t kMostSessionStarts = 20'000;

// A fingerprint names its server before a slash. The hosts of one pool may differ for good.
bool changed_on_one_server(std::string_view before, std::string_view after) {
  return before != after && !before.starts_with('/') &&
         before.substr(0, before.find('/')) == after.substr(0, after.find('/'));
}

}  // namespace

std::optional<SessionStart> SharedPool::session_start(Digest parameters) const {
  const std::lock_guard lock(mutex_);
  const auto found = session_starts_.find(parameters);
  return found == session_starts_.end() ? std::nullopt : std::optional(found->second);
}

void SharedPool::remember(Digest parameters, SessionStart start) {
  const std::lock_guard lock(mutex_);
  const auto fresh = session_starts_.find(Digest{});
  if (fresh != session_starts_.end() && fresh->second.report->same_as(*start.report)) {
    start.report = fresh->second.report;
  }
  if (session_starts_.size() >= kMostSessionStarts) {
    absl::erase_if(session_starts_, [](const auto& known) { return known.first != Digest{}; });
  }
  session_starts_.insert_or_assign(parameters, std::move(start));
}

session::DefaultsRef SharedPool::note_backend(const session::Report& report,
                                              session::DefaultsRef defaults) {
  bool changed = false;
  {
    const std::lock_guard lock(mutex_);
    const auto fresh = session_starts_.find(Digest{});
    const SessionStart* before = fresh != session_starts_.end() ? &fresh->second : nullptr;
    if (before != nullptr && before->report->same_as(report) &&
        before->defaults->same_as(*defaults)) {
      defaults = before->defaults;
    } else {
      changed = before != nullptr &&
                changed_on_one_server(before->defaults->fingerprint(), defaults->fingerprint());
      session_starts_.clear();
      session_starts_[Digest{}] = {session::Settings::none(),
                                   std::make_shared<const session::Report>(report), defaults};
    }
  }
  if (changed && pool->established() > 0) pool->reconnect();
  login_check.note_new_backend(Clock::now());
  return defaults;
}

void SharedPool::reconnect() {
  facts.support.forget();
  pool->reconnect();
  forget_welcomes();
}

void SharedPool::forget_welcomes() {
  const std::lock_guard lock(mutex_);
  session_starts_.clear();
}

}  // namespace pgbraid::engine
