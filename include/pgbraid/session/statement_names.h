#pragma once

#include <string>

#include "pgbraid/session/visit.h"

// Putting a client's prepared statements on the backend that serves it, just before they are used.
// Protocol messages use shared copies. SQL's PREPARE, EXECUTE and DEALLOCATE name a statement in
// their text, so for them it is put there under its own name, and the server gives every error.
namespace pgbraid::session {

struct Placed {
  std::string name;  // On the backend.
  // It has just been parsed again, and the server has yet to confirm the columns its client knows.
  bool unverified = false;
};

// A statement for a Bind or Describe.
[[nodiscard]] Placed place_statement(const Visit& visit, const StatementRef& statement,
                                     Digest environment);
// Makes the backend have a statement called `name` exactly if the client has one.
void mirror_existence(const Visit& visit, std::string_view name);
// The statements that the text executes. Returns whether any is unverified.
[[nodiscard]] bool place_executed(const Visit& visit, const catalog::Verdict& verdict);
// Puts another text under the name of a statement that has been placed, for its next use alone.
void substitute_text(const Visit& visit, const Statement& statement, std::string_view text);
// Whether placing those statements would change settings for a moment, by messages of its own.
[[nodiscard]] bool executes_under_other_settings(const Visit& visit,
                                                 const catalog::Verdict& verdict);

// The statements that follow the word EXECUTE anywhere in the text, as code may run its strings.
void place_mentioned(const Visit& visit, std::string_view text);
// The names that the text prepares or deallocates.
void mirror_named(const Visit& visit, const catalog::Verdict& verdict);

// The server's error, with the client's name for a statement in place of the copy's.
[[nodiscard]] std::string with_client_name(std::string_view error_body, std::string_view name);

}  // namespace pgbraid::session
