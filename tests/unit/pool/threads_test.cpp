// Real threads on a clock that stands still, so that no timer can hide a lost wake-up.
#include <gtest/gtest.h>

#include <condition_variable>
#include <thread>

#include "world.h"

namespace pgbraid::pool::test {
namespace {

constexpr int kThreads = 4;
constexpr int kRequestsEach = 500;
constexpr Time kFrozenClock = Time{} + 1h;

class Thread : public DispatcherHost {
 public:
  struct Shared {
    std::deque<Thread> threads;
    std::atomic<int> left = kThreads * kRequestsEach;
    std::atomic<int> holding = 0;
    std::atomic<bool> overlapped = false;
    int most_holding = 0;
  };

  Thread(Shared& shared, const std::shared_ptr<Pool>& pool, WorkerId worker, TenantRef tenant)
      : shared_(shared), dispatcher_(pool, worker, *this) {
    waiter_.tenant = std::move(tenant);
  }

  void run() {
    dispatcher_.enqueue(waiter_, kFrozenClock);
    while (shared_.left > 0) {
      while (std::exchange(asked_, false)) dispatcher_.dispatch(kFrozenClock);
      if (held_ != nullptr) {
        finish();
        continue;
      }
      std::unique_lock lock(mutex_);
      if (!signal_.wait_for(lock, 20s, [this] { return woken_; })) break;
      woken_ = false;
      const auto arrivals = std::exchange(arrivals_, {});
      lock.unlock();
      for (PooledConnection* connection : arrivals) dispatcher_.arrived(*connection, kFrozenClock);
      asked_ = true;
    }
    dispatcher_.remove(waiter_);
    for (Thread& other : shared_.threads) other.wake(0);
  }

  void grant(Waiter&, PooledConnection& connection) override { hold(connection); }
  void open(Opening opening) override {
    dispatcher_.opened(connections_.emplace_back(std::move(opening)), kFrozenClock);
  }
  void send(PooledConnection& connection, WorkerId worker) override {
    shared_.threads[worker].post(&connection);
  }
  void wake(WorkerId) override { post(nullptr); }
  void wants_dispatch() override { asked_ = true; }
  void grant_slot(Waiter&, Slot) override { ADD_FAILURE(); }
  void reject(Waiter&, Refusal) override { ADD_FAILURE(); }
  void notify_waiting(Waiter&) override { ADD_FAILURE(); }
  void close(PooledConnection&, CloseReason) override { ADD_FAILURE(); }
  void check(PooledConnection&) override { ADD_FAILURE(); }
  void evict(PooledConnection&) override { ADD_FAILURE(); }

 private:
  void post(PooledConnection* connection) {
    const std::lock_guard lock(mutex_);
    if (connection != nullptr) arrivals_.push_back(connection);
    woken_ = true;
    signal_.notify_one();
  }

  void hold(PooledConnection& connection) {
    held_ = &connection;
    if (++shared_.holding > shared_.most_holding) shared_.overlapped = true;
  }

  void finish() {
    std::this_thread::yield();
    --shared_.holding;
    dispatcher_.release(*std::exchange(held_, nullptr), kFrozenClock);
    --shared_.left;
    if (++done_ == kRequestsEach) return;
    if (PooledConnection* connection = dispatcher_.try_acquire(waiter_, kFrozenClock)) {
      hold(*connection);
    } else {
      dispatcher_.enqueue(waiter_, kFrozenClock);
    }
  }

  Shared& shared_;
  std::mutex mutex_;
  std::condition_variable signal_;
  std::vector<PooledConnection*> arrivals_;
  bool woken_ = false;
  bool asked_ = false;
  Dispatcher dispatcher_;
  std::deque<PooledConnection> connections_;
  Waiter waiter_;
  PooledConnection* held_ = nullptr;
  int done_ = 0;
};

}  // namespace

TEST(Threads, LoseNoWakeUpAndPassNoLimit) {
  for (const auto& [size, tenant_limit] : {std::pair{1, 0}, {2, 0}, {3, 1}, {1, 2}}) {
    const auto pool = std::make_shared<Pool>(kThreads, Limits{.size = size});
    TenantRef tenant;
    if (tenant_limit > 0) {
      tenant = std::make_shared<Tenant>("a");
      tenant->set_rule({.max_connections = tenant_limit});
    }
    Thread::Shared shared;
    shared.most_holding = tenant ? std::min(size, tenant_limit) : size;
    for (int i = 0; i < kThreads; ++i) shared.threads.emplace_back(shared, pool, i, tenant);
    {
      std::vector<std::jthread> running;
      running.reserve(kThreads);
      for (Thread& thread : shared.threads) running.emplace_back([&thread] { thread.run(); });
    }
    EXPECT_EQ(shared.left, 0) << size;
    EXPECT_FALSE(shared.overlapped) << size;
  }
}

}  // namespace pgbraid::pool::test
