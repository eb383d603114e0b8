#include "pgbraid/session/deferred.h"

#include <algorithm>

namespace pgbraid::session {

bool Deferred::is_read_committed(bool by_default) const {
  const std::size_t level = begin.rfind("ISOLATION LEVEL ");
  if (level == std::string::npos) return by_default;
  return std::string_view(begin).substr(level).starts_with("ISOLATION LEVEL READ");
}

const SettingsRef& Deferred::settings_over(const Settings& session) const {
  if (!in_force_) in_force_ = session.with(locals_);
  return in_force_;
}

void Deferred::add_local(Setting setting) {
  locals_.push_back(std::move(setting));
  in_force_.reset();
}

// A name stands for the latest savepoint that has it.
bool Deferred::drop_savepoints_after(std::string_view name) {
  const auto found =
      std::ranges::find(savepoints_.rbegin(), savepoints_.rend(), name, &Savepoint::name);
  if (found == savepoints_.rend()) return false;
  savepoints_.erase(found.base(), savepoints_.end());
  return true;
}

bool Deferred::release(std::string_view name) {
  if (!drop_savepoints_after(name)) return false;
  savepoints_.pop_back();
  return true;
}

bool Deferred::roll_back_to(std::string_view name) {
  if (!drop_savepoints_after(name)) return false;
  locals_.resize(savepoints_.back().locals);
  in_force_.reset();
  return true;
}

void Deferred::clear() {
  begin.clear();
  read_only = has_snapshot = has_unchecked_setting = false;
  first_read.reset();
  locals_.clear();
  savepoints_.clear();
  in_force_.reset();
}

}  // namespace pgbraid::session
