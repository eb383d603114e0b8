#include "file_reloader.h"

#include <algorithm>

#include "pgbraid/config/load.h"
#include "pgbraid/log/log.h"
#include "reload.h"

namespace pgbraid::app {
namespace {

// No file was read before this, so one that has changed since may be newer than what is in force.
const auto kProgramStart = std::chrono::system_clock::now();

constexpr Duration kFirstRetryDelay = std::chrono::milliseconds(500);
constexpr Duration kLongestRetryDelay = std::chrono::seconds(30);

}  // namespace

FileReloader::FileReloader(net::Loop& loop, runtime::Proxy& proxy)
    : proxy_(proxy),
      watcher_(loop, [this](const Result<>& change) { on_change(change); }),
      next_retry_(loop, [this] { retry(); }) {
  watch_files(kProgramStart);
}

void FileReloader::follow_configuration() { watch_files(std::chrono::system_clock::now()); }

void FileReloader::watch_files(std::chrono::system_clock::time_point read_at) {
  std::set<std::string> paths;
  if (const config::SnapshotPtr running = proxy_.config(); running->settings.reload_on_change) {
    for (const auto& [path, has_text] : running->auth_files) paths.insert(path);
    for (const net::TlsFile& file : proxy_.tls_files()) paths.insert(file.path);
  }
  watcher_.watch(paths, read_at);
}

Result<> FileReloader::reload_everything(const std::function<Result<>()>& reload) {
  const net::FileWatcher::Versions before_reading = watcher_.versions();
  Result<> reloaded = reload();
  full_reload_failed_ = !reloaded;
  if (reloaded) {
    watcher_.accept(before_reading);
    file_reload_failed_ = false;
  } else {
    ++failures_;
  }
  publish();
  return reloaded;
}

void FileReloader::on_change(const Result<>& change) {
  const Result<> reloaded = change.and_then([this] { return reload_files(); });
  if (reloaded) return;
  file_reload_failed_ = true;
  ++failures_;
  log::error("reload failed after a change on disk, and nothing has changed: {}", reloaded.error());
  publish();
  retry_delay_ = kFirstRetryDelay;
  next_retry_.start(retry_delay_);
}

void FileReloader::retry() {
  if (!file_reload_failed_ || !proxy_.config()->settings.reload_on_change) return;
  if (watcher_.has_changed() || reload_files()) return;
  retry_delay_ = std::min(2 * retry_delay_, kLongestRetryDelay);
  next_retry_.start(retry_delay_);
}

Result<> FileReloader::reload_files() {
  const auto next = config::reread_auth_files(*proxy_.config());
  if (watcher_.has_changed()) return {};  // The watcher will report that change.
  if (!next) return fail(next.error());
  if (Result<> applied = proxy_.apply(*next); !applied) return applied;
  log::info("certificates and login files reloaded after a change on disk");
  log_notes(**next);
  follow_configuration();
  file_reload_failed_ = false;
  publish();
  return {};
}

void FileReloader::publish() {
  proxy_.set_reload_status({failures_, full_reload_failed_ || file_reload_failed_});
}

}  // namespace pgbraid::app
