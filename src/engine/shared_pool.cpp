#include "pgbraid/engine/shared_pool.h"

namespace pgbraid::engine {
namespace {

constexpr std::size_t kMostWelcomes = 20'000;

// A fingerprint names its server before a slash. The hosts of one pool may differ for good.
bool changed_on_one_server(std::string_view before, std::string_view after) {
  return before != after && before.substr(0, before.find('/')) == after.substr(0, after.find('/'));
}

}  // namespace

std::optional<SessionStart> SharedPool::welcome(Digest parameters) const {
  const std::lock_guard lock(mutex_);
  const auto found = welcomes_.find(parameters);
  return found == welcomes_.end() ? std::nullopt : std::optional(found->second);
}

void SharedPool::remember(Digest parameters, SessionStart welcome) {
  const std::lock_guard lock(mutex_);
  const auto fresh = welcomes_.find(Digest{});
  if (fresh != welcomes_.end() && fresh->second.report->same_as(*welcome.report)) {
    welcome.report = fresh->second.report;
  }
  if (welcomes_.size() >= kMostWelcomes) {
    absl::erase_if(welcomes_, [](const auto& known) { return known.first != Digest{}; });
  }
  welcomes_.insert_or_assign(parameters, std::move(welcome));
}

session::DefaultsRef SharedPool::note_backend(const session::Report& report,
                                              session::DefaultsRef defaults) {
  bool changed = false;
  {
    const std::lock_guard lock(mutex_);
    const auto fresh = welcomes_.find(Digest{});
    const SessionStart* before = fresh != welcomes_.end() ? &fresh->second : nullptr;
    if (before != nullptr && before->report->same_as(report) &&
        before->defaults->same_as(*defaults)) {
      defaults = before->defaults;
    } else {
      changed = before != nullptr &&
                changed_on_one_server(before->defaults->fingerprint(), defaults->fingerprint());
      welcomes_.clear();
      welcomes_[Digest{}] = {session::Settings::none(),
                             std::make_shared<const session::Report>(report), defaults};
    }
  }
  if (changed && pool->established() > 0) pool->reconnect();
  login_check.note_new_backend(Clock::now());
  return defaults;
}

void SharedPool::reconnect() {
  pool->reconnect();
  forget_welcomes();
}

void SharedPool::forget_welcomes() {
  const std::lock_guard lock(mutex_);
  welcomes_.clear();
}

}  // namespace pgbraid::engine
