#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/buffer.h"
#include "pgbraid/wire/protocol.h"

// Whole messages that more than one module writes or reads.
namespace pgbraid::wire {

using Value = std::optional<std::string_view>;
using Row = std::vector<std::optional<std::string>>;

// The parts of an ErrorResponse or NoticeResponse that the pooler writes or acts on.
struct Error {
  std::string code;  // SQLSTATE.
  std::string message;
  std::string hint = {};
  std::string routine = {};
};

enum class Severity : std::uint8_t { kNotice, kWarning, kError, kFatal };

void write_error(Buffer& out, Severity severity, const Error& error);
void write_ready(Buffer& out, Status status);
void write_command_complete(Buffer& out, std::string_view tag);
void write_parameter_status(Buffer& out, std::string_view name, std::string_view value);
// A message that has no body, such as Sync or ParseComplete.
void write_empty(Buffer& out, char type);

void write_query(Buffer& out, std::string_view text);
// `types` is the list of parameter type OIDs as it stands on the wire, without its count.
void write_parse(Buffer& out, std::string_view name, std::string_view text,
                 std::string_view types = {});
// Parameters and results are in text format.
void write_bind(Buffer& out, std::string_view portal, std::string_view statement,
                std::span<const Value> parameters = {});
void write_describe(Buffer& out, ObjectKind target, std::string_view name);
void write_execute(Buffer& out, std::string_view portal);
void write_close(Buffer& out, ObjectKind target, std::string_view name);

[[nodiscard]] Error read_error(std::string_view body);
// Whether an ErrorResponse says that the server is closing the connection.
[[nodiscard]] bool is_fatal(std::string_view body);
[[nodiscard]] std::optional<Row> read_data_row(std::string_view body);

}  // namespace pgbraid::wire
