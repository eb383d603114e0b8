#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>

#include "pgbraid/catalog/scan.h"

namespace pgbraid::catalog {

// Makes objects of the rows that read_query() returns. Equal definitions are read and stored once.
class ObjectReader {
 public:
  // Returns nothing if the row is malformed.
  [[nodiscard]] std::optional<Object> read(const Row& row);
  // Drops the definitions that no object has any longer.
  void sweep();

 private:
  absl::flat_hash_map<Digest, std::shared_ptr<const Definition>> definitions_;
};

}  // namespace pgbraid::catalog
