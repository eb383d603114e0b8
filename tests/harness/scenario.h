#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>

#include "harness/client.h"

// Differential tests: a script for several clients is played on direct connections and then through
// the pooler, and every reply must be the same.
//
//   SCENARIO(Settings, StayWithTheirClient) {
//     a.sql("SET work_mem = '77MB'");
//     b.sql("SHOW work_mem").gives("4MB");
//   }
namespace pgbraid::test {

using Here = std::source_location;

// One thing that one client does. Its reply must hold no error unless the script says otherwise.
struct Step {
  enum class Kind : std::uint8_t { kLogin, kExchange, kRepeat, kHear, kLeave, kOutside };
  enum class Likeness : std::uint8_t { kExact, kButForWording, kNone };

  // What the reply must be, on every connection. These keep a scenario from passing by accident.
  Step& gives(std::string_view expected_rows);  // As Reply::rows.
  Step& fails(std::string_view sqlstate);
  Step& may_fail();
  Step& answers(std::string_view message_types);
  Step& shows(std::string_view part_of_text);

  // Read through the `count`th message of a type, rather than one ReadyForQuery for each request.
  Step& until(char type, int count = 1);
  // From this step until one marked unpins(), the client may keep a backend while idle.
  Step& pins();
  Step& unpins();
  // An error's text may differ, as it quotes the backend's name for a statement.
  Step& in_other_words();
  // An accepted difference: the reply is checked but not compared.
  Step& uncompared();

  Kind kind = Kind::kExchange;
  std::size_t client = 0;
  Here origin;
  std::string text;  // Messages; SQL for kOutside; channel=payload for kHear.
  Login login;
  char last_type = wire::back::kReadyForQuery;
  int last_count = 0;
  std::optional<std::string> rows, types;
  std::optional<std::string> code = "";  // Nothing: any outcome will do.
  std::string part;
  std::optional<bool> pinned;
  Likeness likeness = Likeness::kExact;
};

// Adds one client's steps to a script. The client logs in as `app` at its first step by default.
class Actor {
 public:
  Actor(std::deque<Step>& steps, std::size_t index) : steps_(steps), index_(index) {}

  Step& login(Login login, Here here = Here::current());
  Step& sql(std::string_view sql, Here here = Here::current());
  // An unnamed Parse, Bind, Describe, Execute and Sync.
  Step& extended(std::string_view sql, const msg::Values& values = {}, Here here = Here::current());
  // Parse and Sync.
  Step& prepare(std::string_view name, std::string_view sql, Here here = Here::current());
  // Bind, Describe, Execute and Sync.
  Step& run(std::string_view name, const msg::Values& values = {}, Here here = Here::current());
  Step& send(std::string_view messages, Here here = Here::current());
  // Repeats a query until it gives these rows.
  Step& eventually(std::string_view sql, std::string_view rows, Here here = Here::current());
  // Takes the next notification from another client, as "channel=payload"; given "", checks that
  // none has arrived. A script must take them all. A client's own are part of its replies.
  Step& hears(std::string_view notification, Here here = Here::current());
  // Disconnects; a further step logs in anew.
  Step& leave(Here here = Here::current());

 private:
  Step& add(Step::Kind kind, std::string_view text, Here here);

  std::deque<Step>& steps_;
  std::size_t index_;
};

class Scenario {
 public:
  static constexpr std::size_t kClients = 4;

  // Plays the script directly, then through the pooler twice. First the backend that a step has
  // used is taken away before the next. Then the pool is as small as the script allows, most often
  // one, and a noisy client uses it between any two steps and checks that it inherits nothing.
  void compare() const;

  // SQL that is run first, as `app`, or as the superuser after RESET ROLE.
  void given(std::string_view sql) { setup.append(sql).append(";\n"); }
  // SQL that the superuser runs on a direct connection at this point.
  void outside(std::string_view sql, Here here = Here::current());

  std::string setup;
  Parameters settings;   // For the pooler.
  std::string database;  // More for its database line.
  std::deque<Step> steps;
  Actor a{steps, 0}, b{steps, 1}, c{steps, 2}, d{steps, 3};
};

}  // namespace pgbraid::test

#define SCENARIO(suite, name)                                \
  struct suite##name##Scenario : ::pgbraid::test::Scenario { \
    void write();                                            \
  };                                                         \
  TEST(suite, name) {                                        \
    suite##name##Scenario scenario;                          \
    scenario.write();                                        \
    scenario.compare();                                      \
  }                                                          \
  void suite##name##Scenario::write()
