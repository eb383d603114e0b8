#include "link.h"

#include <future>

#include "pgbraid/log/log.h"

namespace pgbraid::upgrade {

void ThisProcess::broadcast(const std::function<void(WorkerPart&)>& task,
                            std::function<void()> then) {
  shared().broadcast([this, task](engine::Worker& worker) { task(workers[worker.index()]); },
                     std::move(then));
}

void ThisProcess::run_everywhere(const std::function<void(WorkerPart&)>& task) {
  const auto finished = std::make_shared<std::promise<void>>();
  const std::future<void> future = finished->get_future();
  broadcast(task, [finished] { finished->set_value(); });
  future.wait();
}

void Link::send(const Message& message) {
  auto encoded = encode(message);
  if (!encoded) return log::warning("upgrade: cannot pass on a connection: {}", encoded.error());
  socket_->send(std::move(*encoded));
}

}  // namespace pgbraid::upgrade
