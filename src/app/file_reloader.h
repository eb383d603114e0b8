#pragma once

#include <functional>

#include "pgbraid/net/file_watcher.h"
#include "pgbraid/runtime/proxy.h"

namespace pgbraid::app {

// Puts certificates, the userlist and the HBA and ident files in force when they change on disk,
// and keeps the record of failed reloads for the metrics. The ini file is not read, so neither an
// unfinished edit of it nor the console's SET is affected.
class FileReloader {
 public:
  FileReloader(net::Loop& loop, runtime::Proxy& proxy);

  // Runs an operator's reload, which reads every file, and takes note of how it ended.
  [[nodiscard]] Result<> reload_everything(const std::function<Result<>()>& reload);
  // Call it whenever the configuration has been replaced, as that may name other files.
  void follow_configuration();

 private:
  void watch_files(std::chrono::system_clock::time_point read_at);
  void on_change(const Result<>& change);
  void retry();
  // It does nothing if a writer has begun meanwhile.
  [[nodiscard]] Result<> reload_files();
  void publish();

  runtime::Proxy& proxy_;
  net::FileWatcher watcher_;
  // A failure may pass with no change that the watcher can see: descriptors are free again, or a
  // file has been made that only the refused HBA file names.
  io::Timer next_retry_;
  Duration retry_delay_{};
  std::uint64_t failures_ = 0;
  // Good certificates say nothing about the ini file, so each kind of reload has its own outcome.
  bool full_reload_failed_ = false;
  bool file_reload_failed_ = false;
};

}  // namespace pgbraid::app
