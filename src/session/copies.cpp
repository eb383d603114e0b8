#include "pgbraid/session/copies.h"

#include <algorithm>

#include "pgbraid/session/own_sql.h"

namespace pgbraid::session {
namespace {

// A statement that has not been described has no identity yet, and can use only its own copy.
Digest key_of(const Statement& statement, Digest environment) {
  if (statement.shape == Statement::Shape::kUndescribed) return {statement.serial, 0};
  return chain(statement.identity, environment);
}

}  // namespace

const std::string* Copies::find(const Statement& statement, Digest environment) {
  const Digest key = key_of(statement, environment);
  if (const auto kept = kept_by_key_.find(key);
      kept != kept_by_key_.end() && kept->second->serial > statement.serial) {
    kept_.splice(kept_.end(), kept_, kept->second);
    return &kept->second->name;
  }
  const auto pending = pending_by_key_.find(key);
  return pending == pending_by_key_.end() ? nullptr : &pending->second->name;
}

std::uint32_t Copies::add_pending(const Statement& statement, Digest environment) {
  const std::uint32_t id = fresh_id();
  const Digest key = key_of(statement, environment);
  pending_.push_back({key, environment, next_serial(), id, copy_name(id)});
  pending_by_key_[key] = std::prev(pending_.end());
  return id;
}

// Replies confirm the oldest copy; an error abandons the newest first.
Copies::List::iterator Copies::take_pending(std::uint32_t id) {
  if (pending_.empty()) return pending_.end();
  const auto found = pending_.back().id == id
                         ? std::prev(pending_.end())
                         : std::find_if(pending_.begin(), pending_.end(),
                                        [id](const Copy& copy) { return copy.id == id; });
  if (found != pending_.end()) pending_by_key_.erase(found->key);
  return found;
}

void Copies::confirm(std::uint32_t id, const Statement& statement) {
  const auto copy = take_pending(id);
  if (copy == pending_.end()) return;
  copy->key = key_of(statement, copy->environment);
  kept_.splice(kept_.end(), pending_, copy);
  const auto [slot, fresh] = kept_by_key_.try_emplace(copy->key, copy);
  if (fresh) return;
  unwanted_.push_back(slot->second->id);
  kept_.erase(std::exchange(slot->second, copy));
}

void Copies::abandon(std::uint32_t id) {
  if (const auto copy = take_pending(id); copy != pending_.end()) pending_.erase(copy);
  unwanted_.push_back(id);
}

std::optional<std::uint32_t> Copies::take_unwanted(std::size_t limit) {
  if (unwanted_.empty()) {
    if (kept_.empty() || kept_.size() + pending_.size() <= limit) return std::nullopt;
    unwanted_.push_back(kept_.front().id);
    kept_by_key_.erase(kept_.front().key);
    kept_.pop_front();
  }
  const std::uint32_t id = unwanted_.back();
  unwanted_.pop_back();
  return id;
}

void Copies::forget() {
  kept_.clear();
  kept_by_key_.clear();
  unwanted_.clear();
}

}  // namespace pgbraid::session
