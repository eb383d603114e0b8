#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "harness/client.h"

namespace pgbraid::test {

// Clients on threads of their own that repeat some work until destroyed. If the work throws, the
// test fails and that client stops.
class Crowd {
 public:
  // Is given the client's number and how many rounds it has done.
  using Work = std::function<void(Client& client, int number, int round)>;

  Crowd(int port, int size, Work work, const Login& login = {});
  Crowd(const Crowd&) = delete;
  Crowd& operator=(const Crowd&) = delete;
  ~Crowd();

  // Done so far, by all together.
  [[nodiscard]] int rounds() const { return rounds_; }
  // Waits until they have done this many more.
  void await_rounds(int more) const;

 private:
  Work work_;
  std::atomic<int> rounds_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> threads_;
};

// Work that reads a number nobody else asks for, and throws if it gets anything else.
void read_own_number(Client& client, int number, int round);

// Throws unless the two are equal: an assertion that also ends a Crowd's work.
void require_equal(std::string_view what, const std::string& actual, const std::string& wanted);

}  // namespace pgbraid::test
