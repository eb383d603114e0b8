#pragma once

#include <cstdint>
#include <memory>

namespace pgbraid::pool {

class Pool;

// The right to one server connection under a pool's size and all its caps. Keep it from the
// start of the connect until the socket is closed. It may be destroyed on any thread.
class Slot {
 public:
  Slot() = default;
  Slot(Slot&&) noexcept = default;
  Slot& operator=(Slot&& other) noexcept;
  ~Slot() { reset(); }

  explicit operator bool() const { return pool_ != nullptr; }
  void reset();

 private:
  friend class Budget;
  std::shared_ptr<Pool> pool_;
  bool dedicated_ = false;  // It counts under the caps, and not toward the pool's size.
  bool closing_ = false;
};

}  // namespace pgbraid::pool
