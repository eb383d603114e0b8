#include "silence_watch.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

namespace pgbraid::net {

void SilenceWatch::start(Loop& loop) {
  constexpr int kChecksWithinLimit = 10;
  since_ = Clock::now();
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
  // Probes of a closed window can be minutes apart, so the time since the last answer proves
  // nothing alone. A single attempt may still be on its way.
  const bool unanswered = std::max(info.tcpi_retransmits, info.tcpi_probes) > 1;
  const Duration silence = std::min<Duration>(std::chrono::milliseconds(info.tcpi_last_ack_recv),
                                              Clock::now() - *since_);
  if (!unanswered || silence < limit_) return;
  stop();
  silent_();
}

}  // namespace pgbraid::net
