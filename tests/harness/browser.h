#pragma once

#include <memory>
#include <string>

#include "harness/system.h"

namespace pgbraid::test {

// One tab of a headless Chromium, driven over its DevTools pipe. Only loopback can be reached.
class Browser {
 public:
  explicit Browser(const std::string& url);
  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;
  ~Browser();

  // The value of a JavaScript expression in the page, as a string. An exception gives its text.
  std::string evaluate(const std::string& expression);
  // Waits until the expression's value contains `part`, and gives that value.
  std::string await_value(const std::string& expression, const std::string& part);
  // Lays the page out as on a phone of that many pixels across.
  void narrow(int width);

 private:
  struct Pipe;

  TempDir profile_;
  std::unique_ptr<Pipe> pipe_;
  std::unique_ptr<Process> process_;
};

}  // namespace pgbraid::test
