#include "harness/message.h"

#include <fmt/core.h>

#include <stdexcept>

#include "pgbraid/wire/messages.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::test {
namespace {

constexpr std::int32_t kFirstUserOid = 16384;

std::string terminated(std::string_view text) { return std::string(text) + '\0'; }

std::string counted(const msg::Values& values) {
  auto bytes = msg::int16(static_cast<int>(values.size()));
  for (const auto& value : values) {
    bytes += value ? msg::int32(static_cast<int>(value->size())) + *value : msg::int32(-1);
  }
  return bytes;
}

std::string printable(std::string_view bytes) {
  if (bytes.size() > 2000) {
    return fmt::format("<{} bytes, hash {:x}>", bytes.size(), std::hash<std::string_view>()(bytes));
  }
  std::string text;
  for (const char byte : bytes) {
    const auto code = static_cast<unsigned char>(byte);
    text += code < ' ' || code > '~' || byte == '\\' ? fmt::format("\\x{:02x}", code)
                                                     : std::string(1, byte);
  }
  return text;
}

std::string oid_text(std::int32_t oid) {
  return oid >= kFirstUserOid ? "user" : std::to_string(oid);
}

std::string row_text(std::string_view body, std::string (*show)(std::string_view)) {
  std::string text;
  wire::Reader reader(body);
  for (int left = reader.uint16(); left > 0; --left) {
    const auto value = reader.value();
    text += (value ? show(*value) : "NULL") + (left > 1 ? "|" : "");
  }
  return reader.finished() ? text : "malformed " + printable(body);
}

std::string error_text(std::string_view body) {
  std::map<char, std::string_view> fields;
  wire::Reader reader(body);
  while (const char field = reader.byte()) fields[field] = reader.string();
  return fmt::format("{} {} {}", fields['S'], fields['C'], printable(fields['M']));
}

std::string columns_text(std::string_view body) {
  std::string text;
  wire::Reader reader(body);
  for (int left = reader.uint16(); left > 0; --left) {
    text += printable(reader.string());
    text += "(table " + oid_text(reader.int32());
    text += "." + std::to_string(reader.uint16());
    text += " type " + oid_text(reader.int32());
    text += " " + printable(reader.bytes(8)) + ") ";
  }
  return text + printable(reader.rest());
}

std::string body_text(char type, std::string_view body) {
  wire::Reader reader(body);
  std::string text;
  switch (type) {
    case wire::back::kErrorResponse:
    case wire::back::kNoticeResponse:
      return error_text(body);
    case wire::back::kDataRow:
      return row_text(body, printable);
    case wire::back::kRowDescription:
      return columns_text(body);
    case wire::back::kBackendKeyData:
      return text;
    case wire::back::kParameterDescription:
      for (int left = reader.uint16(); left > 0; --left) text += oid_text(reader.int32()) + " ";
      break;
    case wire::back::kNotificationResponse:
      reader.int32();
      [[fallthrough]];
    case wire::back::kParameterStatus:
      text = printable(reader.string()) + "=";
      [[fallthrough]];
    case wire::back::kCommandComplete:
      text += printable(reader.string());
      break;
    default:
      break;
  }
  return text + printable(reader.rest());
}

const Message* first_error(const Reply& reply) {
  for (const auto& message : reply.messages) {
    if (message.type == wire::back::kErrorResponse) return &message;
  }
  return nullptr;
}

}  // namespace

namespace msg {

std::string int16(int value) { return {static_cast<char>(value >> 8), static_cast<char>(value)}; }
std::string int32(std::int32_t value) { return int16(value >> 16) + int16(value); }

std::string frame(char type, std::string_view body) {
  return (type + int32(static_cast<int>(body.size()) + 4)).append(body);
}

std::string startup(const Parameters& parameters, std::int32_t protocol) {
  auto body = int32(protocol);
  for (const auto& [name, value] : parameters) body += terminated(name) + terminated(value);
  return frame(0, terminated(body)).substr(1);
}

std::string query(std::string_view sql) { return frame('Q', terminated(sql)); }

std::string parse(std::string_view name, std::string_view sql, const std::vector<int>& types) {
  auto body = terminated(name) + terminated(sql) + int16(static_cast<int>(types.size()));
  for (const int type : types) body += int32(type);
  return frame('P', body);
}

std::string bind(std::string_view statement, const Values& values, std::string_view portal,
                 int format) {
  const auto formats = format == 0 ? int16(0) : int16(1) + int16(format);
  return frame('B',
               terminated(portal) + terminated(statement) + formats + counted(values) + formats);
}

std::string describe(std::string_view statement) { return frame('D', 'S' + terminated(statement)); }
std::string describe_portal(std::string_view portal) {
  return frame('D', 'P' + terminated(portal));
}
std::string execute(std::string_view portal, int max_rows) {
  return frame('E', terminated(portal) + int32(max_rows));
}
std::string close(std::string_view statement) { return frame('C', 'S' + terminated(statement)); }
std::string close_portal(std::string_view portal) { return frame('C', 'P' + terminated(portal)); }
std::string sync() { return frame('S'); }
std::string flush() { return frame('H'); }
std::string copy_data(std::string_view data) { return frame('d', data); }
std::string copy_done() { return frame('c'); }
std::string copy_fail(std::string_view reason) { return frame('f', terminated(reason)); }

std::string function_call(int oid, const Values& text_arguments) {
  return frame('F', int32(oid) + int16(0) + counted(text_arguments) + int16(0));
}

std::string run(std::string_view statement, const Values& values) {
  return bind(statement, values) + describe_portal() + execute();
}

std::string extended(std::string_view sql, const Values& values) {
  return parse("", sql) + run("", values);
}

int readies(std::string_view bytes) {
  int count = 0;
  for (auto next = wire::peek_frame(bytes); next.whole(); next = wire::peek_frame(bytes)) {
    if (next.type == 'Q' || next.type == 'S' || next.type == 'F') ++count;
    bytes.remove_prefix(next.size);
  }
  return count;
}

}  // namespace msg

std::string Message::text() const {
  const auto rest = body_text(type, body);
  return type + (rest.empty() ? "" : " " + rest);
}

std::string Reply::types() const {
  std::string types;
  for (const auto& message : messages) types += message.type;
  return types;
}

std::string Reply::text() const {
  std::string text;
  for (const auto& message : messages) text += message.text() + "\n";
  return text;
}

std::string Reply::rows() const {
  if (first_error(*this) != nullptr || closed()) throw std::runtime_error("failed:\n" + text());
  std::string rows;
  for (const auto& message : messages) {
    if (message.type != wire::back::kDataRow) continue;
    rows += "," + row_text(message.body, [](std::string_view value) { return std::string(value); });
  }
  return rows.erase(0, 1);
}

std::string Reply::code() const {
  const auto* message = first_error(*this);
  return message != nullptr ? wire::read_error(message->body).code : "";
}

std::string Reply::error() const {
  const auto* message = first_error(*this);
  return message != nullptr ? message->text() : "";
}

char Reply::status() const {
  const auto last = types().rfind(wire::back::kReadyForQuery);
  return last == std::string::npos ? '\0' : messages[last].body[0];
}

bool Reply::closed() const { return !messages.empty() && messages.back().type == Message::kEnd; }

}  // namespace pgbraid::test
