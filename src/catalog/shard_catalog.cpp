#include "pgbraid/catalog/shard_catalog.h"

#include <algorithm>

#include "graph.h"
#include "object_index.h"

namespace pgbraid::catalog {
namespace {

using TypeKind = ShardCatalog::Type::Kind;

TypeKind kind_of_wrapper(const Definition& wrapper) {
  if (wrapper.is("d")) return TypeKind::kDomain;
  return wrapper.is("r") ? TypeKind::kRange : TypeKind::kMultirange;
}

// The server names an array type as it can, so the same one may have another name on each shard.
std::optional<ShardCatalog::Type> describe_type(const Object& object, const ObjectIndex& index) {
  const Object* element = object.target >= kFirstUserOid ? index.type(object.target) : nullptr;
  const Object& named = element != nullptr ? *element : object;
  const Object* schema = index.schema(named.owner);
  if (schema == nullptr) return std::nullopt;
  ShardCatalog::Type type{.oid = object.oid,
                          .name = schema->definition->name + '.' + named.definition->name,
                          .schema_size = schema->definition->name.size()};
  if (object.definition->is("row")) type.kind = TypeKind::kRow;
  if (element != nullptr) {
    type.kind = TypeKind::kArray;
    type.part = element->oid;
    type.name += "[]";
  }
  return type;
}

}  // namespace

Oid ShardCatalog::Type::derived_id() const {
  Oid hash = 2166136261U;  // FNV-1a, as every pooler must come to the same id.
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 16777619U;
  return kFirstDerivedId + hash % kFirstDerivedId;
}

ShardCatalog::ShardCatalog(const Contents& contents)
    : columns_(contents.shard.value_or(ShardScope{}).tenant_columns) {
  const ObjectIndex index(contents);
  for (const std::string& column : columns_) identity_ += digest(column).low;
  contents.for_each(Source::kSchemas, [&](const Object& schema) {
    schemas_.insert(schema.definition->name);
    identity_ += schema.identity();
  });
  contents.for_each(Source::kTenantColumns, [&](const Object& column) {
    const Object* table = index.relation(column.oid);
    const Object* schema = table != nullptr ? index.schema(table->owner) : nullptr;
    if (schema == nullptr) return;
    const std::string& name = table->definition->name;
    tenant_tables_[name_key(name)].push_back(
        {schema->definition->name, name, column.definition->name});
    identity_ += column.identity();
  });

  contents.for_each(Source::kTypes, [&](const Object& object) {
    if (object.oid < kFirstUserOid) return;
    if (auto type = describe_type(object, index)) types_.emplace(object.oid, std::move(*type));
    newest_type_ = std::max(newest_type_, object.oid);
  });
  contents.for_each(Source::kWrapperTypes, [&](const Object& wrapper) {
    const auto found = types_.find(wrapper.oid);
    if (found == types_.end()) return;
    found->second.kind = kind_of_wrapper(*wrapper.definition);
    found->second.part = wrapper.target;
    identity_ += wrapper.identity();
  });
  for (const auto& [oid, type] : types_) {
    // Two names can be spelt alike only if one has a dot or brackets of its own.
    if (const auto [entry, added] = by_name_.emplace(type.name, &type); !added)
      entry->second = nullptr;
    if (const auto [entry, added] = by_derived_id_.emplace(type.derived_id(), &type); !added)
      entry->second = nullptr;
  }
}

bool ShardCatalog::covers(std::string_view column) const {
  return std::ranges::find(columns_, column) != columns_.end();
}

std::span<const ShardCatalog::TenantTable> ShardCatalog::tenant_tables(
    std::string_view name) const {
  const auto found = tenant_tables_.find(name_key(name));
  return found == tenant_tables_.end() ? std::span<const TenantTable>() : found->second;
}

const ShardCatalog::Type* ShardCatalog::type(Oid oid) const {
  const auto found = types_.find(oid);
  return found == types_.end() ? nullptr : &found->second;
}

const ShardCatalog::Type* ShardCatalog::type_named(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const ShardCatalog::Type* ShardCatalog::type_with_derived_id(Oid id) const {
  const auto found = by_derived_id_.find(id);
  return found == by_derived_id_.end() ? nullptr : found->second;
}

}  // namespace pgbraid::catalog
