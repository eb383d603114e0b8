#pragma once

#include <absl/container/flat_hash_map.h>

#include <string_view>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/hash.h"

namespace pgbraid::session {

// The local values of built-in settings that a pool's servers have lately accepted, such as SET
// LOCAL ROLE web_user. The pooler may acknowledge the same assignment in a deferred transaction. If
// the server has come to refuse it, the error goes to the transaction's next statement.
class AcceptedSettings {
 public:
  // Whether an assignment of this setting does the same in every transaction, at any point of it.
  [[nodiscard]] static bool may_hold(std::string_view name);
  [[nodiscard]] static Digest key(std::string_view name, std::string_view value) {
    return chain(digest(name), value);
  }

  void add(Digest key, Time now);
  [[nodiscard]] bool contains(Digest key, Time now) const;

 private:
  absl::flat_hash_map<Digest, Time> accepted_at_;
};

}  // namespace pgbraid::session
