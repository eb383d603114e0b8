#include "pgbraid/engine/held_read.h"

#include "pgbraid/wire/messages.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::engine {
namespace {

constexpr std::size_t kLargestHeldReply = std::size_t{64} << 10;

}  // namespace

void HeldRead::begin(std::string_view request, session::ReportRef report) {
  request_.append(request);
  report_ = std::move(report);
}

bool HeldRead::hold(std::string_view bytes) {
  if (reply_.size() + bytes.size() > kLargestHeldReply) return false;
  reply_.append(bytes);
  return true;
}

bool HeldRead::failed() const {
  std::string_view rest = reply_.view();
  for (wire::Frame frame = wire::peek_frame(rest); frame.whole(); frame = wire::peek_frame(rest)) {
    if (frame.type == wire::back::kErrorResponse)
      return wire::read_error(frame.body()).code != "57014";
    rest.remove_prefix(frame.size);
  }
  return false;
}

void HeldRead::release(io::Stream& client) {
  client.send(reply_.view());
  drop();
}

session::ReportRef HeldRead::rewind(Buffer& in) {
  request_.append(in.view());
  in.swap(request_);
  drop();
  return std::move(report_);
}

void HeldRead::drop() {
  request_.clear();
  reply_.clear();
}

}  // namespace pgbraid::engine
