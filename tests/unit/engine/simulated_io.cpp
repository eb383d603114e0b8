#include "simulated_io.h"

#include <algorithm>

namespace pgbraid::engine::test {

bool SimulatedStream::deliver(std::size_t most) {
  if (handler_ == nullptr || !attached_) return false;
  if (link_->to_pooler.empty()) {
    if (!link_->peer_done) return false;
    std::exchange(handler_, nullptr)->on_closed("end of input");
    return true;
  }
  if (in_.size() >= input_limit_ && !link_->peer_done) return false;
  in_.append(std::string_view(link_->to_pooler).substr(0, most));
  link_->to_pooler.erase(0, most);
  handler_->on_input();
  return true;
}

void SimulatedStream::flush() {
  if (!link_->pooler_done && !link_->peer_done) link_->from_pooler += out_.view();
  out_.clear();
}

void SimulatedStream::end_output() {
  flush();
  link_->pooler_done = true;
}

class SimulatedLoop::Alarm final : public io::Alarm {
 public:
  Alarm(SimulatedLoop& loop, io::Task callback) : loop_(loop), callback_(std::move(callback)) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() override { stop(); }

  // As with libuv, no alarm rings in less than a millisecond.
  void set(Duration delay, Duration period) override {
    stop();
    due = loop_.time_ + std::max<Duration>(delay, std::chrono::milliseconds(1));
    period_ = period;
    const auto later = [this](const Alarm* other) { return other->due > due; };
    loop_.alarms_.insert(std::ranges::find_if(loop_.alarms_, later), this);
  }
  void stop() override { loop_.alarms_.remove(this); }
  [[nodiscard]] bool active() const override { return std::ranges::count(loop_.alarms_, this) > 0; }

  void ring() {
    period_ > Duration::zero() ? set(period_, period_) : stop();
    callback_();
  }

  Time due;

 private:
  SimulatedLoop& loop_;
  io::Task callback_;
  Duration period_{};
};

SimulatedLoop::~SimulatedLoop() { Clock::simulated = nullptr; }

void SimulatedLoop::advance(Duration span) {
  time_ += span;
  forget_time();
}

std::optional<Duration> SimulatedLoop::until_next_alarm() const {
  return alarms_.empty() ? std::nullopt : std::optional(alarms_.front()->due - time_);
}

bool SimulatedLoop::ring_alarm() {
  if (alarms_.empty() || alarms_.front()->due > time_) return false;
  alarms_.front()->ring();
  return true;
}

bool SimulatedLoop::run_posted_task() {
  if (posted_.empty()) return false;
  io::Task task = std::move(posted_.front());
  posted_.pop_front();
  task();
  return true;
}

bool SimulatedLoop::run_deferred() {
  if (deferred_.empty()) return false;
  for (io::Task& task : std::exchange(deferred_, {})) task();
  return true;
}

std::unique_ptr<io::Alarm> SimulatedLoop::make_alarm(io::Task callback) {
  return std::make_unique<Alarm>(*this, std::move(callback));
}

io::Pending SimulatedLoop::compute(io::Task work, io::Task done) {
  post(std::move(work));
  return post_pending(std::move(done));
}

io::Pending SimulatedLoop::post_pending(io::Task task) {
  struct Call final : io::AsyncOperation {
    std::shared_ptr<io::Task> task;
  };
  auto call = std::make_unique<Call>();
  call->task = std::make_shared<io::Task>(std::move(task));
  post([wanted = std::weak_ptr(call->task)] {
    if (const auto task = wanted.lock()) (*task)();
  });
  return call;
}

}  // namespace pgbraid::engine::test
