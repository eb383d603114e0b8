#include "pgbraid/cluster/host_probe.h"

#include "pgbraid/engine/worker.h"

namespace pgbraid::cluster {
namespace {

constexpr Duration kProbeRetry = std::chrono::milliseconds(200);
// A host that is silent for this long counts as down, and is tried afresh after twice that.
constexpr Duration kHostSilence = std::chrono::milliseconds(1500);
constexpr std::string_view kNoSlotState = "53300";

routing::Sampler::Answer only_value(const SideConnection::Answer& answer) {
  if (answer) return answer->empty() ? "" : answer->front();
  return tl::unexpected(routing::Sampler::QueryError{answer.error().code, answer.error().message});
}

}  // namespace

HostProbe::HostProbe(std::shared_ptr<engine::LocalPool> pool, routing::Sampler::Detail detail,
                     Observer& observer)
    : pool_(std::move(pool)), detail_(detail), observer_(observer), sampler_(detail) {}

SideConnection* HostProbe::connection() const {
  return connection_ && connection_->logged_in() ? connection_.get() : nullptr;
}

void HostProbe::offer_user(const std::string& user) {
  if (refused_) refused_->users.offer(user);
}

void HostProbe::suspend(Duration span) {
  disconnect(span);
  refused_.reset();
}

void HostProbe::tick(Time now) {
  if (pool_->shared->database->killed) {
    if (!connection_ && !refused_) return;
    disconnect(Duration::zero());
    return on_outage(Outage::kBroken, "KILL has closed the connection");
  }
  if (refused_) sample_through_pools(now);
  if (awaited_since_) return check_overdue(now);
  connection_ ? request_sample(now) : connect(now);
}

void HostProbe::connect(Time now) {
  if (now < retry_at_) return;
  engine::Worker& worker = pool_->worker;
  if (refused_) {
    engine::Registry& registry = worker.shared().registry;
    const auto database = pool_->shared->database;
    const auto user = refused_->users.next(registry, *database, pool_->shared->user, now);
    if (!user) return;
    pool_ = worker.local(registry.pool(database, *user, pool_->shared->host));
  }
  attempted_ = now;
  sampler_ = routing::Sampler(detail_);
  connection_ = std::make_unique<SideConnection>(
      pool_, SideConnection::Handlers{[this](const auto& failure) { on_lost(failure); }});
  request_sample(now);
}

void HostProbe::request_sample(Time now) {
  awaited_since_ = now;
  answers_.clear();
  const std::vector<std::string_view> queries = sampler_.begin(now);
  for (const std::string_view text : queries) {
    connection_->query(std::string(text),
                       [this, expected = queries.size()](const SideConnection::Answer& answer) {
                         answers_.push_back(only_value(answer));
                         if (answers_.size() == expected) on_answers();
                       });
  }
}

void HostProbe::on_answers() {
  awaited_since_.reset();
  login_cut_short_ = false;
  const auto sample = sampler_.finish(answers_, Clock::now());
  if (!sample) {
    disconnect(kProbeRetry);
    return on_refusal({sample.error().code, sample.error().message});
  }
  if (!*sample) return request_sample(Clock::now());
  refused_.reset();
  report(**sample);
}

void HostProbe::report(const routing::Sample& sample) {
  in_recovery_ = sample.in_recovery;
  observer_.on_sample(*this, sample);
}

void HostProbe::check_overdue(Time now) {
  // Time spent waiting under one of the pooler's own caps says nothing about the host.
  if (!connection_->has_slot()) {
    awaited_since_ = now;
    if (!refused_ && now - attempted_ >= kProbeRetry)
      on_refusal({std::string(kNoSlotState), "the pooler's limits leave it no connection"});
    return;
  }
  const Duration waited = now - *awaited_since_;
  if (waited < kHostSilence) return;
  // A fresh attempt finds a host that has returned sooner than TCP's retransmissions do. Every
  // other login is left to run, or a host whose logins are merely slow would never be reached.
  const bool logging_in = !connection_->logged_in();
  if (waited < 2 * kHostSilence || (logging_in && login_cut_short_))
    return on_outage(Outage::kLate, "it does not answer");
  login_cut_short_ = logging_in;
  disconnect(kProbeRetry);
  on_outage(Outage::kSilent, "it does not answer");
}

void HostProbe::on_lost(const SideConnection::Failure& failure) {
  using Kind = SideConnection::Failure::Kind;
  login_cut_short_ = false;
  // Clients wait until the host answers again, so a connection that had lasted is replaced at once.
  const bool lasted = failure.kind == Kind::kBroken && Clock::now() - attempted_ >= kProbeRetry;
  disconnect(lasted ? Duration::zero() : kProbeRetry);
  if (failure.kind == Kind::kRefused) return on_refusal(failure.error);
  on_outage(failure.kind == Kind::kBroken ? Outage::kBroken : Outage::kUnreachable,
            failure.error.message);
  if (lasted) tick(Clock::now());
}

void HostProbe::disconnect(Duration retry_after) {
  SideConnection::discard(std::move(connection_));
  awaited_since_.reset();
  retry_at_ = Clock::now() + retry_after;
}

void HostProbe::on_outage(Outage outage, const std::string& why) {
  refused_.reset();
  observer_.on_outage(*this, outage, why);
}

void HostProbe::on_refusal(const wire::Error& error) {
  if (!refused_) {
    PooledSampler sampler(detail_, in_recovery_, [this](const routing::Sample& sample) {
      refused_->last_answer = Clock::now();
      report(sample);
    });
    refused_.emplace(Refused{{}, {}, std::move(sampler)});
  }
  refused_->refusal = {attempted_, pool_->shared->user, error.code, error.message};
  // While the pools' backends answer for the host, the refusal changes nothing.
  if (!refused_->last_answer) observer_.on_refusal(*this, refused_->refusal);
}

void HostProbe::sample_through_pools(Time now) {
  if (refused_->last_answer && now - *refused_->last_answer >= kHostSilence) {
    refused_->last_answer.reset();
    observer_.on_refusal(*this, refused_->refusal);
  }
  if (now < refused_->next_sample) return;
  refused_->next_sample = now + kProbeRetry / 2;
  // A cap that has no slot to set aside for the monitor may still have one for the pool.
  refused_->sampler.request(pool_, refused_->refusal.code == kNoSlotState);
}

}  // namespace pgbraid::cluster
