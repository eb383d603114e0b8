#include "pgbraid/wire/messages.h"

#include <array>

#include "pgbraid/wire/reader.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::wire {
namespace {

std::string_view error_field(std::string_view body, char wanted) {
  Reader reader(body);
  for (char field = reader.byte(); field != '\0'; field = reader.byte()) {
    const auto text = reader.string();
    if (field == wanted) return text;
  }
  return {};
}

}  // namespace

void write_error(Buffer& out, Severity severity, const Error& error) {
  constexpr std::array<std::string_view, 4> kNames{"NOTICE", "WARNING", "ERROR", "FATAL"};
  const auto name = kNames[static_cast<std::size_t>(severity)];
  Writer writer(out, severity < Severity::kError ? back::kNoticeResponse : back::kErrorResponse);
  // Text after a NUL would be read as further fields.
  const auto field = [&writer](char type, std::string_view text) {
    writer.byte(type).string(text.substr(0, text.find('\0')));
  };
  field('S', name);
  field('V', name);
  field('C', error.code);
  field('M', error.message);
  if (!error.hint.empty()) field('H', error.hint);
  if (!error.routine.empty()) field('R', error.routine);
  writer.byte('\0');
}

void write_ready(Buffer& out, Status status) {
  const std::array<char, 6> bytes{back::kReadyForQuery, 0, 0, 0, 5, static_cast<char>(status)};
  out.append({bytes.data(), bytes.size()});
}

void write_command_complete(Buffer& out, std::string_view tag) {
  Writer(out, back::kCommandComplete).string(tag);
}

void write_parameter_status(Buffer& out, std::string_view name, std::string_view value) {
  Writer(out, back::kParameterStatus).string(name).string(value);
}

void write_empty(Buffer& out, char type) {
  const std::array<char, kHeaderSize> bytes{type, 0, 0, 0, 4};
  out.append({bytes.data(), bytes.size()});
}

void write_query(Buffer& out, std::string_view text) { Writer(out, front::kQuery).string(text); }

void write_parse(Buffer& out, std::string_view name, std::string_view text,
                 std::string_view types) {
  Writer(out, front::kParse).string(name).string(text).int16(types.size() / 4).bytes(types);
}

void write_bind(Buffer& out, std::string_view portal, std::string_view statement,
                std::span<const Value> parameters) {
  Writer writer(out, front::kBind);
  writer.string(portal).string(statement).int16(0).int16(parameters.size());
  for (const Value& parameter : parameters) writer.value(parameter);
  writer.int16(0);
}

void write_describe(Buffer& out, ObjectKind target, std::string_view name) {
  Writer(out, front::kDescribe).byte(static_cast<char>(target)).string(name);
}

void write_execute(Buffer& out, std::string_view portal) {
  Writer(out, front::kExecute).string(portal).int32(0);
}

void write_close(Buffer& out, ObjectKind target, std::string_view name) {
  Writer(out, front::kClose).byte(static_cast<char>(target)).string(name);
}

Error read_error(std::string_view body) {
  const auto field = [body](char type) { return std::string(error_field(body, type)); };
  return {field('C'), field('M'), field('H'), field('R')};
}

bool is_fatal(std::string_view body) {
  const auto severity = error_field(body, 'V');
  return severity == "FATAL" || severity == "PANIC";
}

std::optional<Row> read_data_row(std::string_view body) {
  Reader reader(body);
  Row row;
  for (int left = reader.uint16(); left > 0 && reader.ok(); --left) {
    row.emplace_back(reader.value());
  }
  if (!reader.finished()) return std::nullopt;
  return row;
}

}  // namespace pgbraid::wire
