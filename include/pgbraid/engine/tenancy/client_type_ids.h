#pragma once

#include "pgbraid/catalog/type_map.h"
#include "pgbraid/engine/tenancy/catalog_refresh.h"
#include "pgbraid/engine/tenancy/routed_client.h"

namespace pgbraid::engine {

// Knows whose ids for the users' types a client of a sharded database sees. They are those of the
// shard that was the home shard at its first request, since its driver keeps them.
class ClientTypeIds {
 public:
  // Whether they differ from those of the pool's database.
  [[nodiscard]] bool differ_in(const Account& account, const LocalPool& pool);
  [[nodiscard]] catalog::TypeMap map(const RoutedClient& routed) const;
  // Whether the request must wait for a check of a catalog that may explain the miss.
  [[nodiscard]] bool must_wait(const RoutedClient& routed, const catalog::TypeMiss& miss,
                               CatalogWait& wait) const;
  // Whether a reply to the request can be translated with no chance to wait.
  [[nodiscard]] bool ready(const RoutedClient& routed) const;

  // For an upgrade.
  [[nodiscard]] const std::string& source_name() const { return source_; }
  void resume(std::string source_name) { source_ = std::move(source_name); }

 private:
  [[nodiscard]] const Target& source(const Account& account) const;

  std::string source_;  // The shard's name; empty before the first request.
};

}  // namespace pgbraid::engine
