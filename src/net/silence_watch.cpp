#include "silence_watch.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <utility>

namespace pgbraid::net {

void SilenceWatch::start(Loop& loop) {
  constexpr int kChecksWithinLimit = 10;
  since_ = Clock::now();
  attempts_ = 0;
  timer_.emplace(loop, [this] { check(); });
  timer_->repeat(limit_ / kChecksWithinLimit);
}

void SilenceWatch::stop() {
  since_.reset();
  timer_.reset();
}

void SilenceWatch::check() {
  int unacknowledged_bytes = 0;
  tcp_info info{};
  socklen_t size = sizeof info;
  if (!since_ || ioctl(fd_, SIOCOUTQ, &unacknowledged_bytes) != 0 || unacknowledged_bytes == 0 ||
      getsockopt(fd_, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) {
    return stop();
  }
  // The kernel zeroes these counts when data is acknowledged, or a probe of a closed window is
  // answered. A single attempt proves nothing, as its answer may be on the way.
  const int attempts = std::max(info.tcpi_retransmits, info.tcpi_probes);
  if (attempts < std::exchange(attempts_, attempts) || attempts == 0) since_ = Clock::now();
  if (attempts < 2 || Clock::now() - *since_ < limit_) return;
  stop();
  silent_();
}

}  // namespace pgbraid::net
