#pragma once

#include <optional>

#include "pgbraid/exec/batch_requests.h"

namespace pgbraid::exec {

// Why a request in a deferred transaction needs a real one; nothing if it could run in a ReadBatch.
[[nodiscard]] std::optional<stats::Count> transaction_obstacle(const request::Request& request,
                                                               const session::ClientSession& client,
                                                               const session::Defaults& defaults);
// Whether the request could run in a ReadBatch without anyone being able to tell.
[[nodiscard]] bool can_batch(const request::Request& request, const session::ClientSession& client,
                             const session::Defaults& defaults);

// Records in the client's deferred transaction, if it has one, that it has read on this server.
void note_read(session::ClientSession& client, Digest server, Time now);

// The executor that runs the reads of many clients on one backend, in one READ ONLY, READ COMMITTED
// transaction with short timeouts and one Sync. Each read takes its own snapshot. The reads of a
// pipeline are answered together or not at all.
//
// Invariant: a reply is passed on only once the tripwire has been found quiet after it, or if each
// read had its effects on the session rolled back.
class ReadBatch final : public Batch, private session::ReplyConsumer {
 public:
  explicit ReadBatch(BatchRequests& requests) : requests_(requests), backend_(requests.backend()) {}

  void begin(session::Context& context, ShapeHistory& history) override;
  void begin(session::Context& context, ShapeHistory& history, BatchRequests::Opening opening);
  std::size_t add(BatchMember& member, session::ClientSession& client,
                  const request::Request& request, Duration cost) override;
  [[nodiscard]] bool full(bool spare) const override;
  [[nodiscard]] Duration finish_sending() override;
  // The same for a lone read, which is not counted as a batch.
  void write_end();

  [[nodiscard]] Result<void, session::BackendFailure> read_replies(Buffer& in, Time now) override;
  [[nodiscard]] bool committing() const override { return false; }
  void leave(std::size_t place) override { requests_.leave(place); }
  void give_up(stats::Count cause) override;

 private:
  void on_rows(const session::Entry& entry, std::string_view bytes) override;
  void on_reply(const session::Entry* entry, const wire::Frame& reply) override;
  void on_outcome(session::Entry& entry, session::Outcome outcome) override;
  void recover();
  void tell_members();

  BatchRequests& requests_;
  session::Backend& backend_;
  Time now_;
  bool recovering_ = false;  // The transaction has failed, and is being rolled back.
};

}  // namespace pgbraid::exec
