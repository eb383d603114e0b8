#include "pgbraid/exec/type_translation.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/base/text.h"
#include "pgbraid/sql/type_id_operands.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {
namespace {

using catalog::Oid;
using catalog::TypeMap;
using catalog::TypeMiss;
using IdTranslation = absl::FunctionRef<TypeMap::Id(Oid)>;

constexpr Oid kPgType = 1247;
constexpr Oid kPgProc = 1255;
constexpr std::string_view kDigits = "0123456789";

// Whether a column that comes from this table may hold the OID of a type. One of pg_type,
// pg_attribute, pg_enum or pg_range shows by itself that it answers a look-up, even through a
// cursor. 0 stands for an expression.
bool may_list_types(Oid table, bool in_lookup) {
  return table == kPgType || table == 1249 || table == 3501 || table == 3541 ||
         (in_lookup && (table == 0 || table == kPgProc));
}

// Translates the OID that ends just where `reader` stands in `message`.
TypeMap::Done translate_last_oid(std::string& message, const wire::Reader& reader,
                                 IdTranslation translate) {
  if (!reader.ok()) return {};
  char* const at = &message[static_cast<std::size_t>(reader.rest().data() - message.data()) - 4];
  return translate(static_cast<Oid>(wire::read_int32(at))).map([at](Oid id) {
    catalog::put_oid(at, id);
  });
}

// For a number or an array of numbers, perhaps in quotes. Any other text stays as it is.
TypeMap::Done translate_numbers(std::string& text, IdTranslation translate) {
  if (text.find_first_not_of("0123456789{}, '\"NUL") != std::string::npos) return {};
  std::string out;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view number = rest.substr(0, rest.find_first_not_of(kDigits));
    const std::string_view part = number.empty() ? rest.substr(0, 1) : number;
    rest.remove_prefix(part.size());
    const auto oid = parse_integer<Oid>(number);
    const TypeMap::Id id = oid ? translate(*oid) : 0;
    if (!id) return tl::unexpected(id.error());
    out += oid ? std::to_string(*id) : part;
  }
  text = std::move(out);
  return {};
}

// For an oid, an int4 or an int8 in binary format, or an array of them.
TypeMap::Done translate_integers(std::string& value, IdTranslation translate) {
  const auto translate_one = [&](std::string_view integer) -> TypeMap::Done {
    wire::Reader reader(integer);
    if (integer.size() == 8 && reader.int32() != 0) return {};
    reader.int32();
    return reader.finished() ? translate_last_oid(value, reader, translate) : TypeMap::Done();
  };
  if (value.size() <= 8) return translate_one(value);
  wire::Reader array(value);
  const auto dimensions = static_cast<std::uint32_t>(array.int32());
  array.bytes(8 + std::size_t{8} * dimensions);
  TypeMap::Done done;
  while (done && !array.rest().empty()) done = translate_one(array.value().value_or(""));
  return done;
}

TypeMap::Done check_copy_row(const TypeMap& map, std::string_view body) {
  wire::Reader reader(body);
  if (body.starts_with("PGCOPY\n")) {  // The signature, flags and an extension lead the first row.
    reader.bytes(15);
    reader.value();
  }
  reader.uint16();
  TypeMap::Done done;
  while (done && !reader.rest().empty())
    done = map.check_untyped_value(reader.value().value_or(""));
  return done;
}

}  // namespace

Translated translate_lookup_text(const TypeMap& map, std::string_view text, sql::Dialect dialect) {
  std::string out;
  const char* copied = text.data();
  for (const std::string_view literal : sql::type_id_operands(text, dialect).literals) {
    std::string ids(literal);
    if (auto done = translate_numbers(ids, [&](Oid id) { return map.sought_to_shard(id); }); !done)
      return tl::unexpected(done.error());
    out.append(copied, literal.data()).append(ids);
    copied = literal.data() + literal.size();
  }
  return out.append(copied, text.data() + text.size());
}

