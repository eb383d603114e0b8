#include "pgbraid/net/offload.h"

#include <openssl/crypto.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <deque>
#include <thread>

#include "pgbraid/net/cross_thread_callback.h"

namespace pgbraid::net {
namespace {

// Threads that start as work needs them. They are never joined, since one may be stuck in a
// library call when the process exits; for the same reason a pool is never destroyed.
class ThreadPool {
 public:
  ThreadPool(const char* name, unsigned most_threads) : name_(name), unstarted_(most_threads) {}

  void add(io::Task work) {
    {
      const std::lock_guard lock(mutex_);
      queue_.push_back(std::move(work));
      if (queue_.size() > idle_ && unstarted_ > 0) {
        --unstarted_;
        std::thread([this] { serve(); }).detach();
      }
    }
    ready_.notify_one();
  }

 private:
  io::Task take() {
    std::unique_lock lock(mutex_);
    ++idle_;
    ready_.wait(lock, [this] { return !queue_.empty(); });
    --idle_;
    io::Task work = std::move(queue_.front());
    queue_.pop_front();
    return work;
  }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), name_);
    while (true) take()();
  }

  const char* name_;
  std::mutex mutex_;
  std::condition_variable ready_;
  std::deque<io::Task> queue_;  // Guarded by mutex_, as are the counts.
  std::size_t idle_ = 0;
  unsigned unstarted_;
};

ThreadPool& pool_of(WorkKind kind) {
  static auto* const pools = [] {
    // A thread may still be inside OpenSSL at exit.
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
    const unsigned half = std::clamp(std::thread::hardware_concurrency() / 2, 1U, 8U);
    return new std::array<ThreadPool, 5>{{{"compute", half + 1},
                                          {"blocking", 16},
                                          {"handshake", half},
                                          {"dns", 16},
                                          {"command", 16}}};
  }();
  return (*pools)[static_cast<std::size_t>(kind)];
}

}  // namespace

void run_on(WorkKind kind, io::Task work) { pool_of(kind).add(std::move(work)); }

io::Pending offload_task(Loop& loop, WorkKind kind, io::Task work, io::Task done) {
  auto reply = std::make_shared<CrossThreadCallback<>>(loop, std::move(done));
  run_on(kind, [reply, work = std::move(work)]() mutable {
    if (reply->cancelled()) return;
    std::exchange(work, nullptr)();
    reply->send();
  });
  return std::make_unique<CrossThreadCallback<>::Ticket>(std::move(reply));
}

}  // namespace pgbraid::net
