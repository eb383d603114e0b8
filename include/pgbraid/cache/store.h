#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/hash.h"
#include "pgbraid/cache/change_log.h"

namespace pgbraid::cache {

// What the entries of one database take up.
struct Usage {
  std::atomic<std::size_t> entries{0};
  std::atomic<std::size_t> bytes{0};
  std::atomic<std::uint64_t> evictions{0};
};

// One cached result. It is immutable.
struct Entry {
  std::string reply;  // All that a server would send, but for the ReadyForQuery.
  std::vector<Scope> scopes;
  SampleNumber sent = 0;      // The latest sample when the read was sent,
  SampleNumber answered = 0;  // and when its reply came.
  Duration cost{};            // How long the server took.
  Digest server;              // A session::Backend::server().
  Digest owner;               // Stands for the database and the tenant.
  std::shared_ptr<Usage> usage;
};
using EntryRef = std::shared_ptr<const Entry>;

// The cached results of the whole process, within one bound. Safe on any thread.
//
// An entry's priority is the server time that it has saved for each byte that it holds, on top of a
// floor that rises with each eviction so that what is no longer asked for leaves in the end
// (Greedy-Dual-Size-Frequency). Only owners that hold more than an equal share lose entries.
class Store {
 public:
  struct Found {
    EntryRef entry;  // Null if there is none.
    std::uint32_t hits = 0;
  };

  void set_capacity(std::size_t bytes);
  // A larger reply is not worth what it would push out.
  [[nodiscard]] std::size_t largest_reply() const { return capacity_.load() / 8; }
  [[nodiscard]] std::size_t bytes() const;

  [[nodiscard]] Found find(Digest key) const;
  // Gives the entry and counts a hit, if there is one that is `usable`.
  [[nodiscard]] EntryRef hit(Digest key, absl::FunctionRef<bool(const Entry&)> usable);
  // It replaces any entry of that key, and may itself be the first to go.
  void insert(Digest key, EntryRef entry);
  void erase_if(absl::FunctionRef<bool(const Entry&)> unwanted);

 private:
  using Ranking = std::multimap<double, Digest>;  // Keys by priority.

  struct Owner {
    std::size_t bytes = 0;
    Ranking ranking;
  };
  struct Slot {
    EntryRef entry;
    Owner* owner = nullptr;
    Ranking::iterator rank;
    std::uint32_t hits = 0;
  };
  using Slots = absl::flat_hash_map<Digest, Slot>;

  // These need the mutex held.
  [[nodiscard]] double priority_of(const Slot& slot) const;
  void resize(Owner& owner, std::size_t bytes);
  void erase(Slots::iterator slot);
  void evict_to_fit();

  std::atomic<std::size_t> capacity_{0};
  mutable std::mutex mutex_;  // Guards the rest.
  Slots slots_;
  absl::node_hash_map<Digest, Owner> owners_;  // Each has at least one entry.
  std::set<std::pair<std::size_t, Owner*>> owners_by_size_;
  std::size_t bytes_ = 0;
  double floor_ = 0;
};

}  // namespace pgbraid::cache
