#include "pgbraid/exec/message_body.h"

#include "pgbraid/session/messages.h"

namespace pgbraid::exec {

void MessageBody::take(std::string_view& input, Buffer& outbox) {
  if (left_ == 0) return;
  const std::string_view part = input.substr(0, left_);
  if (!dropped_) outbox.append(part);
  left_ -= part.size();
  input.remove_prefix(part.size());
}

bool MessageBody::take_all(Buffer& input, Buffer& outbox, bool copying,
                           const session::Options& options) {
  if ((!copying && left_ == 0) || (dropped_ && left_ > 0) || !outbox.empty() || input.empty())
    return false;
  std::size_t end = left_;
  while (copying && end < input.size()) {
    const wire::Frame frame = wire::peek_frame(input.view().substr(end));
    if (frame.type != wire::front::kCopyData || !session::bytes_needed(frame, options))
      return false;
    end += frame.size;
  }
  // The end of any other message may end the visit.
  if (!copying && end <= input.size()) return false;
  left_ = end - input.size();
  dropped_ = false;
  outbox.swap(input);
  return true;
}

}  // namespace pgbraid::exec
