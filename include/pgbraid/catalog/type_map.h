#pragma once

#include <memory>
#include <span>

#include "pgbraid/base/result.h"
#include "pgbraid/catalog/shard_catalog.h"

namespace pgbraid::catalog {

// Why a type's id cannot be translated. A fresher catalog may help.
struct TypeMiss {
  enum class Kind : std::uint8_t {
    kUnknownOnShard,  // The shard's catalog has no type with the id that the server gave.
    kUnknownAtHome,   // The home shard's has none with the id that the client gave, or is missing.
    kOnlyOnShard,
    kOnlyAtHome,
    kInBinaryCopy,  // Only its columns' types could show that the bytes are an id.
  };

  Kind kind = Kind::kUnknownOnShard;
  std::string type;  // Its name, or else its id.

  // Whether the shard's own catalog may be out of date, and not only the home shard's.
  [[nodiscard]] bool doubts_shard() const {
    return kind == Kind::kUnknownOnShard || kind == Kind::kOnlyAtHome;
  }
};

// Translates between the OIDs that one shard has for the users' types and the ids that clients
// know them by, which are the home shard's OIDs. Types are matched by schema and name. Those of a
// schema that the home shard lacks, such as a tenant's own, are known by their derived ids.
struct TypeMap {
  using Id = Result<Oid, TypeMiss>;
  using Done = Result<void, TypeMiss>;

  // Either is null until it has been read.
  std::shared_ptr<const ShardCatalog> shard;
  std::shared_ptr<const ShardCatalog> home;
  // Whether `shard` has every type that was committed before the present request began.
  bool shard_checked = false;
  // Whether `home` is recent, or is the best that can be had.
  bool home_settled = false;

  [[nodiscard]] Id to_client(Oid oid) const;
  [[nodiscard]] Id to_shard(Oid id) const;

  // The same for a result and an operand of a look-up, which may be the OID of something else.
  [[nodiscard]] Id listed_to_client(Oid oid, bool surely_a_type) const;
  [[nodiscard]] Id sought_to_shard(Oid id) const;

  // Translates the ids inside a value in binary format, for the client. `type` is the shard's OID.
  [[nodiscard]] Done translate_value(Oid type, std::span<char> value) const;
  // Fails if a binary value of unknown type looks like an array or a row that needs translation.
  [[nodiscard]] Done check_untyped_value(std::string_view value) const;
};

// Whether a type is a user's, or a value of it in binary format can hold the id of one.
[[nodiscard]] bool involves_type_ids(Oid type);

// Overwrites four bytes with the OID, as it stands on the wire.
void put_oid(char* at, Oid oid);

namespace builtin_type {
inline constexpr Oid kInt8 = 20;
inline constexpr Oid kInt4 = 23;
inline constexpr Oid kOid = 26;
inline constexpr Oid kOidArray = 1028;
inline constexpr Oid kRegtype = 2206;
inline constexpr Oid kRegtypeArray = 2211;
inline constexpr Oid kRecord = 2249;
inline constexpr Oid kAnyArray = 2277;
inline constexpr Oid kRecordArray = 2287;
}  // namespace builtin_type

}  // namespace pgbraid::catalog
