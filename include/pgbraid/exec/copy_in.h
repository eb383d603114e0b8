#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace pgbraid::exec {

// Follows a COPY FROM STDIN, during which the server takes only data and ignores each Sync.
//
// A Sync that arrives then is kept from the server. If the COPY turns out to have failed before it
// began to read, the server would have answered that Sync after all, and it must be sent late.
class CopyIn {
 public:
  enum class State : std::uint8_t {
    kNone,
    kAwaited,  // Nothing is sent until the server starts reading or has answered everything.
    kReading,
  };

  [[nodiscard]] State state() const { return state_; }

  // A COPY statement, or the end of its data, is being sent.
  void await_server() { state_ = State::kAwaited; }
  void on_copy_in_response() { state_ = State::kReading; }
  void on_all_answered() { state_ = State::kNone; }

  void keep_sync() { ++kept_syncs_; }
  void on_command_complete() { kept_syncs_ = 0; }
  // Takes an ErrorResponse's body, and returns how many Syncs must now be sent. Only an error that
  // arose while reading has a field for its context.
  [[nodiscard]] std::size_t on_error(std::string_view body) {
    if (state_ == State::kReading) state_ = State::kAwaited;
    const std::size_t kept = std::exchange(kept_syncs_, 0);
    return body.find(std::string_view("\0W", 2)) == std::string_view::npos ? kept : 0;
  }

 private:
  State state_ = State::kNone;
  std::size_t kept_syncs_ = 0;
};

}  // namespace pgbraid::exec
