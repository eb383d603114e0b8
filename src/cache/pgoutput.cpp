#include "pgbraid/cache/pgoutput.h"

#include <fmt/format.h>

#include "pgbraid/wire/reader.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::cache::pgoutput {
namespace {

std::uint32_t read_uint32(wire::Reader& in) { return static_cast<std::uint32_t>(in.int32()); }

std::uint64_t read_uint64(wire::Reader& in) {
  const std::uint64_t high = read_uint32(in);
  return high << 32U | read_uint32(in);
}

std::optional<Tuple::Value> read_column(wire::Reader& in) {
  using Kind = Tuple::Value::Kind;
  const char kind = in.byte();
  if (kind == 'n') return Tuple::Value{Kind::kNull};
  if (kind == 'u') return Tuple::Value{Kind::kNotSent};  // A toasted value that has not changed.
  const auto text = kind == 't' ? in.value() : std::nullopt;
  return text && in.ok() ? std::optional(Tuple::Value{Kind::kText, *text}) : std::nullopt;
}

std::optional<Tuple> read_tuple(wire::Reader& in) {
  const std::uint16_t count = in.uint16();
  const std::string_view start = in.rest();
  for (std::uint16_t column = 0; column < count; ++column) {
    if (!read_column(in)) return std::nullopt;
  }
  return Tuple(start.substr(0, start.size() - in.rest().size()));
}

std::optional<Message> read_row_change(RowChange::Kind kind, wire::Reader& in) {
  RowChange change{kind, read_uint32(in)};
  if (kind != RowChange::Kind::kInsert &&
      (in.rest().starts_with('K') || in.rest().starts_with('O'))) {
    in.byte();
    change.before = read_tuple(in);
    if (!change.before) return std::nullopt;
  }
  if (kind == RowChange::Kind::kDelete)
    return change.before ? std::optional<Message>(change) : std::nullopt;
  if (in.byte() == 'N') change.after = read_tuple(in);
  return change.after ? std::optional<Message>(change) : std::nullopt;
}

Relation read_relation(wire::Reader& in) {
  Relation relation{read_uint32(in), {}};
  in.string();  // Its schema, name and kind of replica identity.
  in.string();
  in.byte();
  for (std::uint16_t left = in.uint16(); left > 0 && in.ok(); --left) {
    const bool in_identity = (in.byte() & 1) != 0;
    relation.columns.push_back({in.string(), in_identity});
    in.bytes(8);  // Its type and modifier.
  }
  return relation;
}

Truncate read_truncate(wire::Reader& in) {
  Truncate truncate;
  std::uint32_t left = read_uint32(in);
  in.byte();  // Its options.
  for (; left > 0 && in.ok(); --left) truncate.relations.push_back(read_uint32(in));
  return truncate;
}

std::optional<Message> read_change(char type, wire::Reader& in) {
  switch (type) {
    case 'B':
      in.bytes(16);  // The position and the time of its commit.
      return Begin{read_uint32(in)};
    case 'C': {
      in.bytes(9);  // Flags, and where the commit's record starts.
      const Commit commit{read_uint64(in)};
      in.bytes(8);
      return commit;
    }
    case 'R':
      return read_relation(in);
    case 'I':
      return read_row_change(RowChange::Kind::kInsert, in);
    case 'U':
      return read_row_change(RowChange::Kind::kUpdate, in);
    case 'D':
      return read_row_change(RowChange::Kind::kDelete, in);
    case 'T':
      return read_truncate(in);
    case 'O':  // An origin, a type and a logical message.
    case 'Y':
    case 'M':
      in.bytes(in.rest().size());
      return Irrelevant{};
    default:
      return std::nullopt;
  }
}

}  // namespace

Tuple::Value Tuple::at(std::size_t index) const {
  wire::Reader in(columns_);
  for (; index > 0 && in.ok(); --index) std::ignore = read_column(in);
  return read_column(in).value_or(Value{});
}

Result<Message> read(std::string_view copy_data) {
  wire::Reader in(copy_data);
  char type = in.byte();
  std::optional<Message> message;
  if (type == 'k') {
    const Lsn position = read_uint64(in);
    in.bytes(8);  // The server's clock.
    message = Keepalive{position, in.byte() != 0};
  } else if (type == 'w') {
    in.bytes(24);  // Two positions and the clock. Only a commit says how far the stream has got.
    type = in.byte();
    message = read_change(type, in);
  }
  if (message && in.finished()) return std::move(*message);
  return fail(
      fmt::format("the server sent a replication message of type {:#04x} that cannot be read",
                  static_cast<unsigned char>(type)));
}

void write_status(Buffer& out, Lsn received, Lsn flushed, bool wants_reply) {
  wire::Writer message(out, wire::front::kCopyData);
  message.byte('r');
  // The last two are the position applied and the clock.
  for (const std::uint64_t field : {received, flushed, Lsn{0}, Lsn{0}})
    message.int32(static_cast<std::int32_t>(field >> 32U)).int32(static_cast<std::int32_t>(field));
  message.byte(wants_reply ? '\1' : '\0');
}

}  // namespace pgbraid::cache::pgoutput
