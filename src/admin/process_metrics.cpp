#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <optional>

#include "pgbraid/admin/metrics.h"

namespace pgbraid::admin {
namespace {

const std::chrono::system_clock::time_point kProcessStart = std::chrono::system_clock::now();

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

// Linux 6.2 and later give the count as the directory's size. Listing it is slow with many clients.
std::optional<std::int64_t> open_descriptors() {
  constexpr const char* kDirectory = "/proc/self/fd";
  if (struct stat status = {}; stat(kDirectory, &status) == 0 && status.st_size > 0)
    return status.st_size;
  std::error_code error;
  const std::filesystem::directory_iterator fds(kDirectory, error);
  if (error) return std::nullopt;
  return std::distance(fds, {}) - 1;  // One is the iterator's.
}

}  // namespace

// What cannot be read, as when we are out of descriptors, is left out.
void add_process_metrics(Exposition& out) {
  constexpr MetricKind kGauge = MetricKind::kGauge;
  // pgbouncer_exporter reports on PgBouncer's process under a prefix.
  const auto add = [&](const std::string& name, const char* help, MetricKind kind, double value) {
    for (const char* prefix : {"", "pgbouncer_"}) out.add(prefix + name, help, kind, value);
  };
  add("process_start_time_seconds", "When the process started, since the Unix epoch.", kGauge,
      std::chrono::duration<double>(kProcessStart.time_since_epoch()).count());

  if (rusage usage = {}; getrusage(RUSAGE_SELF, &usage) == 0) {
    add("process_cpu_seconds_total", "User and system CPU time.", MetricKind::kCounter,
        seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
  }
  if (rlimit limit = {}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    add("process_max_fds", "Limit on open file descriptors.", kGauge,
        static_cast<double>(limit.rlim_cur));
  }
  if (const auto fds = open_descriptors())
    add("process_open_fds", "Open file descriptors.", kGauge, static_cast<double>(*fds));
  double virtual_pages = 0;
  double resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> virtual_pages >> resident_pages) {
    const auto page = static_cast<double>(sysconf(_SC_PAGESIZE));
    add("process_virtual_memory_bytes", "Virtual memory.", kGauge, virtual_pages * page);
    add("process_resident_memory_bytes", "Connection memory.", kGauge, resident_pages * page);
  }
}

}  // namespace pgbraid::admin