Translated translate_lookup_values(const TypeMap& map, std::string_view text, sql::Dialect dialect,
                                   std::string_view bound) {
  const std::vector<std::size_t> parameters = sql::type_id_operands(text, dialect).parameters;
  const auto to_shard = [&map](Oid id) { return map.sought_to_shard(id); };
  wire::Reader reader(bound);
  const std::string_view formats = reader.bytes(reader.uint16() * std::size_t{2});
  const std::size_t count = reader.uint16();
  Buffer message;
  {
    wire::Writer writer(message, wire::front::kBind);
    writer.int16(formats.size() / 2).bytes(formats).int16(count);
    for (std::size_t i = 0; i < count; ++i) {
      const wire::Value value = reader.value();
      if (!value || std::ranges::count(parameters, i + 1) == 0) {
        writer.value(value);
        continue;
      }
      const std::size_t format = formats.size() == 2 ? 1 : 2 * i + 1;
      const bool binary = format < formats.size() && formats[format] != 0;
      std::string ids(*value);
      if (auto done = (binary ? translate_integers : translate_numbers)(ids, to_shard); !done)
        return tl::unexpected(done.error());
      writer.value(ids);
    }
    writer.bytes(reader.rest());
  }
  // The server has the words for a malformed one.
  return std::string(reader.ok() ? message.view().substr(wire::kHeaderSize) : bound);
}

Result<std::string_view, TypeMiss> ReplyTranslator::translate(const TypeMap& map,
                                                              const wire::Frame& reply, Rows rows) {
  using namespace wire::back;
  const auto rewritten = [this] { return std::string_view(message_); };
  switch (reply.type) {
    case kParameterDescription:
      message_ = reply.bytes;
      return describe_parameters(map).map(rewritten);
    case kRowDescription:
      message_ = reply.bytes;
      return describe_columns(map, rows).map(rewritten);
    case kDataRow:
      return columns_.empty() ? reply.bytes : translate_row(map, reply.body()).map(rewritten);
    case kCopyData:
      return check_copy_row(map, binary_copy_ ? reply.body() : "").map([&] { return reply.bytes; });
    case kCopyOutResponse:
      binary_copy_ = reply.body().starts_with('\1');
      break;
    case kCommandComplete:
    case kPortalSuspended:
    case kErrorResponse:
    case kReadyForQuery:
      end_rows();
      break;
    default:
      break;
  }
  return reply.bytes;
}

ReplyTranslator::Done ReplyTranslator::describe_parameters(const TypeMap& map) {
  wire::Reader reader(std::string_view(message_).substr(wire::kHeaderSize));
  Done done;
  for (int left = reader.uint16(); left > 0 && done; --left) {
    reader.int32();
    done = translate_last_oid(message_, reader, [&map](Oid oid) { return map.to_client(oid); });
  }
  return done;
}

ReplyTranslator::Done ReplyTranslator::describe_columns(const TypeMap& map, Rows rows) {
  using namespace catalog::builtin_type;
  using Holds = Column::Holds;
  end_rows();
  wire::Reader reader(std::string_view(message_).substr(wire::kHeaderSize));
  bool any = false;
  for (int left = reader.uint16(); left > 0; --left) {
    const std::string_view name = reader.string();
    const auto table = static_cast<Oid>(reader.int32());
    const int position = reader.uint16();
    const auto type = static_cast<Oid>(reader.int32());
    Done done =
        translate_last_oid(message_, reader, [&map](Oid oid) { return map.to_client(oid); });
    if (!done) {
      end_rows();
      return done;
    }
    reader.bytes(6);  // The size and the modifier.
    Column& column = columns_.emplace_back(Column{type, Holds::kNoIds, reader.uint16() != 0});
    const bool cast = (type == kInt4 || type == kInt8 || type == wire::kTextOid) && table == 0 &&
                      sql::is_type_id_column(name);
    if (may_list_types(table, rows == Rows::kFollowOfLookup) &&
        (type == kOid || type == kOidArray || cast)) {
      column.holds = table == kPgType && position == 1 ? Holds::kTypeOids : Holds::kOids;
    } else if (column.binary && catalog::involves_type_ids(type)) {
      const catalog::ShardCatalog::Type* own = map.shard ? map.shard->type(type) : nullptr;
      if (own == nullptr || own->kind != catalog::ShardCatalog::Type::Kind::kScalar)
        column.holds = Holds::kNestedIds;
    }
    any |= column.holds != Holds::kNoIds;
  }
  if (!any || rows == Rows::kDoNotFollow) end_rows();
  return {};
}

