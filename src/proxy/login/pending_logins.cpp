#include "pgbraid/proxy/login/pending_logins.h"

#include "pgbraid/net/descriptors.h"
#include "pgbraid/net/log.h"

namespace pgbraid::proxy {
namespace {

// This many are never closed, so that the console can be reached when clients fill the limit.
constexpr std::size_t kLoginsAlwaysKept = 4;
// While descriptors are low but not critical, only logins of this age are closed.
constexpr auto kStalledLoginAge = std::chrono::seconds(5);
constexpr auto kDescriptorCheckPeriod = std::chrono::milliseconds(100);
constexpr auto kEvictionWarningGap = std::chrono::seconds(5);

}  // namespace

PendingLogins::PendingLogins(net::Loop& loop)
    : loop_(loop), recheck_(loop, [this] { make_room(); }) {}

void PendingLogins::add(std::unique_ptr<ClientLogin> login) {
  const std::uint64_t id = login->id();
  logins_.emplace(id, Entry{loop_.now(), std::move(login)});
  make_room();
}

bool PendingLogins::oldest_must_go() const {
  if (logins_.size() <= kLoginsAlwaysKept) return false;
  const net::DescriptorSupply supply = net::descriptor_supply();
  const bool stalled = loop_.now() - logins_.begin()->second.accepted >= kStalledLoginAge;
  return supply == net::DescriptorSupply::kCritical ||
         (supply == net::DescriptorSupply::kLow && stalled);
}

void PendingLogins::make_room() {
  while (oldest_must_go()) {
    logins_.erase(logins_.begin());
    if (loop_.now() < next_warning_) continue;
    next_warning_ = loop_.now() + kEvictionWarningGap;
    net::log::warning(
        "closing the oldest connections that have not logged in, as few of the {} file "
        "descriptors are left",
        net::descriptor_limit());
  }
  if (logins_.size() > kLoginsAlwaysKept) recheck_.start(kDescriptorCheckPeriod);
}

}  // namespace pgbraid::proxy
