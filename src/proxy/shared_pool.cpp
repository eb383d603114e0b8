#include "pgbraid/proxy/shared_pool.h"

namespace pgbraid::proxy {
namespace {

constexpr std::size_t kMostWelcomes = 20'000;

}  // namespace

std::optional<Welcome> SharedPool::welcome(Digest parameters) const {
  const std::lock_guard lock(mutex_);
  const auto found = welcomes_.find(parameters);
  return found == welcomes_.end() ? std::nullopt : std::optional(found->second);
}

void SharedPool::remember(Digest parameters, Welcome welcome) {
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
  const std::lock_guard lock(mutex_);
  const auto fresh = welcomes_.find(Digest{});
  if (fresh != welcomes_.end() && fresh->second.report->same_as(report) &&
      fresh->second.defaults->same_as(*defaults)) {
    return fresh->second.defaults;
  }
  welcomes_.clear();
  welcomes_[Digest{}] = {session::Settings::none(), std::make_shared<const session::Report>(report),
                         defaults};
  return defaults;
}

void SharedPool::reconnect() {
  pool->reconnect();
  const std::lock_guard lock(mutex_);
  welcomes_.clear();
}

}  // namespace pgbraid::proxy
