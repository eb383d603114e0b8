#include "pgbraid/engine/pooled_query.h"

#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

// How often a waiting query checks that it is waiting at the primary.
constexpr Duration kPrimaryCheckPeriod = std::chrono::milliseconds(20);

}  // namespace

PooledQuery::PooledQuery(Target target, std::vector<session::Question> questions, Done done,
                         session::SettingsRef settings)
    : target_(std::move(target)),
      questions_(std::move(questions)),
      done_(std::move(done)),
      settings_(std::move(settings)),
      timer_(target_.pools().front()->worker.loop(), [this] { enqueue(); }) {
  internal = true;
  if (target_.database().layout().watches_hosts()) {
    target_.watch_hosts();
    timer_.repeat(kPrimaryCheckPeriod);
  }
  enqueue();
}

PooledQuery::~PooledQuery() {
  if (pool_ != nullptr) pool_->dispatcher().remove(*this);
  if (server_ != nullptr) server_->forget_asker();
}

void PooledQuery::enqueue() {
  const auto* primary = target_.primary();
  if (primary == nullptr || primary->get() == pool_) return;
  if (pool_ != nullptr) pool_->dispatcher().remove(*this);
  pool_ = primary->get();
  pool_->dispatcher().enqueue(*this, pool_->worker.now());
}

void PooledQuery::on_granted(Server& server) {
  if (settings_ && !server.fits(*settings_)) {
    server.close("a login needs a setting that this server can no longer take");
    return pool_->dispatcher().requeue(*this, pool_->worker.now());
  }
  timer_.stop();
  server_ = &server;
  if (settings_ && !server.backend().state.settings->all().empty())
    server.backend().reuse.require_scrub();
  server.ask(questions_, settings_ ? settings_ : session::Settings::none(),
             [this](session::Answers answers) {
               io::call_last(done_, std::move(answers),
                             &std::exchange(server_, nullptr)->backend());
             });
}

void PooledQuery::on_refused(pool::Refusal why) {
  timer_.stop();
  io::call_last(done_, tl::unexpected(pool_->explain(why)), nullptr);
}

}  // namespace pgbraid::engine
