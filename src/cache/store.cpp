#include "pgbraid/cache/store.h"

namespace pgbraid::cache {
namespace {

// What an entry takes beyond its reply and its scopes: itself, its slot and its rank, and an owner
// of its own.
constexpr std::size_t kEntryOverhead = 512;
// An eviction chooses among so many of the largest owners.
constexpr int kOwnersCompared = 8;

std::size_t size_of(const Entry& entry) {
  return kEntryOverhead + entry.reply.size() + entry.scopes.size() * sizeof(Scope);
}

}  // namespace

void Store::set_capacity(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  capacity_ = bytes;
  evict_to_fit();
}

std::size_t Store::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

Store::Found Store::find(Digest key) const {
  const std::lock_guard lock(mutex_);
  const auto found = slots_.find(key);
  return found == slots_.end() ? Found{} : Found{found->second.entry, found->second.hits};
}

EntryRef Store::hit(Digest key, absl::FunctionRef<bool(const Entry&)> usable) {
  const std::lock_guard lock(mutex_);
  const auto found = slots_.find(key);
  if (found == slots_.end() || !usable(*found->second.entry)) return nullptr;
  Slot& slot = found->second;
  // An entry that has once been very popular must not outlast all others for ever.
  constexpr std::uint32_t kMostHitsCounted = 1000;
  slot.hits = std::min(slot.hits + 1, kMostHitsCounted);
  auto rank = slot.owner->ranking.extract(slot.rank);
  rank.key() = priority_of(slot);
  slot.rank = slot.owner->ranking.insert(std::move(rank));
  return slot.entry;
}

void Store::insert(Digest key, EntryRef entry) {
  const std::lock_guard lock(mutex_);
  if (const auto old = slots_.find(key); old != slots_.end()) erase(old);
  const std::size_t size = size_of(*entry);
  ++entry->usage->entries;
  entry->usage->bytes += size;
  bytes_ += size;
  Owner& owner = owners_[entry->owner];
  resize(owner, owner.bytes + size);
  Slot& slot = slots_[key] = {std::move(entry), &owner, {}};
  slot.rank = owner.ranking.emplace(priority_of(slot), key);
  evict_to_fit();
}

void Store::erase_if(absl::FunctionRef<bool(const Entry&)> unwanted) {
  const std::lock_guard lock(mutex_);
  for (auto slot = slots_.begin(); slot != slots_.end();) {
    const auto present = slot++;
    if (unwanted(*present->second.entry)) erase(present);
  }
}

double Store::priority_of(const Slot& slot) const {
  const std::chrono::duration<double, std::micro> cost = slot.entry->cost;
  return floor_ + (slot.hits + 1) * cost.count() / static_cast<double>(size_of(*slot.entry));
}

void Store::resize(Owner& owner, std::size_t bytes) {
  owners_by_size_.erase({owner.bytes, &owner});
  owner.bytes = bytes;
  if (bytes > 0) owners_by_size_.emplace(bytes, &owner);
}

void Store::erase(Slots::iterator slot) {
  const Entry& entry = *slot->second.entry;
  Owner& owner = *slot->second.owner;
  const std::size_t size = size_of(entry);
  --entry.usage->entries;
  entry.usage->bytes -= size;
  bytes_ -= size;
  owner.ranking.erase(slot->second.rank);
  resize(owner, owner.bytes - size);
  if (owner.ranking.empty()) owners_.erase(entry.owner);
  slots_.erase(slot);
}

// While the store is over its capacity, the largest owner is over an equal share.
void Store::evict_to_fit() {
  while (bytes_ > capacity_) {
    const std::size_t share = capacity_ / owners_.size();
    auto owner = owners_by_size_.rbegin();
    auto victim = owner->second->ranking.begin();
    for (int compared = 1; compared < kOwnersCompared; ++compared) {
      ++owner;
      if (owner == owners_by_size_.rend() || owner->first <= share) break;
      const auto lowest = owner->second->ranking.begin();
      if (lowest->first < victim->first) victim = lowest;
    }
    floor_ = std::max(floor_, victim->first);
    const auto slot = slots_.find(victim->second);
    ++slot->second.entry->usage->evictions;
    erase(slot);
  }
}

}  // namespace pgbraid::cache
