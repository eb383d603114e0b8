#include "pgbraid/engine/shared.h"

#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {

void Shared::broadcast(const std::function<void(Worker&)>& task, std::function<void()> then) {
  struct Round {
    std::function<void(Worker&)> task;
    std::function<void()> then;
    std::atomic<std::size_t> left;
  };
  const auto round = std::make_shared<Round>(task, std::move(then), workers.size());
  for (Worker* worker : workers) {
    worker->post([round, worker] {
      round->task(*worker);
      if (--round->left == 0) round->then();
    });
  }
}

}  // namespace pgbraid::engine
