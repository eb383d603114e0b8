#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <span>
#include <string>
#include <vector>

#include "pgbraid/base/name_table.h"
#include "pgbraid/catalog/contents.h"

namespace pgbraid::catalog {

// The part of a snapshot that only a shard needs: which tables hold tenants' rows, and the users'
// types under names that mean the same on every shard. It is immutable.
class ShardCatalog {
 public:
  struct TenantTable {
    std::string schema;
    std::string name;
    std::string column;
  };

  struct Type {
    // How a value of it is laid out in binary format.
    enum class Kind : std::uint8_t { kScalar, kArray, kRow, kDomain, kRange, kMultirange };

    Oid oid = 0;
    Kind kind = Kind::kScalar;
    Oid part = 0;      // The element, base type, subtype or range that it is made of.
    std::string name;  // As `schema.name`. An array has its element's, followed by `[]`.
    std::size_t schema_size = 0;

    [[nodiscard]] std::string_view schema() const { return {name.data(), schema_size}; }
    // An id that depends on its name alone, in a range that few servers' OID counters reach.
    [[nodiscard]] Oid derived_id() const;
  };
  static constexpr Oid kFirstDerivedId = Oid{1} << 30U;

  explicit ShardCatalog(const Contents& contents);
  ShardCatalog(const ShardCatalog&) = delete;
  ShardCatalog& operator=(const ShardCatalog&) = delete;
  ~ShardCatalog() = default;

  // Whether the tables were searched for this column.
  [[nodiscard]] bool covers(std::string_view column) const;
  // The tables of that bare name, in any schema, that have a tenant column of their own. A
  // partition counts as its parent.
  [[nodiscard]] std::span<const TenantTable> tenant_tables(std::string_view name) const;
  [[nodiscard]] bool has_tenant_tables() const { return !tenant_tables_.empty(); }

  // Each of these gives null if there is no such type. So does the last if there are several.
  [[nodiscard]] const Type* type(Oid oid) const;
  [[nodiscard]] const Type* type_named(std::string_view name) const;
  [[nodiscard]] const Type* type_with_derived_id(Oid id) const;
  [[nodiscard]] bool has_schema(std::string_view name) const { return schemas_.contains(name); }
  // A type that was created after the snapshot has a higher OID than this.
  [[nodiscard]] Oid newest_type() const { return newest_type_; }

  // Changes with whatever the dependency graph does not hold.
  [[nodiscard]] std::uint64_t identity() const { return identity_; }

 private:
  std::vector<std::string> columns_;
  absl::flat_hash_map<std::string, std::vector<TenantTable>> tenant_tables_;  // By name_key().
  absl::flat_hash_set<std::string, TextHash, std::equal_to<>> schemas_;
  absl::flat_hash_map<Oid, Type> types_;
  // These two point into `types_`.
  absl::flat_hash_map<std::string_view, const Type*, TextHash, std::equal_to<>> by_name_;
  absl::flat_hash_map<Oid, const Type*> by_derived_id_;
  Oid newest_type_ = 0;
  std::uint64_t identity_ = 0;
};

}  // namespace pgbraid::catalog
