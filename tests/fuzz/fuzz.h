#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

namespace pgbraid::fuzz {

inline void check(bool holds, const char* invariant) {
  if (holds) return;
  (void)std::fprintf(stderr, "broken invariant: %s\n", invariant);
  std::abort();
}

// Takes a byte that chooses between variants of a target.
inline unsigned take_choice(std::string_view& input) {
  if (input.empty()) return 0;
  const auto choice = static_cast<unsigned char>(input.front());
  input.remove_prefix(1);
  return choice;
}

// Takes what comes before the next `separator`.
inline std::string take_field(std::string_view& input, char separator) {
  std::string field(input.substr(0, input.find(separator)));
  input.remove_prefix(field.size() < input.size() ? field.size() + 1 : field.size());
  return field;
}

// Takes one message, whose length mutation could seldom get right: a type and a body, up to a
// "|". In the body, "^" stands for a zero byte. With no type, the rest of the input goes as it is.
inline std::string take_message(std::string_view& input) {
  std::string message = take_field(input, '|');
  if (message.empty()) return std::string(std::exchange(input, {}));
  for (char& byte : message) byte = byte == '^' ? '\0' : byte;
  const std::size_t size = message.size() + 3;
  return message.insert(1, {0, 0, static_cast<char>(size >> 8), static_cast<char>(size)});
}

void startup(std::string_view input);
void proxy_header(std::string_view input);
void token_or_keys(std::string_view input);
void scram_server(std::string_view input);
void scram_client(std::string_view input);
void client_messages(std::string_view input);
void server_messages(std::string_view input);
void sql_text(std::string_view input);
void console(std::string_view input);
void ini(std::string_view input);
void userlist(std::string_view input);
void pgoutput(std::string_view input);
void plan(std::string_view input);
void hba(std::string_view input);

}  // namespace pgbraid::fuzz
