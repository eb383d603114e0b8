#pragma once

#include <functional>
#include <vector>

#include "pgbraid/exec/read_batch.h"

namespace pgbraid::exec {

// Whether one execution of the request could answer others that are equal to it, if they had all
// arrived before it began.
[[nodiscard]] bool can_share(const request::Request& request, const session::ClientSession& client,
                             const session::Defaults& defaults);
// Equal for such requests if the same role on the same server would get the same bytes for them.
[[nodiscard]] Digest sharing_key(const request::Request& request,
                                 const session::ClientSession& client);

// The executor that runs one read, however slow, for all the clients that have asked for it, and
// for the cache. It is a ReadBatch of one, which is planned afresh and has its clients' own
// timeouts. The requests that are added must all have one sharing_key().
class SharedRead final : public Batch, private BatchMember {
 public:
  struct Result {
    std::string_view reply;
    const BatchRequests::Explanation& explanation;
    Duration took;
  };

  SharedRead(ReadBatch& batch, BatchRequests& requests) : batch_(batch), requests_(requests) {}

  void begin(session::Context& context, ShapeHistory& history) override;
  // Has the read explained too. Call it before add(). `keep` gets the result before any member.
  void explain(std::function<void(const Result&)> keep) { keep_ = std::move(keep); }
  std::size_t add(BatchMember& member, session::ClientSession& client,
                  const request::Request& request, Duration cost) override;
  [[nodiscard]] bool full(bool /*spare*/) const override { return false; }
  [[nodiscard]] Duration finish_sending() override;

  [[nodiscard]] pgbraid::Result<void, session::BackendFailure> read_replies(Buffer& in,
                                                                            Time now) override;
  [[nodiscard]] bool committing() const override { return false; }
  void leave(std::size_t place) override;
  void give_up(stats::Count cause) override { batch_.give_up(cause); }

  [[nodiscard]] std::size_t size() const { return members_.size(); }
  // Whether the server is still working on a read whose reply nobody will get. It is true once.
  [[nodiscard]] bool take_abandoned() { return std::exchange(abandoned_, false); }

 private:
  void on_batch_reply(std::string_view reply) override;
  void on_fall_back(stats::Count cause) override;
  void on_outcome_unknown() override {}  // It writes nothing.

  ReadBatch& batch_;
  BatchRequests& requests_;
  session::Context* context_ = nullptr;
  ShapeHistory* history_ = nullptr;
  std::vector<BatchMember*> members_;  // Null for those that have left or been told.
  std::size_t waiting_ = 0;            // How many are not, until the reply comes.
  std::function<void(const Result&)> keep_;
  Digest shape_;
  Time began_;
  Time now_;
  bool abandoned_ = false;
};

}  // namespace pgbraid::exec
