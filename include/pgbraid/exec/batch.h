#pragma once

#include <string_view>

#include "pgbraid/exec/shape_history.h"
#include "pgbraid/request/request.h"
#include "pgbraid/session/backend.h"

namespace pgbraid::exec {

// A client whose request is in a Batch. The request stays in its input until exactly one of these
// is called, which is never from within the reply parser.
class BatchMember {
 public:
  // `reply` is all that a server would send, but for the ReadyForQuery.
  virtual void on_batch_reply(std::string_view reply) = 0;
  // The request has had no effect, and must be sent again.
  virtual void on_fall_back(stats::Count cause) = 0;
  // The connection was lost while the request was being committed. It must not be sent again.
  virtual void on_outcome_unknown() = 0;

 protected:
  ~BatchMember() = default;
};

// An executor that runs the requests of many clients on one backend, in one transaction: a
// ReadBatch or a WriteGroup.
class Batch {
 public:
  // The backend must be at rest.
  virtual void begin(session::Context& context, ShapeHistory& history) = 0;
  // The request must be fit for this kind of batch, under the present catalog snapshot. `cost` is
  // its forecast. Returns the member's place, for leave().
  virtual std::size_t add(BatchMember& member, session::ClientSession& client,
                          const request::Request& request, Duration cost) = 0;
  // While the pool has backends to `spare`, requests may be better off side by side.
  [[nodiscard]] virtual bool full(bool spare) const = 0;
  // Ends what is sent, and says how long to wait before give_up().
  [[nodiscard]] virtual Duration finish_sending() = 0;

  [[nodiscard]] virtual Result<void, session::BackendFailure> read_replies(Buffer& in,
                                                                           Time now) = 0;
  // Whether COMMIT has been sent for writes. They can then be neither taken back nor given up.
  [[nodiscard]] virtual bool committing() const = 0;
  // The member wants nothing more.
  virtual void leave(std::size_t place) = 0;
  // Ends the wait of every member. The backend's replies must still be read.
  virtual void give_up(stats::Count cause) = 0;

 protected:
  ~Batch() = default;
};

}  // namespace pgbraid::exec
