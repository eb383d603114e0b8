#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/hash.h"

namespace pgbraid::session {

// A query for what some of the database's code mentions: rows of a CodeSurvey::Finding and a name.
// It reads the event triggers' functions, those whose names the SQL expression `names` lists with
// blanks between them, and the `newest` objects of each kind. So its cost does not grow with the
// catalog.
[[nodiscard]] std::string survey_query(std::string_view names, int newest);

// What one worker has learnt of the state that code which cannot be seen through leaves in a pool's
// sessions, and how often it may pay to learn more.
//
// The server lists no custom setting, so each can be read back only by name. Reading pg_settings,
// and pg_locks on a server with many connections, costs more than most statements. So those are
// read after every doubtful statement up to a fixed rate, and beyond it only for a reason.
class CodeSurvey {
 public:
  enum class Finding : char {
    kAssigned = 'a',  // A setting that code assigns.
    kRead = 'r',      // A custom setting that code reads.
    kPrefix = 'p',    // The start of a name that code computes, such as "app.".
    kLocks = 'l',     // Code takes session advisory locks. It has no name.
  };

  // Whether the code is to be surveyed after a statement of this shape. That is done once for each
  // `state` of the catalog, as far as the rate allows.
  [[nodiscard]] bool claim_survey(Digest shape, Digest state, Time now);
  [[nodiscard]] bool claim_thorough_probe(Time now) { return thorough_probes_.take(now); }

  // Returns whether it is news.
  bool learn(Finding finding, std::string_view name = {});
  [[nodiscard]] const std::vector<std::string>& assigned() const { return assigned_; }
  [[nodiscard]] const std::vector<std::string>& read() const { return read_; }
  [[nodiscard]] const std::vector<std::string>& prefixes() const { return prefixes_; }
  [[nodiscard]] bool suspects_locks() const { return suspects_locks_; }

  // Whether the names that statements of this shape compute have ever been found.
  [[nodiscard]] bool finds_names_of(Digest shape) const { return names_found_.contains(shape); }
  void note_names_found(Digest shape);

 private:
  // Allows one use per `interval`, and `burst` of them at once.
  struct Rate {
    Duration interval;
    int burst;
    Time paid_until = {};

    [[nodiscard]] bool take(Time now);
  };

  Rate surveys_{std::chrono::milliseconds(250), 64};
  Rate thorough_probes_{std::chrono::milliseconds(20), 128};
  absl::flat_hash_map<Digest, Digest> surveyed_;  // By shape, the state of the catalog.
  absl::flat_hash_set<Digest> names_found_;
  std::vector<std::string> assigned_;
  std::vector<std::string> read_;
  std::vector<std::string> prefixes_;
  bool suspects_locks_ = false;
};

}  // namespace pgbraid::session
