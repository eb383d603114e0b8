#include "pgbraid/log/log.h"

#include <fcntl.h>
#include <spdlog/async_logger.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/sink.h>
#include <syslog.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <system_error>
#include <thread>

#include "log_line.h"

namespace pgbraid::log {
namespace {

constexpr std::size_t kQueuedLines = 4096;
constexpr std::size_t kLongestText = 8192;
constexpr std::uint64_t kLinesInAStream = 100;  // In a second.
constexpr auto kGatheringTime = std::chrono::milliseconds(40);

Result<int> facility_named(std::string_view name) {
  constexpr std::pair<std::string_view, int> kFacilities[] = {
      {"auth", LOG_AUTH},     {"authpriv", LOG_AUTHPRIV}, {"daemon", LOG_DAEMON},
      {"user", LOG_USER},     {"local0", LOG_LOCAL0},     {"local1", LOG_LOCAL1},
      {"local2", LOG_LOCAL2}, {"local3", LOG_LOCAL3},     {"local4", LOG_LOCAL4},
      {"local5", LOG_LOCAL5}, {"local6", LOG_LOCAL6},     {"local7", LOG_LOCAL7}};
  for (const auto& [known, facility] : kFacilities) {
    if (name == known) return facility;
  }
  return fail(
      fmt::format("syslog facility \"{}\" is not one of auth, authpriv, daemon, user and "
                  "local0 to local7",
                  name));
}

bool write_whole(int fd, std::string_view line) {
  while (!line.empty()) {
    const ssize_t written = ::write(fd, line.data(), line.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    line.remove_prefix(written);
  }
  return true;
}

struct Destinations {
  explicit Destinations(Options given) : options(std::move(given)) {}
  Destinations(const Destinations&) = delete;
  Destinations& operator=(const Destinations&) = delete;
  ~Destinations() {
    if (file >= 0) close(file);
  }

  Options options;
  int facility = 0;
  int file = -1;
};

Result<std::shared_ptr<Destinations>> open_destinations(const Options& options) {
  auto opened = std::make_shared<Destinations>(options);
  if (options.syslog) {
    const auto facility = facility_named(options.syslog_facility);
    if (!facility) return fail(facility.error());
    opened->facility = *facility;
  }
  if (!options.file.empty()) {
    const int fd = open(options.file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (fd < 0) {
      const std::string why = std::generic_category().message(errno);
      return fail(fmt::format("cannot open log file \"{}\": {}", options.file, why));
    }
    opened->file = fd;
  }
  return opened;
}

// spdlog's own sinks hold a lock while they write and throw when the disk is full. This one can
// be redirected while it is stuck, and counts what it loses.
class LogSink final : public spdlog::sinks::sink {
 public:
  void redirect(std::shared_ptr<Destinations> to) {
    const std::lock_guard lock(mutex_);
    to_.swap(to);
  }

  void log(const spdlog::details::log_msg& message) override {
    const auto to = destinations();
    const auto level = static_cast<Level>(message.level);
    const std::string_view text(message.payload.data(), message.payload.size());
    const std::string line = format_line(message.time, level, text, to->options.json);
    bool kept = to->file < 0 || write_whole(to->file, line);
    if (to->options.to_stderr) kept &= write_whole(STDERR_FILENO, line);
    if (to->options.syslog) send_to_syslog(*to, level, text);
    if (!kept) ++failed;
    if (++handled == submitted) let_lines_accumulate(message.time);
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

  std::atomic<std::uint64_t> submitted{0};
  std::atomic<std::uint64_t> handled{0};
  std::atomic<std::uint64_t> failed{0};

 private:
  // Waking this thread costs more than writing a line, so it sleeps while lines come steadily.
  void let_lines_accumulate(std::chrono::system_clock::time_point now) {
    if (now - counted_since_ >= std::chrono::seconds(1)) {
      streaming_ = handled - counted_from_ > kLinesInAStream &&
                   now - counted_since_ < std::chrono::seconds(2);
      counted_since_ = now;
      counted_from_ = handled;
    }
    if (streaming_) std::this_thread::sleep_for(kGatheringTime);
  }

  std::shared_ptr<Destinations> destinations() {
    const std::lock_guard lock(mutex_);
    return to_;
  }

  void send_to_syslog(const Destinations& to, Level level, std::string_view text) {
    constexpr int kPriorities[] = {LOG_DEBUG, LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERR, LOG_CRIT};
    if (ident_ != to.options.syslog_ident) {
      closelog();
      ident_ = to.options.syslog_ident;
      openlog(ident_.c_str(), LOG_PID, to.facility);
    }
    syslog(to.facility | kPriorities[static_cast<int>(level)], "%s", escaped(text).c_str());
  }

  std::mutex mutex_;
  std::shared_ptr<Destinations> to_;  // Guarded by mutex_.
  std::string ident_;                 // openlog() keeps a pointer into it.
  std::chrono::system_clock::time_point counted_since_;
  std::uint64_t counted_from_ = 0;
  bool streaming_ = false;
};

// The logger, its queue and its thread. It is never destroyed, because joining a thread that is
// stuck on a full pipe would hang the exit.
struct AsyncLog {
  std::shared_ptr<LogSink> sink = std::make_shared<LogSink>();
  std::shared_ptr<spdlog::details::thread_pool> queue =
      std::make_shared<spdlog::details::thread_pool>(kQueuedLines, 1);
  std::shared_ptr<spdlog::async_logger> logger = std::make_shared<spdlog::async_logger>(
      "", sink, queue, spdlog::async_overflow_policy::overrun_oldest);
};

std::atomic<AsyncLog*> running_log{nullptr};
std::atomic<Level> lowest_level{Level::kInfo};

}  // namespace

Result<> validate(const Options& options) {
  return open_destinations(options).map([](const auto&) {});
}

Result<> configure(const Options& options) {
  auto opened = open_destinations(options);
  if (!opened) return fail(opened.error());
  static auto* const async_log = new AsyncLog;
  async_log->logger->set_level(spdlog::level::trace);
  async_log->sink->redirect(std::move(*opened));
  lowest_level = options.level;
  running_log = async_log;
  return {};
}

bool enabled(Level level) { return level >= lowest_level.load(std::memory_order_relaxed); }

void write(Level level, std::string_view text) {
  if (!enabled(level)) return;
  text = text.substr(0, kLongestText);
  AsyncLog* async_log = running_log;
  if (async_log == nullptr) {
    write_whole(STDERR_FILENO, format_line(std::chrono::system_clock::now(), level, text, false));
    return;
  }
  ++async_log->sink->submitted;
  async_log->logger->log(static_cast<spdlog::level::level_enum>(level),
                         spdlog::string_view_t(text.data(), text.size()));
}

void flush() {
  AsyncLog* async_log = running_log;
  if (async_log == nullptr) return;
  const std::uint64_t goal = async_log->sink->submitted;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (async_log->sink->handled + async_log->queue->overrun_counter() < goal &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::uint64_t dropped_lines() {
  AsyncLog* async_log = running_log;
  return async_log == nullptr ? 0 : async_log->sink->failed + async_log->queue->overrun_counter();
}

}  // namespace pgbraid::log
