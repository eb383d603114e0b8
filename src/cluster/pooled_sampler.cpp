#include "pgbraid/cluster/pooled_sampler.h"

#include "pgbraid/engine/pooled_query.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::cluster {
namespace {

// Null if no pool of that host has a backend.
std::shared_ptr<engine::LocalPool> largest_pool_beside(const engine::LocalPool& own) {
  std::shared_ptr<engine::SharedPool> largest;
  int most = 0;
  for (const auto& pool : own.worker.shared().registry.pools(own.shared->database.get())) {
    const int size = pool->pool->in_use();
    if (pool->host != own.shared->host || pool->superseded || size <= most) continue;
    largest = pool;
    most = size;
  }
  return largest ? own.worker.local(largest) : nullptr;
}

}  // namespace

PooledSampler::PooledSampler(routing::Sampler::Detail detail, bool in_recovery,
                             io::Callback<const routing::Sample&> on_sample)
    : detail_(detail), in_recovery_(in_recovery), on_sample_(std::move(on_sample)) {}

void PooledSampler::request(const std::shared_ptr<engine::LocalPool>& own, bool may_connect) {
  std::shared_ptr<engine::LocalPool> pool = largest_pool_beside(*own);
  if (!pool && may_connect) pool = own;
  // A query keeps its place in a queue for as long as that pool has backends to give it.
  if (query_ && (pool == pool_ || pool_->shared->pool->in_use() > 0)) return;
  query_.reset();
  pool_ = std::move(pool);
  if (pool_) ask();
}

// Each sample may meet another backend, even of a restarted server, so each has a new Sampler.
void PooledSampler::ask() {
  routing::Sampler sampler(detail_, in_recovery_);
  std::vector<session::Question> questions;
  for (const std::string_view text : sampler.begin(Clock::now()))
    questions.push_back({std::string(text)});
  query_ = std::make_unique<engine::PooledQuery>(
      engine::Target::of_host(pool_), std::move(questions),
      [this, sampler](const session::Answers& rows, session::Backend* backend) mutable {
        query_.reset();
        if (!rows) {
          // One refused function fails all the questions, so only the role can be had.
          const std::string& code = rows.error().code;
          if (backend != nullptr && !code.starts_with("08") && !code.starts_with("57"))
            detail_ = routing::Sampler::Detail::kRole;
          return;
        }
        std::vector<routing::Sampler::Answer> answers;
        for (const auto& result : *rows) answers.emplace_back(session::sole_value(result));
        const auto sample = sampler.finish(answers, Clock::now());
        if (!sample) return;
        if (*sample) return on_sample_(**sample);
        in_recovery_ = !in_recovery_;
        ask();
      });
}

}  // namespace pgbraid::cluster
