#pragma once

#include <string_view>

#include "pgbraid/base/buffer.h"
#include "pgbraid/session/context.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::exec {

// The part of a client's message that had not arrived when its start was forwarded or dropped. It
// streams through, so a large message is never held whole.
class MessageBody {
 public:
  void begin(const wire::Frame& frame, bool dropped) {
    left_ = frame.size - frame.bytes.size();
    dropped_ = dropped;
  }
  [[nodiscard]] std::size_t left() const { return left_; }

  // Takes what belongs to it off the front of `input`.
  void take(std::string_view& input, Buffer& outbox);
  // Input that is nothing but data, as most of a COPY or a large value is, goes on uncopied.
  // Returns false, and takes nothing, if it holds anything else.
  [[nodiscard]] bool take_all(Buffer& input, Buffer& outbox, bool copying,
                              const session::Options& options);

 private:
  std::size_t left_ = 0;
  bool dropped_ = false;
};

}  // namespace pgbraid::exec
