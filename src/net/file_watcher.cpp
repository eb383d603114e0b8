#include "pgbraid/net/file_watcher.h"

#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

namespace pgbraid::net {
namespace {

constexpr Duration kFilePollPeriod = std::chrono::milliseconds(200);
constexpr Duration kFileSettleTime = std::chrono::seconds(1);
constexpr Duration kWriterPatience = std::chrono::seconds(30);
constexpr std::size_t kChangeTime = 3;  // Its index in a Version.

FileWatcher::Version version_of(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return {};
  return {static_cast<std::int64_t>(file.st_dev), static_cast<std::int64_t>(file.st_ino),
          file.st_size, file.st_ctim.tv_sec * 1'000'000'000 + file.st_ctim.tv_nsec};
}

}  // namespace

FileWatcher::FileWatcher(io::Loop& loop, io::Callback<Result<>> changed)
    : loop_(loop), changed_(std::move(changed)), next_poll_(loop, [this] { poll(); }) {}

void FileWatcher::watch(const std::set<std::string>& paths,
                        std::chrono::system_clock::time_point since) {
  const auto is_dropped = [&paths](const std::string& path) { return !paths.contains(path); };
  std::erase_if(accepted_, [&](const auto& file) { return is_dropped(file.first); });
  std::erase_if(being_written_, is_dropped);
  for (const std::string& path : paths) {
    const Version version = version_of(path);
    const bool is_late = std::chrono::nanoseconds(version[kChangeTime]) > since.time_since_epoch();
    accepted_.try_emplace(path, is_late ? Version{} : version);
  }
  if (paths.empty()) return next_poll_.stop();
  if (inotify_.fd() < 0) inotify_ = Socket(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  watch_directories();
  if (!next_poll_.active()) next_poll_.repeat(kFilePollPeriod);
}

FileWatcher::Versions FileWatcher::versions() const {
  Versions found;
  for (const auto& [path, accepted] : accepted_) found[path] = version_of(path);
  return found;
}

void FileWatcher::accept(const Versions& read) {
  read_events();
  for (const auto& [path, version] : read) {
    if (!accepted_.contains(path)) continue;
    accepted_[path] = version;
    if (version == version_of(path)) being_written_.erase(path);
  }
}

// A directory is watched, and not the file, to see the writer of a file that is made anew.
void FileWatcher::watch_directories() {
  constexpr std::uint32_t kEvents = IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_TO | IN_DELETE;
  paths_.clear();
  for (const auto& [path, accepted] : accepted_) {
    std::error_code ignored;
    const auto real =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
    const int directory = inotify_add_watch(inotify_.fd(), real.parent_path().c_str(), kEvents);
    paths_[{directory, real.filename()}] = path;
  }
}

void FileWatcher::read_events() {
  std::array<char, 16384> events{};
  ssize_t size = 0;
  while ((size = read(inotify_.fd(), events.data(), events.size())) > 0) {
    for (const char* next = events.data(); next < events.data() + size;) {
      inotify_event event{};
      std::memcpy(&event, next, sizeof event);
      const char* name = event.len == 0 ? "" : next + sizeof event;
      next += sizeof event + event.len;
      // A close may be among the events that were lost.
      if ((event.mask & IN_Q_OVERFLOW) != 0) being_written_.clear();
      const auto file = paths_.find({event.wd, name});
      if (file == paths_.end()) continue;
      if ((event.mask & IN_MODIFY) != 0) {
        being_written_.insert(file->second);
      } else {
        being_written_.erase(file->second);
      }
    }
  }
}

void FileWatcher::poll() {
  read_events();
  if (Versions now = versions(); now != latest_) {
    latest_ = std::move(now);
    latest_since_ = loop_.now();
    writer_reported_ = false;
    return watch_directories();  // A link may lead elsewhere now.
  }
  const Duration quiet = loop_.now() - latest_since_;
  if (latest_ == accepted_ || quiet < kFileSettleTime) return;
  if (being_written_.empty()) {
    accepted_ = latest_;
    changed_(Result<>());
  } else if (quiet >= kWriterPatience && !std::exchange(writer_reported_, true)) {
    changed_(fail(*being_written_.begin() + " has changed, but its writer has not closed it"));
  }
}

}  // namespace pgbraid::net
