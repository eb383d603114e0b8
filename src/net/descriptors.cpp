#include "pgbraid/net/descriptors.h"

#include <sys/resource.h>

#include "pgbraid/net/socket.h"

namespace pgbraid::net {

std::uint64_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

DescriptorSupply descriptor_supply() {
  // An allowance for what is no Socket: event loops, files, name lookups and HTTP.
  constexpr std::uint64_t kOtherDescriptors = 48;
  const std::uint64_t limit = descriptor_limit();
  const std::uint64_t used = Socket::open_count() + kOtherDescriptors;
  if (used > limit - limit / 32) return DescriptorSupply::kNearlyGone;
  if (used > limit - limit / 16) return DescriptorSupply::kCritical;
  return used > limit - limit / 4 ? DescriptorSupply::kLow : DescriptorSupply::kAmple;
}

}  // namespace pgbraid::net
