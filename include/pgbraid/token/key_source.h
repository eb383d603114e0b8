#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "pgbraid/base/clock.h"
#include "pgbraid/token/jwt.h"

namespace pgbraid::token {

// The keys in a file or at an https URL. A thread of its own reads them again from time to time,
// and when asked. If that fails, the last good keys stay. Safe on any thread; nothing here blocks.
class KeySource {
 public:
  // Fails if a file has no usable keys. A URL is first fetched in the background. While a source
  // for this location exists, that one is returned, so that a reload keeps its keys.
  [[nodiscard]] static Result<std::shared_ptr<KeySource>> open(const std::string& location);

  KeySource(std::string location, KeySet first);
  KeySource(const KeySource&) = delete;
  KeySource& operator=(const KeySource&) = delete;
  ~KeySource();

  // The pointer changes exactly when the keys do. The set is empty until a fetch has succeeded.
  [[nodiscard]] std::shared_ptr<const KeySet> keys() const;
  // Asks for a read that starts after this moment, and returns its number.
  [[nodiscard]] std::uint64_t request_read();
  [[nodiscard]] bool has_finished(std::uint64_t read) const { return finished_ >= read; }

 private:
  void run();
  void take(Result<KeySet> read);

  const std::string location_;
  std::atomic<bool> stopping_ = false;
  std::atomic<std::uint64_t> finished_ = 0;
  std::string last_error_;  // The thread's own.

  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable wake_;
  std::shared_ptr<const KeySet> keys_;
  std::uint64_t started_ = 0;
  bool requested_ = false;
  std::thread thread_;
};

// A wait for the keys to be read again, by a token that may be signed with a new one.
class KeyWait {
 public:
  // How often to ask whether it is over.
  static constexpr Duration kPollPeriod = std::chrono::milliseconds(10);

  KeyWait(std::shared_ptr<KeySource> source, Time now)
      : source_(std::move(source)), read_(source_->request_read()), deadline_(now + kPatience) {}

  [[nodiscard]] bool over(Time now) const {
    return source_->has_finished(read_) || now >= deadline_;
  }

 private:
  static constexpr Duration kPatience = std::chrono::seconds(3);

  std::shared_ptr<KeySource> source_;
  std::uint64_t read_;
  Time deadline_;
};

}  // namespace pgbraid::token
