#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/wire/protocol.h"

namespace pgbraid::test {

using Parameters = std::map<std::string, std::string>;

// A client's messages as bytes; join them with +.
namespace msg {

using Values = std::vector<std::optional<std::string>>;

std::string int16(int value);
std::string int32(std::int32_t value);
std::string frame(char type, std::string_view body = {});
std::string startup(const Parameters& parameters, std::int32_t protocol = wire::kProtocol30);

std::string query(std::string_view sql);
std::string parse(std::string_view name, std::string_view sql, const std::vector<int>& types = {});
// `format` (0 for text, 1 for binary) is that of the values and of the results.
std::string bind(std::string_view statement, const Values& values = {},
                 std::string_view portal = {}, int format = 0);
std::string describe(std::string_view statement);
std::string describe_portal(std::string_view portal = {});
std::string execute(std::string_view portal = {}, int max_rows = 0);
std::string close(std::string_view statement);
std::string close_portal(std::string_view portal);
std::string sync();
std::string flush();
std::string copy_data(std::string_view data);
std::string copy_done();
std::string copy_fail(std::string_view reason);
std::string function_call(int oid, const Values& text_arguments);

// Bind, Describe portal and Execute, with no Sync.
std::string run(std::string_view statement, const Values& values = {});
// An unnamed Parse and then run(), with no Sync.
std::string extended(std::string_view sql, const Values& values = {});

// How many ReadyForQuery messages `bytes` asks for, COPY and errors aside.
int readies(std::string_view bytes);

}  // namespace msg

// A message from a server.
struct Message {
  static constexpr char kEnd = '$';  // Stands for the end of the stream.

  char type = kEnd;
  std::string body;

  // One line, equal for two messages exactly when they are the same byte for byte, except that
  // errors and notices keep only severity, SQLSTATE and message, and that process ids, cancel keys
  // and the OIDs of users' objects are left out.
  [[nodiscard]] std::string text() const;
};

// A run of messages.
struct Reply {
  std::vector<Message> messages;

  [[nodiscard]] std::string types() const;  // Such as "12TDCZ".
  [[nodiscard]] std::string text() const;   // One line a message.
  // Columns joined by '|' and rows by ','; a null is NULL. Throws if the reply holds an error.
  [[nodiscard]] std::string rows() const;
  [[nodiscard]] std::string code() const;   // The first error's SQLSTATE, or empty.
  [[nodiscard]] std::string error() const;  // The first error's text(), or empty.
  [[nodiscard]] char status() const;        // Of the last ReadyForQuery, or 0.
  [[nodiscard]] bool closed() const;        // Whether the stream ended.
};

}  // namespace pgbraid::test
