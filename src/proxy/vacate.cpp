#include "pgbraid/proxy/vacate.h"

#include <algorithm>

#include "pgbraid/proxy/connector.h"
#include "pgbraid/proxy/services.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

// Polls until some pools have no backend that is idle or closing.
class ExitWait final : public net::Operation {
 public:
  ExitWait(Worker& worker, std::vector<Registry::PoolRef> pools, net::Task done)
      : pools_(std::move(pools)),
        done_(std::move(done)),
        deadline_(worker.now() + kLongestWait),
        timer_(worker.loop(), [this] { poll(); }) {
    timer_.repeat(kPeriod);
  }

 private:
  static constexpr Duration kPeriod = std::chrono::milliseconds(2);
  // Giving up does no harm, as the server itself waits five seconds for backends to exit.
  static constexpr Duration kLongestWait = std::chrono::milliseconds(250);

  void poll() {
    const bool left = std::ranges::any_of(pools_, [](const Registry::PoolRef& shared) {
      return shared->pool->idle() > 0 || shared->pool->closing() > 0;
    });
    if (left && Clock::now() < deadline_) return;
    timer_.stop();
    pools_.clear();
    call_last(done_);
  }

  std::vector<Registry::PoolRef> pools_;
  net::Task done_;
  Time deadline_;
  net::Timer timer_;
};

}  // namespace

net::Pending vacate_database(Worker& worker, std::string_view dbname, net::Task done) {
  Registry& registry = worker.shared().registry;
  std::vector<Registry::PoolRef> vacated;
  for (const Registry::DatabaseRef& database : registry.databases()) {
    if (database->layout().config->dbname != dbname) continue;
    database->catalog.note_change();  // The name may soon be another database's.
    Services::vacate(worker.shared(), database);
    for (Registry::PoolRef& shared : registry.pools(database.get())) {
      shared->pool->vacate(Clock::now());
      vacated.push_back(std::move(shared));
    }
  }
  return std::make_unique<ExitWait>(worker, std::move(vacated), std::move(done));
}

}  // namespace pgbraid::proxy
