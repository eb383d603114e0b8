#pragma once

#include "loop_core.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/net/stream.h"

namespace pgbraid::net {

inline constexpr auto kLingerTime = std::chrono::seconds(3);
// Past this many on one loop, saving descriptors matters more than a peer's unread output.
inline constexpr std::size_t kMostLingering = 512;

// Writes what is left, half-closes, and waits for the peer to close its side.
class LingeringClose final : public io::AsyncOperation, public io::StreamHandler {
 public:
  using Owner = absl::flat_hash_map<const io::AsyncOperation*, io::Pending>;

  LingeringClose(Owner& owner, std::unique_ptr<Stream> stream)
      : owner_(owner), stream_(std::move(stream)), deadline_(stream_->loop(), [this] { leave(); }) {
    deadline_.start(kLingerTime);
    stream_->set_handler(this);
    stream_->set_input_limit(Stream::kReadSize);
    if (stream_->pending_output() == 0) stream_->finish_output();
  }

 private:
  void on_input() override { stream_->in().clear(); }
  void on_drained() override { stream_->finish_output(); }
  void on_closed(std::string_view /*reason*/) override { leave(); }
  void leave() { owner_.extract(this); }

  Owner& owner_;
  std::unique_ptr<Stream> stream_;
  io::Timer deadline_;
};

}  // namespace pgbraid::net
