#include "pgbraid/session/messages.h"

#include <fmt/format.h>

#include <algorithm>

namespace pgbraid::session {
namespace {

// PostgreSQL's own limit on the messages that carry no data.
constexpr std::size_t kLargestSmallMessage = 10'000;
bool has_text(char type) { return type == wire::front::kQuery || type == wire::front::kParse; }

// What the protocol allows a message of this type; zero if there is no such type.
std::size_t largest_of(char type) {
  using namespace wire::front;
  switch (type) {
    case kQuery:
    case kParse:
    case kBind:
    case kFunctionCall:
    case kCopyData:
      return SIZE_MAX;
    case kClose:
    case kDescribe:
    case kExecute:
    case kCopyFail:
      return kLargestSmallMessage;
    case kSync:
    case kFlush:
    case kCopyDone:
    case kTerminate:
      return wire::kHeaderSize;
    default:
      return 0;
  }
}

template <typename T>
std::optional<T> if_finished(const wire::Reader& reader, T message) {
  return reader.finished() ? std::optional(message) : std::nullopt;
}

}  // namespace

std::optional<std::string_view> read_query(std::string_view body) {
  wire::Reader reader(body);
  const auto text = reader.string();
  return if_finished(reader, text);
}

std::optional<Parse> read_parse(std::string_view body) {
  wire::Reader reader(body);
  const Parse parse{reader.string(), reader.string(),
                    reader.bytes(reader.uint16() * std::size_t{4})};
  return if_finished(reader, parse);
}

std::optional<Bind> read_bind(std::string_view body) {
  wire::Reader reader(body);
  const Bind bind{reader.string(), reader.string(), reader.rest()};
  return reader.ok() ? std::optional(bind) : std::nullopt;
}

std::optional<Subject> read_subject(std::string_view body) {
  wire::Reader reader(body);
  const Subject subject{static_cast<wire::ObjectKind>(reader.byte()), reader.string()};
  if (subject.target != wire::ObjectKind::kStatement &&
      subject.target != wire::ObjectKind::kPortal) {
    return std::nullopt;
  }
  return if_finished(reader, subject);
}

std::optional<Execute> read_execute(std::string_view body) {
  wire::Reader reader(body);
  const Execute execute{reader.string(), reader.int32()};
  return if_finished(reader, execute);
}

wire::Error malformed(char type) {
  return {"08P01", fmt::format("invalid format of a message of type \"{}\"", type)};
}

wire::Error past_limit(std::string_view things, std::string_view setting, std::size_t limit) {
  return {"54000", fmt::format("too many {} in this session ({} is {})", things, setting, limit)};
}

std::optional<wire::Error> lacks_room(const ClientSession& client, std::size_t count,
                                      std::size_t bytes, const Options& options) {
  if (count == 0) return std::nullopt;
  if (options.max_statements > 0 && client.statement_count() + count > options.max_statements)
    return past_limit("prepared statements", "max_client_statements", options.max_statements);
  if (client.statement_bytes() + bytes <= options.max_statement_size) return std::nullopt;
  return past_limit("bytes of prepared statements", "max_statement_size",
                    options.max_statement_size);
}

wire::Error statement_timed_out() {
  return {"57014", "canceling statement due to statement timeout"};
}

wire::Error changed_result_type() {
  return {"0A000", "cached plan must not change result type", "", "RevalidateCachedQuery"};
}

std::optional<std::size_t> bytes_needed(const wire::Frame& frame, const Options& options) {
  if (frame.state == wire::Frame::State::kNoHeader) return wire::kHeaderSize;
  const std::size_t allowed =
      std::min(has_text(frame.type) ? options.max_statement_size : largest_of(frame.type),
               options.max_packet_size);
  if (frame.state == wire::Frame::State::kBadLength || frame.size > allowed) return std::nullopt;
  if (frame.type == wire::front::kCopyData) return wire::kHeaderSize;
  return has_text(frame.type) ? frame.size : std::min(frame.size, kLargestWholeData);
}

wire::Error bad_frame(const wire::Frame& frame, const Options& options) {
  if (largest_of(frame.type) == 0) {
    return {"08P01", fmt::format("invalid frontend message type {}",
                                 static_cast<unsigned char>(frame.type))};
  }
  if (frame.state == wire::Frame::State::kBadLength || frame.size > largest_of(frame.type))
    return {"08P01", "invalid message length"};
  const bool text = has_text(frame.type) && frame.size > options.max_statement_size;
  return {"54000", fmt::format("a message of {} bytes is over {} ({})", frame.size,
                               text ? "max_statement_size" : "max_packet_size",
                               text ? options.max_statement_size : options.max_packet_size)};
}

}  // namespace pgbraid::session
