#pragma once

#include <optional>
#include <string>

#include "pgbraid/exec/batch_requests.h"

namespace pgbraid::exec {

// Whether the request is one INSERT, UPDATE or DELETE that commits by itself.
[[nodiscard]] bool is_autocommit_write(const request::Request& request,
                                       const session::ClientSession& client);
// Why such a write may not run in a WriteGroup; nothing if nobody could tell that it does.
[[nodiscard]] std::optional<stats::Count> merge_obstacle(const request::Request& request,
                                                         const session::ClientSession& client,
                                                         const session::Defaults& defaults,
                                                         const session::Context& context);

// The executor that runs the small writes of many clients in one transaction, so that they share
// its round trips and its flush of the WAL. The backend's tripwire must be proven.
//
// COMMIT is sent only once every write has succeeded and the tripwire has been found quiet. Until
// then the group can be given up at any moment, and its writes sent again.
//
// Invariants: nobody is answered before COMMIT has succeeded, and once that has been sent no write
// is sent again.
class WriteGroup final : public Batch, private session::ReplyConsumer {
 public:
  explicit WriteGroup(BatchRequests& requests)
      : requests_(requests), backend_(requests.backend()) {}

  void begin(session::Context& context, ShapeHistory& history) override;
  std::size_t add(BatchMember& member, session::ClientSession& client,
                  const request::Request& request, Duration cost) override;
  [[nodiscard]] bool full(bool spare) const override;
  [[nodiscard]] Duration finish_sending() override;

  [[nodiscard]] Result<void, session::BackendFailure> read_replies(Buffer& in, Time now) override;
  [[nodiscard]] bool committing() const override { return phase_ == Phase::kCommitting; }
  void leave(std::size_t place) override { requests_.leave(place); }
  void give_up(stats::Count cause) override;

 private:
  enum class Phase : std::uint8_t { kWriting, kCommitting, kCommitted, kInDoubt, kRolledBack };

  void on_rows(const session::Entry& entry, std::string_view bytes) override;
  void on_reply(const session::Entry* entry, const wire::Frame& reply) override;
  void on_outcome(session::Entry& entry, session::Outcome outcome) override;
  void on_commit_reply(const wire::Frame& reply);
  void tell_members();

  BatchRequests& requests_;
  session::Backend& backend_;
  Phase phase_ = Phase::kRolledBack;
  Time now_;
  std::string commit_notices_;  // Such as the warning that a synchronous standby may lack it.
};

}  // namespace pgbraid::exec
