#pragma once

#include <string_view>

#include "pgbraid/io/stream.h"
#include "pgbraid/session/report.h"

namespace pgbraid::engine {

// An inert read on a replica. Its request is kept, and its reply held back, until it is known to
// have worked, so that it can be sent to the primary instead with the client none the wiser.
class HeldRead {
 public:
  // `report` is what the client has been told so far.
  void begin(std::string_view request, session::ReportRef report);
  [[nodiscard]] bool active() const { return !request_.empty(); }

  [[nodiscard]] Buffer& reply() { return reply_; }
  // False, taking nothing, if the reply has grown too large to hold.
  [[nodiscard]] bool hold(std::string_view bytes);
  // Whether the reply has an error that the client did not ask for by cancelling.
  [[nodiscard]] bool failed() const;

  // Each of these ends it.
  void release(io::Stream& client);
  // Puts the request back in front of the client's input, and gives the report to go back to.
  [[nodiscard]] session::ReportRef rewind(Buffer& in);
  void drop();

 private:
  Buffer request_;
  Buffer reply_;
  session::ReportRef report_;
};

}  // namespace pgbraid::engine
