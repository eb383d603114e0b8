#pragma once

#include <cstdint>

namespace pgbraid::net {

// The most file descriptors that this process may have open at present.
[[nodiscard]] std::uint64_t descriptor_limit();

// How many descriptors are left, as a share of the limit.
enum class DescriptorSupply : std::uint8_t {
  kAmple,
  kLow,         // Less than a quarter.
  kCritical,    // Less than a sixteenth.
  kNearlyGone,  // Less than half of that.
};

// An estimate from the number of open sockets. It costs one system call, on any thread.
[[nodiscard]] DescriptorSupply descriptor_supply();

}  // namespace pgbraid::net
