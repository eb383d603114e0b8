#pragma once

#include <absl/container/flat_hash_map.h>

#include "pgbraid/catalog/contents.h"

namespace pgbraid::catalog {

// Finds the objects that others refer to. Each method returns null for an OID that the contents
// lack: one of a temporary object, or of one that changed during the scan.
class ObjectIndex {
 public:
  explicit ObjectIndex(const Contents& contents) {
    const auto fill = [&contents](Source source, ByOid& objects) {
      contents.for_each(source, [&](const Object& object) { objects[object.oid] = &object; });
    };
    fill(Source::kSchemas, schemas_);
    fill(Source::kRelations, relations_);
    fill(Source::kTypes, types_);
    fill(Source::kBuiltinFunctions, functions_);
    fill(Source::kFunctions, functions_);
    fill(Source::kOperators, operators_);
  }

  [[nodiscard]] const Object* schema(Oid oid) const { return find(schemas_, oid); }
  [[nodiscard]] const Object* relation(Oid oid) const { return find(relations_, oid); }
  [[nodiscard]] const Object* type(Oid oid) const { return find(types_, oid); }
  [[nodiscard]] const Object* function(Oid oid) const { return find(functions_, oid); }
  [[nodiscard]] const Object* user_operator(Oid oid) const { return find(operators_, oid); }

 private:
  using ByOid = absl::flat_hash_map<Oid, const Object*>;

  static const Object* find(const ByOid& objects, Oid oid) {
    const auto found = objects.find(oid);
    return found == objects.end() ? nullptr : found->second;
  }

  ByOid schemas_;
  ByOid relations_;
  ByOid types_;
  ByOid functions_;
  ByOid operators_;
};

}  // namespace pgbraid::catalog
