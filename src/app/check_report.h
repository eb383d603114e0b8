#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

namespace pgbraid::app {

// The output of `pgbraid check`: a verdict on each line, and a fix under each problem.
class CheckReport {
 public:
  // The fixes differ with where the configuration came from.
  CheckReport(std::ostream& out, bool from_url) : out_(out), from_url_(from_url) {}

  // What the following lines are about.
  void set_subject(std::string subject) { subject_ = std::move(subject); }

  void ok(std::string_view text) { say("ok", text); }
  void warning(std::string_view text) { say("warning", text); }
  // Without a remedy, one is chosen by the words of the error.
  void problem(std::string_view error, std::string_view remedy = {});
  [[nodiscard]] int problems() const { return problems_; }

 private:
  void say(std::string_view verdict, std::string_view text);

  std::ostream& out_;
  bool from_url_;
  std::string subject_;
  int problems_ = 0;
};

}  // namespace pgbraid::app
