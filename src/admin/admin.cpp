#include "pgbraid/admin/admin.h"

#include <atomic>
#include <future>
#include <utility>

#include "metrics_port.h"
#include "pgbraid/admin/console.h"
#include "pgbraid/admin/http_endpoints.h"
#include "pgbraid/admin/stats_collector.h"
#include "pgbraid/admin/wait_log.h"
#include "pgbraid/config/snapshot.h"

namespace pgbraid::admin {

struct Admin::Parts {
  static constexpr auto kFetchTimeout = std::chrono::seconds(5);
  static constexpr auto kStopCheck = std::chrono::milliseconds(50);

  Parts(net::Loop& main_loop, runtime::Control& proxy, ProcessHooks process)
      : loop(main_loop),
        control(proxy),
        collector(
            loop, control,
            [this](stats::Snapshot& snapshot, stats::Detail detail) {
              console.add_rows(snapshot, detail);
            },
            process.on_stats),
        console(loop, control, collector, std::move(process)),
        endpoints(control, [this](stats::Detail detail) { return fetch(detail); }),
        http(loop, control.config()->settings,
             [this](std::string_view path) { return endpoints.get(path); }) {}
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;
  ~Parts() { stopping = true; }

  // This runs on an HTTP thread. While the destructor waits for those threads it blocks the loop
  // that would answer them, so the wait here also ends on `stopping`.
  std::optional<stats::Snapshot> fetch(stats::Detail detail) {
    const auto promise = std::make_shared<std::promise<stats::Snapshot>>();
    auto answer = promise->get_future();
    on_loop(loop, guard, [this, detail, promise] {
      collector.observe(
          detail, [promise](stats::Snapshot snapshot) { promise->set_value(std::move(snapshot)); });
    })();
    for (const Time deadline = Clock::now() + kFetchTimeout;
         !stopping && Clock::now() < deadline;) {
      if (answer.wait_for(kStopCheck) == std::future_status::ready) return answer.get();
    }
    return std::nullopt;
  }

  net::Loop& loop;
  runtime::Control& control;
  const CallbackGuard guard = make_callback_guard();
  std::atomic<bool> stopping = false;
  StatsCollector collector;
  WaitLog wait_log{loop, collector};
  Console console;
  HttpEndpoints endpoints;
  MetricsPort http;  // Last, as its threads use the rest.
};

Result<std::unique_ptr<Admin>> Admin::start(net::Loop& loop, runtime::Control& control,
                                            ProcessHooks process, bool http) {
  auto parts = std::make_unique<Parts>(loop, control, std::move(process));
  if (const Result<> opened = http ? parts->http.open() : Result<>(); !opened)
    return fail(opened.error());
  return std::unique_ptr<Admin>(new Admin(std::move(parts)));
}

Admin::Admin(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Admin::~Admin() = default;

void Admin::adopt(std::unique_ptr<net::Stream> stream, runtime::ConsoleLogin login) {
  on_loop(parts_->loop, parts_->guard, [this](auto... arguments) {
    parts_->console.adopt(std::move(arguments)...);
  })(std::move(stream), std::move(login));
}

void Admin::cancel(std::string key) {
  on_loop(parts_->loop, parts_->guard,
          [this](const std::string& text) { parts_->console.cancel(text); })(std::move(key));
}

void Admin::start_http() { parts_->http.open_when_free(); }

io::Pending Admin::stop_http(io::Task done) {
  return parts_->loop.compute([http = parts_->http.release()]() mutable { http.reset(); },
                              std::move(done));
}

bool Admin::operation_under_way() const { return parts_->console.operation_under_way(); }

void Admin::hold_consoles(bool held) { parts_->console.hold(held); }

ReleasedConsoles Admin::release_consoles() { return parts_->console.release(); }

std::size_t Admin::consoles() const { return parts_->console.size(); }

void Admin::begin_draining() {
  parts_->collector.begin_draining();
  parts_->http.offer_to_successor();
}

}  // namespace pgbraid::admin
