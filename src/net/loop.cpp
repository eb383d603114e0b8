#include "pgbraid/net/loop.h"

#include <csignal>
#include <system_error>

#include "lingering_close.h"
#include "loop_core.h"
#include "pgbraid/net/offload.h"
#include "pgbraid/net/stream.h"
#include "uv_alarm.h"

namespace pgbraid::net {
namespace {

// Work that keeps making more work yields to the sockets after this many rounds.
constexpr int kRoundsPerTurn = 16;

void run_all(std::vector<io::Task>& tasks) {
  for (io::Task& task : tasks) std::exchange(task, nullptr)();
  tasks.clear();
}

}  // namespace

void CloseHandle::operator()(void* handle) const noexcept {
  uv_close(static_cast<uv_handle_t*>(handle),
           [](uv_handle_t* closed) { ::operator delete(closed); });
}

void Mailbox::post(io::Task task) {
  const std::lock_guard lock(mutex_);
  if (wakeup_ == nullptr) return;
  tasks_.push_back(std::move(task));
  if (tasks_.size() == 1) uv_async_send(wakeup_);
}

Loop::Loop() : core_(std::make_unique<Core>()) {
  // OpenSSL writes without MSG_NOSIGNAL.
  (void)std::signal(SIGPIPE, SIG_IGN);
  int status = uv_loop_init(&core_->loop);
  if (status == 0) {
    status = uv_async_init(&core_->loop, &core_->bell, [](uv_async_t* bell) {
      static_cast<Loop*>(bell->loop->data)->run_posted();
    });
  }
  if (status < 0) throw std::system_error(-status, std::generic_category(), "event loop");
  core_->loop.data = this;
  mailbox_->wakeup_ = &core_->bell;
  uv_idle_init(&core_->loop, &core_->no_sleep);
  uv_prepare_init(&core_->loop, &core_->before_poll);
  uv_prepare_start(&core_->before_poll, [](uv_prepare_t* handle) {
    static_cast<Loop*>(handle->loop->data)->finish_turn();
  });
}

Loop::~Loop() {
  {
    const std::lock_guard lock(mailbox_->mutex_);
    mailbox_->wakeup_ = nullptr;
    core_->posted.swap(mailbox_->tasks_);
  }
  core_->posted.clear();
  turn_hook_ = nullptr;
  // Destroying a task's captures may defer further tasks.
  while (!deferred_.empty()) std::exchange(deferred_, {}).clear();
  core_->lingering.clear();
  uv_close(reinterpret_cast<uv_handle_t*>(&core_->before_poll), nullptr);
  uv_close(reinterpret_cast<uv_handle_t*>(&core_->no_sleep), nullptr);
  uv_close(reinterpret_cast<uv_handle_t*>(&core_->bell), nullptr);
  uv_run(&core_->loop, UV_RUN_NOWAIT);
  uv_loop_close(&core_->loop);
}

void Loop::run() {
  forget_time();
  uv_run(&core_->loop, UV_RUN_DEFAULT);
  finish_turn();
}

void Loop::stop() {
  post([this] { uv_stop(&core_->loop); });
}

void Loop::compute(io::Task work) { run_on(WorkKind::kCompute, std::move(work)); }

io::Pending Loop::compute(io::Task work, io::Task done) {
  return offload_task(*this, WorkKind::kCompute, std::move(work), std::move(done));
}

std::unique_ptr<io::Alarm> Loop::make_alarm(io::Task callback) {
  return std::make_unique<UvAlarm>(*this, std::move(callback));
}

void Loop::close_after_flush(std::unique_ptr<io::Stream> given) {
  if (!given) return;
  std::unique_ptr<Stream> stream(static_cast<Stream*>(given.release()));
  stream->flush();
  if (stream->state_ != Stream::State::kOpen || stream->loop_ != this) return;
  auto& lingering = core_->lingering;
  if (lingering.size() >= kMostLingering) return;
  io::Pending closing = std::make_unique<LingeringClose>(lingering, std::move(stream));
  const io::AsyncOperation* key = closing.get();
  lingering.emplace(key, std::move(closing));
}

uv_loop_s* Loop::raw() { return &core_->loop; }

void Loop::run_posted() {
  {
    const std::lock_guard lock(mailbox_->mutex_);
    core_->posted.swap(mailbox_->tasks_);
  }
  run_all(core_->posted);
}

void Loop::finish_turn() {
  bool more = true;
  for (int round = 0; more && round < kRoundsPerTurn; ++round) {
    if (!deferred_.empty()) {
      core_->deferred.swap(deferred_);
      run_all(core_->deferred);
    }
    if (turn_hook_) turn_hook_();
    // Deferred tasks may add output, so writing waits for them, but not for ever.
    if (!deferred_.empty() && round + 1 < kRoundsPerTurn) continue;
    more = serve_streams() || !deferred_.empty() || !dirty_.empty();
  }
  if (more) {
    uv_idle_start(&core_->no_sleep, [](uv_idle_t*) {});
  } else {
    uv_idle_stop(&core_->no_sleep);
  }
  forget_time();
}

bool Loop::serve_streams() {
  bool called = false;
  const std::size_t count = dirty_.size();
  for (std::size_t slot = 0; slot < count; ++slot) {
    if (Stream* stream = dirty_[slot]) {
      stream->slot_ = Stream::kNoSlot;
      called |= stream->serve();
    }
  }
  // Streams that became dirty during this round move to the front of the list for the next.
  std::uint32_t kept = 0;
  for (std::size_t slot = count; slot < dirty_.size(); ++slot) {
    if (Stream* stream = dirty_[slot]) {
      stream->slot_ = kept;
      dirty_[kept++] = stream;
    }
  }
  dirty_.resize(kept);
  return called;
}

}  // namespace pgbraid::net
