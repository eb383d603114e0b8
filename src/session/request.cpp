#include "pgbraid/session/request.h"

#include <fmt/format.h>

#include <algorithm>

namespace pgbraid::session {
namespace {

// PostgreSQL's own limit on the messages that carry no data.
constexpr std::size_t kLargestSmallMessage = 10'000;
// A data message up to this size is dealt with whole; of a larger one, this much must be seen.
constexpr std::size_t kLargestWholeData = std::size_t{64} << 10;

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

// Takes a whole message of that type from the front of `rest`, and gives its body.
std::optional<std::string_view> take(std::string_view& rest, char type) {
  const wire::Frame frame = wire::peek_frame(rest);
  if (!frame.whole() || frame.type != type || frame.size > kLargestWholeData) return std::nullopt;
  rest.remove_prefix(frame.size);
  return frame.body();
}

Request::Form read_extended(std::string_view& rest, Request& request) {
  using namespace std::string_view_literals;
  using namespace wire::front;
  if (const auto body = take(rest, kParse)) {
    const auto parse = read_parse(*body);
    if (!parse) return Request::Form::kOther;
    request.parse = *parse;
    request.parses = true;
    if (take(rest, kSync) == ""sv) return Request::Form::kPrepare;
    if (!parse->name.empty()) return Request::Form::kOther;
  }
  const auto body = take(rest, kBind);
  const auto bind = body ? read_bind(*body) : std::nullopt;
  if (!bind || !bind->portal.empty() || request.parses != bind->statement.empty()) {
    return Request::Form::kOther;
  }
  request.parse.name = bind->statement;
  request.bound = bind->rest;
  const auto described = take(rest, kDescribe);
  request.describes = described.has_value();
  const bool plain = (!described || described == "P\0"sv) && take(rest, kExecute) == "\0\0\0\0\0"sv;
  const auto sync = take(rest, kSync);
  request.continues = !sync;
  return plain && sync.value_or("").empty() ? Request::Form::kExecute : Request::Form::kOther;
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
  const Subject subject{static_cast<wire::Target>(reader.byte()), reader.string()};
  if (subject.target != wire::Target::kStatement && subject.target != wire::Target::kPortal) {
    return std::nullopt;
  }
  return if_finished(reader, subject);
}

std::optional<Execute> read_execute(std::string_view body) {
  wire::Reader reader(body);
  const Execute execute{reader.string()};
  (void)reader.int32();  // The row limit.
  return if_finished(reader, execute);
}

wire::Error malformed(char type) {
  return {"08P01", fmt::format("invalid format of a message of type \"{}\"", type)};
}

wire::Error past_limit(std::string_view things, std::string_view setting, std::size_t limit) {
  return {"54000", fmt::format("too many {} in this session ({} is {})", things, setting, limit)};
}

std::optional<wire::Error> lacks_room(const Client& client, std::size_t count, std::size_t bytes,
                                      const Options& options) {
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

Request read_request(std::string_view input) {
  Request request = read_step(input);
  if (request.continues) request.form = Request::Form::kOther;
  return request;
}

Request read_step(std::string_view input) {
  Request request;
  std::string_view rest = input;
  if (const auto body = take(rest, wire::front::kQuery)) {
    const auto text = read_query(*body);
    request.form = text ? Request::Form::kQuery : Request::Form::kOther;
    request.parse.text = text.value_or("");
  } else {
    request.form = read_extended(rest, request);
  }
  request.size = input.size() - rest.size();
  return request;
}

const catalog::Verdict* classify(const Request& request, Classified& memo, const Client& client,
                                 Context& context) {
  if (request.form == Request::Form::kOther) return nullptr;
  const sql::Dialect dialect = client.report->dialect();
  if (request.has_text()) return &context.classify(memo, request.parse.text, dialect);
  const StatementRef& statement = client.statement(request.parse.name);
  return statement && !statement->from_sql ? &context.classify(*statement) : nullptr;
}

void note_answered(const Request& request, const Classified& memo, Client& client,
                   Context& context) {
  if (!request.has_text()) return;
  StatementRef statement;
  if (request.parses) {
    statement =
        context.make_statement(request.parse.name, request.parse.text, request.parse.types, client);
    statement->classified = memo;
  }
  if (request.parse.name.empty()) {
    context.replace_unnamed(client, std::move(statement));
  } else {
    client.put(request.parse.name, std::move(statement));
  }
}

}  // namespace pgbraid::session
