#include "pgbraid/catalog/type_map.h"

namespace pgbraid::catalog {
namespace {

using Type = ShardCatalog::Type;

tl::unexpected<TypeMiss> type_miss(TypeMiss::Kind kind, std::string type) {
  return tl::unexpected<TypeMiss>({kind, std::move(type)});
}

// Walks a value in binary format and translates the type ids in it, in place. Each method returns
// false if the bytes do not have the form that it expects, or at the first miss.
class ValueWalker {
 public:
  using Bytes = std::span<char>;

  explicit ValueWalker(const TypeMap& map) : map_(map) {}

  std::optional<TypeMiss> miss;

  bool value(Oid type, Bytes bytes) {
    // The server's own stack limits how deeply it nests values, but far less tightly.
    constexpr int kMostDepth = 200;
    if (depth_ >= kMostDepth) return false;
    ++depth_;
    const bool read = type < kFirstUserOid ? builtin_value(type, bytes) : users_value(type, bytes);
    --depth_;
    return read;
  }

  // The number of dimensions, flags, the elements' type, two words a dimension, the elements.
  bool array(Bytes bytes) {
    constexpr Oid kMostDimensions = 6;
    const auto dimensions = take_word(bytes);
    const auto flags = take_word(bytes);
    if (!dimensions || !flags || *dimensions > kMostDimensions || *flags > 1) return false;
    const auto element = take_type(bytes);
    const std::size_t bounds = std::size_t{8} * *dimensions;
    if (!element || bytes.size() < bounds) return false;
    return values(*element, bytes.subspan(bounds));
  }

  // The number of fields, then each one's type and value.
  bool row(Bytes bytes) {
    const auto fields = take_word(bytes);
    for (Oid field = 0; field < fields.value_or(0); ++field) {
      const auto type = take_type(bytes);
      if (!type || !take_value(*type, bytes)) return false;
    }
    return fields && bytes.empty();
  }

 private:
  bool builtin_value(Oid type, Bytes bytes) {
    using namespace builtin_type;
    if (type == kRecord) return row(bytes);
    if (type == kRegtype) return take_type(bytes).has_value();
    return !involves_type_ids(type) || array(bytes);
  }

  bool users_value(Oid oid, Bytes bytes) {
    const Type* type = map_.shard ? map_.shard->type(oid) : nullptr;
    if (type == nullptr) {
      miss = {TypeMiss::Kind::kUnknownOnShard, std::to_string(oid)};
      return false;
    }
    switch (type->kind) {
      case Type::Kind::kScalar:
        return true;
      case Type::Kind::kArray:
        return array(bytes);
      case Type::Kind::kRow:
        return row(bytes);
      case Type::Kind::kDomain:
        return value(type->part, bytes);
      case Type::Kind::kRange:  // A byte of flags, then the bounds that it has.
        return !bytes.empty() && values(type->part, bytes.subspan(1));
      case Type::Kind::kMultirange:  // A count, then the ranges.
        return take_word(bytes) && values(type->part, bytes);
    }
    return false;
  }

  bool values(Oid type, Bytes bytes) {
    while (!bytes.empty()) {
      if (!take_value(type, bytes)) return false;
    }
    return true;
  }

  static std::optional<Oid> take_word(Bytes& bytes) {
    if (bytes.size() < sizeof(Oid)) return std::nullopt;
    Oid word = 0;
    for (const char byte : bytes.first(sizeof(Oid)))
      word = word << 8U | static_cast<unsigned char>(byte);
    bytes = bytes.subspan(sizeof(Oid));
    return word;
  }

  // Translates a type's id, and gives the shard's OID that stood there.
  std::optional<Oid> take_type(Bytes& bytes) {
    char* const at = bytes.data();
    const auto oid = take_word(bytes);
    if (!oid) return std::nullopt;
    const TypeMap::Id id = map_.to_client(*oid);
    if (!id) {
      miss = id.error();
      return std::nullopt;
    }
    put_oid(at, *id);
    return oid;
  }

  // A length, which is -1 for NULL, and that many bytes.
  bool take_value(Oid type, Bytes& bytes) {
    const auto size = take_word(bytes);
    if (size == UINT32_MAX) return true;
    if (!size || *size > bytes.size()) return false;
    return value(type, std::exchange(bytes, bytes.subspan(*size)).first(*size));
  }

