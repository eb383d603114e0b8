#include "pgbraid/login/pending_logins.h"

#include <algorithm>
#include <atomic>

#include "pgbraid/log/log.h"
#include "pgbraid/net/descriptors.h"

namespace pgbraid::login {
namespace {

// This many are never closed, so that the console can be reached when clients fill the limit.
constexpr std::size_t kLoginsAlwaysKept = 4;
// While descriptors are low but not critical, only logins of this age are closed.
constexpr auto kStalledLoginAge = std::chrono::seconds(5);
constexpr std::size_t kMostLoginsSearched = 256;
constexpr auto kDescriptorCheckPeriod = std::chrono::milliseconds(100);
constexpr auto kEvictionWarningGap = std::chrono::seconds(5);

// Descriptors belong to the process, so each worker compares its logins with those of all.
std::atomic<std::size_t> workers_in_process{0};
std::atomic<std::size_t> logins_in_process{0};

}  // namespace

PendingLogins::PendingLogins(net::Loop& loop)
    : loop_(loop), recheck_(loop, [this] { make_room(); }) {
  ++workers_in_process;
}

PendingLogins::~PendingLogins() {
  --workers_in_process;
  logins_in_process -= logins_.size();
}

void PendingLogins::erase(const ClientLogin& login) {
  logins_in_process -= logins_.erase(login.id());
}

void PendingLogins::add(std::unique_ptr<ClientLogin> login) {
  const std::uint64_t id = login->id();
  logins_.emplace(id, Entry{loop_.now(), std::move(login)});
  ++logins_in_process;
  make_room();
}

PendingLogins::Entries::const_iterator PendingLogins::next_to_close() const {
  if (logins_.size() <= kLoginsAlwaysKept) return logins_.end();
  const net::DescriptorSupply supply = net::descriptor_supply();
  if (supply == net::DescriptorSupply::kAmple) return logins_.end();
  const auto oldest = logins_.begin();
  if (loop_.now() - oldest->second.accepted >= kStalledLoginAge) return oldest;
  if (supply == net::DescriptorSupply::kLow) return logins_.end();
  // A worker with fewer than its share has younger ones, and leaves the closing to the others.
  if (logins_.size() < logins_in_process / workers_in_process) return logins_.end();

  // One that has not even named its user goes first, if it is among the older half.
  auto candidate = oldest;
  for (std::size_t left = std::min(logins_.size() / 2, kMostLoginsSearched); left > 0; --left) {
    if (candidate->second.login->user().empty()) return candidate;
    ++candidate;
  }
  return oldest;
}

void PendingLogins::make_room() {
  for (auto doomed = next_to_close(); doomed != logins_.end(); doomed = next_to_close()) {
    erase(*doomed->second.login);
    if (loop_.now() < next_warning_) continue;
    next_warning_ = loop_.now() + kEvictionWarningGap;
    log::warning(
        "closing the oldest connections that have not logged in, as few of the {} file "
        "descriptors are left",
        net::descriptor_limit());
  }
  if (logins_.size() > kLoginsAlwaysKept) recheck_.start(kDescriptorCheckPeriod);
}

}  // namespace pgbraid::login
