#include "pgbraid/exec/shared_read.h"

#include "pgbraid/base/assert.h"

namespace pgbraid::exec {

// A statement that no server has described may yet turn out to mean something else to each client.
bool can_share(const request::Request& request, const session::ClientSession& client,
               const session::Defaults& defaults) {
  if (!request.runs() || !can_batch(request, client, defaults)) return false;
  const request::Step& step = request.steps().front();
  const session::Statement* named = step.named;
  return !step.verdict->is_volatile && !may_name_the_present(request) &&
         (named == nullptr || (named->shape == session::Statement::Shape::kRows && !named->unseen));
}

Digest sharing_key(const request::Request& request, const session::ClientSession& client) {
  const request::Step& step = request.steps().front();
  const Digest form{static_cast<std::uint32_t>(step.row_limit),
                    (step.simple ? 1U : 0U) | (step.parses ? 2U : 0U) | (step.describes ? 4U : 0U)};
  const Digest statement = step.named != nullptr ? step.named->identity : digest(step.types());
  return chain(chain(chain(chain(client.settings_in_force()->id(), form), statement), step.text()),
               step.bound);
}

void SharedRead::begin(session::Context& context, ShapeHistory& history) {
  context_ = &context;
  history_ = &history;
  members_.clear();
  waiting_ = 0;
  keep_ = nullptr;
  began_ = now_ = context.now;
  abandoned_ = false;
}

std::size_t SharedRead::add(BatchMember& member, session::ClientSession& client,
                            const request::Request& request, Duration cost) {
  if (members_.empty()) {
    const session::Settings& base = requests_.backend().defaults->base();
    const auto own = [&](std::string_view name) {
      const wire::Value value = client.settings_in_force()->value(name);
      return value ? value : base.value(name);
    };
    shape_ = request.first_verdict()->shape;
    batch_.begin(*context_, *history_,
                 {.lock_timeout = own("lock_timeout"),
                  .statement_timeout = own(session::kStatementTimeout),
                  .lone_read = true,
                  .explains = keep_ != nullptr});
    batch_.add(*this, client, request, cost);
  } else {
    note_read(client, requests_.backend().server(), context_->now);
    context_->counters->add(stats::Count::kSharedReads);
  }
  members_.push_back(&member);
  return waiting_++;
}

// Its clients' own timeouts limit it.
Duration SharedRead::finish_sending() {
  batch_.write_end();
  return std::chrono::hours(24 * 365);
}

Result<void, session::BackendFailure> SharedRead::read_replies(Buffer& in, Time now) {
  now_ = now;
  return batch_.read_replies(in, now);
}

void SharedRead::leave(std::size_t place) {
  PGBRAID_ASSERT(members_[place] != nullptr);
  members_[place] = nullptr;
  if (waiting_ == 0) return;
  --waiting_;
  if (waiting_ > 0) return;
  batch_.leave(0);
  abandoned_ = true;
}

void SharedRead::on_batch_reply(std::string_view reply) {
  waiting_ = 0;
  history_->ran_alone(shape_, now_ - began_, reply.size(), now_);
  if (const auto keep = std::exchange(keep_, nullptr))
    keep({reply, requests_.explanation(), now_ - began_});
  // A member may have the backend closed, which frees the reply.
  const std::string copy(members_.size() > 1 ? reply : "");
  for (BatchMember*& place : members_) {
    if (BatchMember* member = std::exchange(place, nullptr))
      member->on_batch_reply(copy.empty() ? reply : copy);
  }
}

void SharedRead::on_fall_back(stats::Count cause) {
  waiting_ = 0;
  keep_ = nullptr;
  abandoned_ = cause == stats::Count::kFallbackOverflow;
  for (BatchMember*& place : members_) {
    if (BatchMember* member = std::exchange(place, nullptr)) member->on_fall_back(cause);
  }
}

}  // namespace pgbraid::exec
