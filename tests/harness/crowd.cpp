#include "harness/crowd.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <stdexcept>

namespace pgbraid::test {

Crowd::Crowd(int port, int size, Work work, const Login& login) : work_(std::move(work)) {
  for (int number = 0; number < size; ++number) {
    threads_.emplace_back([this, port, login, number] {
      try {
        Client client(port, login);
        for (int round = 0; !stopping_; ++round, ++rounds_) work_(client, number, round);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "client " << number << ": " << error.what();
        stopping_ = true;
      }
    });
  }
}

Crowd::~Crowd() {
  stopping_ = true;
  for (auto& thread : threads_) thread.join();
}

void Crowd::await_rounds(int more) const {
  const int goal = rounds_ + more;
  await("the crowd to get on", [&] { return stopping_ || rounds_ >= goal; });
}

void read_own_number(Client& client, int number, int round) {
  const auto own = std::to_string(round * 1000 + number);
  require_equal("read", client.sql("SELECT " + own), own);
}

void require_equal(std::string_view what, const std::string& actual, const std::string& wanted) {
  if (actual == wanted) return;
  throw std::runtime_error(fmt::format("{}:\n{}\nbut wanted:\n{}", what, actual, wanted));
}

}  // namespace pgbraid::test