ReplyTranslator::Done ReplyTranslator::translate_row(const TypeMap& map, std::string_view body) {
  wire::Reader reader(body);
  Buffer row;
  {
    wire::Writer writer(row, wire::back::kDataRow);
    writer.int16(reader.uint16());
    for (const Column& column : columns_) {
      const wire::Value value = reader.value();
      if (!value || column.holds == Column::Holds::kNoIds) {
        writer.value(value);
        continue;
      }
      message_ = *value;
      if (Done done = translate_field(map, column, message_); !done) return done;
      writer.value(message_);
    }
  }
  message_ = row.view();
  return {};
}

ReplyTranslator::Done ReplyTranslator::translate_field(const TypeMap& map, const Column& column,
                                                       std::string& field) {
  if (column.holds == Column::Holds::kNestedIds) return map.translate_value(column.type, field);
  const auto to_client = [&](Oid oid) {
    return map.listed_to_client(oid, column.holds == Column::Holds::kTypeOids);
  };
  return column.binary && column.type != wire::kTextOid ? translate_integers(field, to_client)
                                                        : translate_numbers(field, to_client);
}

bool translates_in_batch(const request::Request& request) {
  return std::ranges::all_of(request.steps(), [](const request::Step& step) {
    if (step.verdict == nullptr || step.verdict->looks_up_types) return false;
    const bool described =
        step.named != nullptr && step.named->shape != session::Statement::Shape::kUndescribed;
    return step.simple || step.describes || !step.arguments().any_binary_result() ||
           (described && !step.named->involves_type_ids);
  });
}

Result<std::string_view, TypeMiss> translate_batch_reply(const TypeMap& map, std::string_view reply,
                                                         std::string& storage) {
  ReplyTranslator translator;
  const char* copied = reply.data();
  storage.clear();
  std::string_view rest = reply;
  for (wire::Frame frame = wire::peek_frame(rest); frame.whole(); frame = wire::peek_frame(rest)) {
    const auto message = translator.translate(map, frame, ReplyTranslator::Rows::kFollow);
    if (!message) return message;
    rest.remove_prefix(frame.size);
    if (message->data() == frame.bytes.data() || *message == frame.bytes) continue;
    storage.append(copied, frame.bytes.data()).append(*message);
    copied = rest.data();
  }
  if (storage.empty()) return reply;
  return std::string_view(storage.append(copied, reply.data() + reply.size()));
}

wire::Error untranslatable(const TypeMiss& miss, const TypeMap& map) {
  using enum TypeMiss::Kind;
  const std::string same_types = "Give every shard the same types; pgbraid check compares them.";
  if (miss.kind == kInBinaryCopy) {
    return {"0A000",
            "a binary COPY from this shard would hold its own ids for user-defined types, in an "
            "array or a composite",
            "Use the text or csv format, or connect to the shard by its name."};
  }
  if (!map.home || (miss.doubts_shard() && !map.shard_checked)) {
    return {"40001",
            fmt::format("the id of type {} cannot be translated, as the catalog of {} could not "
                        "be read in time",
                        miss.type, map.home ? "this shard" : "the home shard"),
            "Try again."};
  }
  if (miss.kind == kUnknownOnShard) {
    return {"0A000",
            fmt::format("the id of type {} cannot be translated for the home shard, as the type is "
                        "temporary or not yet committed",
                        miss.type),
            "Cast the value to text, or connect to the shard by its name."};
  }
  return {"0A000",
          fmt::format("the id of type {} cannot be translated, as {} has no such type", miss.type,
                      miss.kind == kOnlyAtHome ? "this shard" : "the home shard"),
          same_types};
}

}  // namespace pgbraid::exec
