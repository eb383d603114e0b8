#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/io/loop.h"
#include "pgbraid/io/stream.h"

namespace pgbraid::engine::test {

class SimulatedStream;

// A connection, as the peer of the pooler sees it.
struct Link {
  std::string to_pooler;
  std::string from_pooler;
  SimulatedStream* stream = nullptr;  // Null once the pooler has closed its end.
  bool pooler_done = false;           // Nothing more will come from the pooler.
  bool peer_done = false;             // The peer has hung up.
};

// The pooler's end of a Link. Its output never blocks.
class SimulatedStream final : public io::Stream {
 public:
  explicit SimulatedStream(std::shared_ptr<Link> link) : link_(std::move(link)) {
    link_->stream = this;
  }
  ~SimulatedStream() override {
    link_->stream = nullptr;
    link_->pooler_done = true;
  }

  // Gives the handler at most that many bytes, or else the hang-up. Returns false if it has
  // nothing to give. The handler may destroy the stream.
  bool deliver(std::size_t most);

  void set_handler(io::StreamHandler* handler) override { handler_ = handler; }
  void set_input_limit(std::size_t limit) override { input_limit_ = limit; }
  void resume_input() override {}
  [[nodiscard]] Buffer& out() override { return out_; }
  void send(std::string_view bytes) override { out_.append(bytes); }
  void flush() override;
  [[nodiscard]] std::size_t pending_output() const override { return out_.size(); }
  void end_output() override;
  void detach() override { attached_ = false; }
  void attach(io::Loop& /*loop*/) override { attached_ = true; }
  [[nodiscard]] const io::Address& peer() const override { return address_; }
  [[nodiscard]] io::Address local() const override { return address_; }
  [[nodiscard]] int descriptor() const override { return -1; }
  [[nodiscard]] std::string tls_description() const override { return ""; }

 private:
  std::shared_ptr<Link> link_;
  io::StreamHandler* handler_ = nullptr;
  Buffer out_;
  io::Address address_;
  std::size_t input_limit_ = kReadSize;
  bool attached_ = true;
};

// A loop that does only what it is told to, when it is told to. While it exists, it is the clock.
class SimulatedLoop final : public io::Loop {
 public:
  SimulatedLoop() { Clock::simulated = &time_; }
  ~SimulatedLoop() override;

  void advance(Duration span);
  // Each of these returns whether it had anything to do.
  bool ring_alarm();
  bool run_posted_task();
  bool run_deferred();
  [[nodiscard]] std::optional<Duration> until_next_alarm() const;

  [[nodiscard]] std::unique_ptr<io::Alarm> make_alarm(io::Task callback) override;
  void post(io::Task task) override { posted_.push_back(std::move(task)); }
  void defer(io::Task task) override { deferred_.push_back(std::move(task)); }
  void compute(io::Task work) override { post(std::move(work)); }
  [[nodiscard]] io::Pending compute(io::Task work, io::Task done) override;
  void close_after_flush(std::unique_ptr<io::Stream> stream) override { stream->flush(); }

  // Like io::call_soon(), but in its turn among the posted tasks, with no time passing.
  [[nodiscard]] io::Pending post_pending(io::Task task);

 private:
  class Alarm;

  Time time_{std::chrono::hours(1000)};
  std::list<Alarm*> alarms_;  // Those that are set, the earliest first.
  std::list<io::Task> posted_;
  std::vector<io::Task> deferred_;
};

}  // namespace pgbraid::engine::test
