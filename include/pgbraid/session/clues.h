#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pgbraid/session/context.h"
#include "pgbraid/session/defaults.h"
#include "pgbraid/session/messages.h"

namespace pgbraid::session {

// What the strings and bound values of a visit's doubtful statements suggest. Dynamic SQL is mostly
// made of them, so they tell the probe what is worth a question.
struct Clues {
  std::vector<std::string> names;  // Of settings, in lower case.
  std::vector<std::string> words;  // Each may be the end of a name that code computes.
  bool mentions_locks = false;
  // The shapes of the statements that are seen to assign, for the session, a name that they
  // compute.
  std::optional<Digest> computes_names;
  // If the code is to be surveyed: the names in the texts, with blanks between them.
  std::optional<std::string> survey;

  // Adds a text that may run unknown code, or hand its values to such code.
  void note(const catalog::Verdict& verdict, std::string_view text, const Arguments& arguments,
            sql::Dialect dialect, const Defaults& defaults, Context& context);
  // The settings that the statements may have named: `names`, and each word behind each prefix.
  [[nodiscard]] std::vector<std::string> guesses(const CodeSurvey& known) const;

 private:
  void read_string(std::string_view string, bool every_word, const Defaults& defaults);
};

}  // namespace pgbraid::session
