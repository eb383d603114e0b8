#include "file_reloader.h"

#include "pgbraid/config/load.h"
#include "pgbraid/log/log.h"
#include "reload.h"

namespace pgbraid::app {
namespace {

// No file was read before this, so one that has changed since may be newer than what is in force.
const auto kProgramStart = std::chrono::system_clock::now();

}  // namespace

FileReloader::FileReloader(net::Loop& loop, runtime::Proxy& proxy)
    : proxy_(proxy), watcher_(loop, [this](const Result<>& change) { on_change(change); }) {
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
  const auto next = change.and_then([this] { return config::reread_auth_files(*proxy_.config()); });
  // A writer may have begun while the files were read. The watcher will report its change.
  if (change && watcher_.has_changed()) return;
  const Result<> applied =
      next.and_then([this](const config::SnapshotPtr& snapshot) { return proxy_.apply(snapshot); });
  file_reload_failed_ = !applied;
  if (applied) {
    log::info("certificates and login files reloaded after a change on disk");
    log_notes(**next);
    follow_configuration();
  } else {
    ++failures_;
    log::error("reload failed after a change on disk, and nothing has changed: {}", applied.error());
  }
  publish();
}

void FileReloader::publish() {
  proxy_.set_reload_status({failures_, full_reload_failed_ || file_reload_failed_});
}

}  // namespace pgbraid::app
