#pragma once

#include <string_view>

#include "pgbraid/base/buffer.h"
#include "pgbraid/request/request.h"
#include "pgbraid/session/visit.h"

namespace pgbraid::exec {

// Readies the backend for a visit that starts with this text. Returns whether that must first check
// the tripwire. Where a check would not do, it demands a scrub instead.
[[nodiscard]] bool prepare_handover(session::Backend& backend, const session::ClientSession& client,
                                    const catalog::Verdict* first, const session::Context& context);

// What must become of the visit's first request if the tripwire has fired. An error is the last
// resort, as the server logs it. `quick` says that the request is known to take little time.
[[nodiscard]] session::Tripwire::Reaction reaction_for(const request::Request& first,
                                                       const session::ClientSession& client,
                                                       bool quick);

// Whether the tripwire can be checked in the client's replayed transaction, which saves the two
// statements of a prefix. It needs a fresh snapshot, the usual search path, and its plan.
[[nodiscard]] bool can_check_inside(const session::Visit& visit);

// What a Relay needs to take back the start of a visit, while the tripwire's check for a change of
// client is unanswered. If that fires, the visit starts again on a clean backend.
class Handover {
 public:
  void begin() { pending_ = true; }
  [[nodiscard]] bool pending() const { return pending_; }
  // Whether so many more bytes of the client's may be sent before the answer has come.
  [[nodiscard]] bool has_room_for(std::size_t size) const {
    return !pending_ || input_.size() + size <= kMostKeptBytes;
  }

  void keep_input(std::string_view bytes) {
    if (pending_) input_.append(bytes);
  }
  // Takes the record of a transaction that has been replayed, and leaves an empty one.
  void keep_transaction(session::Deferred& replayed) {
    std::swap(transaction_, replayed);
    replayed.clear();
  }

  void restore_transaction(session::ClientSession& client) {
    if (client.status != wire::Status::kIdle)
      std::swap(client.ensure_extras().deferred, transaction_);
  }
  // Puts both back.
  void take_back(Buffer& in, session::ClientSession& client) {
    input_.append(in.view());
    in.swap(input_);
    restore_transaction(client);
    end();
  }
  void end() {
    pending_ = false;
    input_.clear();
  }

 private:
  static constexpr std::size_t kMostKeptBytes = std::size_t{64} << 10;

  Buffer input_;
  session::Deferred transaction_;
  bool pending_ = false;
};

}  // namespace pgbraid::exec
