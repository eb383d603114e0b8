#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "pgbraid/base/result.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/net/socket.h"

namespace pgbraid::net {

// Tells when some of a set of files have changed and the change looks finished: none of them has
// changed for a second, and none that was written to is still open for writing.
//
// Changes are found by polling stat(), which follows symbolic links, so it sees the swap with which
// Kubernetes updates a volume, and works on any file system. inotify serves only to tell a writer
// that has closed its file from one that is pausing.
class FileWatcher {
 public:
  // A file's device, inode, size and time of last change; all zero if there is no regular file.
  using Version = std::array<std::int64_t, 4>;
  using Versions = std::map<std::string, Version>;

  // `changed` gets an error, once, if a writer keeps its file open for long. The wait goes on.
  FileWatcher(io::Loop& loop, io::Callback<Result<>> changed);

  // Replaces the set. A file that is new to it counts as changed if that happened after `since`.
  void watch(const std::set<std::string>& paths, std::chrono::system_clock::time_point since);
  [[nodiscard]] Versions versions() const;
  // These versions have been read, so they are not to be reported.
  void accept(const Versions& read);
  [[nodiscard]] bool has_changed() const { return versions() != accepted_; }

 private:
  using Place = std::pair<int, std::string>;  // The watch on a directory, and a name in it.

  void poll();
  void read_events();
  void watch_directories();

  io::Loop& loop_;
  io::Callback<Result<>> changed_;
  io::Timer next_poll_;
  Versions accepted_;  // Its keys are the set.
  Versions latest_;
  Time latest_since_;
  bool writer_reported_ = false;

  Socket inotify_;
  std::map<Place, std::string> paths_;  // Where each file really is.
  std::set<std::string> being_written_;
};

}  // namespace pgbraid::net
