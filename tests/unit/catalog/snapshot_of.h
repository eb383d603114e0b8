#pragma once

#include <initializer_list>
#include <memory>

#include "pgbraid/catalog/contents.h"
#include "pgbraid/catalog/snapshot.h"

namespace pgbraid::catalog {

struct Named {
  Source source;
  const char* name;
  const char* tags = "";
};

// A snapshot of a catalog that has only these objects. A user's function has no text.
inline Snapshot::Ref snapshot_of(std::initializer_list<Named> objects) {
  Contents contents;
  Oid oid = 0;
  for (const auto& [source, name, tags] : objects) {
    const Object object{
        .oid = ++oid + (source == Source::kBuiltinFunctions ? 0 : kFirstUserOid),
        .definition = std::make_shared<const Definition>(Definition{.name = name, .tags = tags})};
    contents.chunks[static_cast<std::size_t>(source)].push_back(
        std::make_shared<const std::vector<Object>>(1, object));
  }
  return Snapshot::build(contents);
}

}  // namespace pgbraid::catalog
