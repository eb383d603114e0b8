#include "pgbraid/engine/vacate.h"

#include "pgbraid/engine/database_services.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

// Waits for a database's clients to leave, and then closes its backends.
class ClientsWait final : public io::AsyncOperation {
 public:
  ClientsWait(Worker& worker, std::string_view dbname, const SharedDatabase& own)
      : shared_(worker.shared()), timer_(worker.loop(), [this] { poll(); }) {
    for (const Registry::DatabaseRef& database : shared_.registry.databases()) {
      if (database->layout().config->dbname != dbname) continue;
      databases_.push_back(database);
      if (database.get() == &own) own_clients_ = 1;
    }
    timer_.repeat(kPeriod);
    poll();
  }

 private:
  static constexpr Duration kPeriod = std::chrono::milliseconds(10);

  void poll() {
    int clients = 0;
    for (const Registry::DatabaseRef& database : databases_) clients += database->clients;
    if (clients > own_clients_) return;
    timer_.stop();
    for (const Registry::DatabaseRef& database : databases_) {
      database->catalog.note_change();  // The name may soon be another database's.
      shared_.services->vacate(database);
      for (const Registry::PoolRef& shared : shared_.registry.pools(database.get()))
        shared->pool->vacate(Clock::now());
    }
  }

  Shared& shared_;
  std::vector<Registry::DatabaseRef> databases_;
  int own_clients_ = 0;
  io::Timer timer_;
};

}  // namespace

io::Pending vacate_database(Worker& worker, std::string_view dbname, const SharedDatabase& own) {
  return std::make_unique<ClientsWait>(worker, dbname, own);
}

}  // namespace pgbraid::engine