  const TypeMap& map_;
  int depth_ = 0;
};

}  // namespace

TypeMap::Id TypeMap::to_client(Oid oid) const {
  using enum TypeMiss::Kind;
  if (oid < kFirstUserOid) return oid;
  const Type* type = shard ? shard->type(oid) : nullptr;
  if (type == nullptr) return type_miss(kUnknownOnShard, std::to_string(oid));
  if (!home) return type_miss(kUnknownAtHome, type->name);
  const Type* twin = home->type_named(type->name);
  if (twin != nullptr && twin->kind == type->kind && shard->type_named(type->name) == type)
    return twin->oid;
  if (home->has_schema(type->schema()) || !home_settled) return type_miss(kOnlyOnShard, type->name);
  const Oid id = type->derived_id();
  if (shard->type_with_derived_id(id) != type || home->type(id) != nullptr)
    return type_miss(kOnlyOnShard, type->name);
  return id;
}

TypeMap::Id TypeMap::to_shard(Oid id) const {
  using enum TypeMiss::Kind;
  if (id < kFirstUserOid) return id;
  if (const Type* twin = home ? home->type(id) : nullptr) {
    const Type* type = shard ? shard->type_named(twin->name) : nullptr;
    if (type == nullptr || type->kind != twin->kind) return type_miss(kOnlyAtHome, twin->name);
    return type->oid;
  }
  if (const Type* type = home && shard ? shard->type_with_derived_id(id) : nullptr)
    return type->oid;
  return type_miss(kUnknownAtHome, std::to_string(id));
}

// A driver that lists every type must not fail for one that it will never use. Such a type gets
// its derived id, which the driver cannot take for another's.
TypeMap::Id TypeMap::listed_to_client(Oid oid, bool surely_a_type) const {
  if (oid < kFirstUserOid) return oid;
  const Type* type = shard ? shard->type(oid) : nullptr;
  if (type == nullptr) {
    if (!shard || (oid > shard->newest_type() && !shard_checked)) return to_client(oid);
    return surely_a_type ? oid | ShardCatalog::kFirstDerivedId : oid;  // It may be a temporary one.
  }
  const Id id = to_client(oid);
  return id || !home || !home_settled ? id : type->derived_id();
}

TypeMap::Id TypeMap::sought_to_shard(Oid id) const {
  Id oid = to_shard(id);
  if (oid || oid.error().kind == TypeMiss::Kind::kOnlyAtHome || !home || !shard || !home_settled)
    return oid;
  // It is no type's id to the client, so it must not find a type here.
  return shard->type(id) != nullptr ? 0 : id;
}

TypeMap::Done TypeMap::translate_value(Oid type, std::span<char> value) const {
  ValueWalker walker(*this);
  if (walker.value(type, value)) return {};
  return tl::unexpected(
      walker.miss.value_or(TypeMiss{TypeMiss::Kind::kUnknownOnShard, std::to_string(type)}));
}

TypeMap::Done TypeMap::check_untyped_value(std::string_view value) const {
  constexpr std::size_t kLeastSize = 12;
  if (value.size() < kLeastSize || value[0] != '\0' || value[1] != '\0') return {};
  for (const auto walk : {&ValueWalker::array, &ValueWalker::row}) {
    std::string copy(value);
    ValueWalker walker(*this);
    const bool read = (walker.*walk)(copy);
    if (walker.miss && walker.miss->kind != TypeMiss::Kind::kUnknownOnShard)
      return tl::unexpected(*walker.miss);
    if (read && copy != value) return type_miss(TypeMiss::Kind::kInBinaryCopy, "");
  }
  return {};
}

bool involves_type_ids(Oid type) {
  using namespace builtin_type;
  return type >= kFirstUserOid || type == kRecord || type == kRecordArray || type == kAnyArray ||
         type == kRegtype || type == kRegtypeArray;
}

void put_oid(char* at, Oid oid) {
  for (int byte = 3; byte >= 0; --byte, oid >>= 8U) at[byte] = static_cast<char>(oid);
}

}  // namespace pgbraid::catalog
