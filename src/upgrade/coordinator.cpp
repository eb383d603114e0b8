#include "pgbraid/upgrade/coordinator.h"

#include <unistd.h>

#include "pgbraid/log/log.h"
#include "pgbraid/net/descriptors.h"
#include "predecessor.h"
#include "successor.h"

namespace pgbraid::upgrade {

struct Coordinator::Parts {
  // A client only ever moves forward. So a cancel that matches nobody here goes back as far as
  // there are predecessors, and then forward, in case it has crossed its client on the way.
  void route_cancel(std::unique_ptr<net::Stream> requester, std::string key, bool may_go_back) {
    Link* next = may_go_back && predecessor ? static_cast<Link*>(predecessor.get()) : nullptr;
    if (next == nullptr && successor && !successor->starting()) next = successor.get();
    auto pair = StreamExporter::prepare(*requester);
    if (next == nullptr || !pair) return;
    next->send(
        Cancel{process.streams.pack(std::move(requester), std::move(*pair)), std::move(key)});
  }

  void on_cancel(Cancel cancel, bool from_successor) {
    auto requester = unpack(process.loop, std::move(cancel.requester));
    if (runtime::deliver_cancel(process.shared(), requester, cancel.key)) return;
    route_cancel(std::move(requester), std::move(cancel.key), from_successor);
  }

  ThisProcess process;
  std::unique_ptr<Predecessor> predecessor = {};
  std::unique_ptr<Successor> successor = {};
};

Coordinator::Coordinator(net::Loop& loop, runtime::Proxy& proxy, admin::Admin& admin,
                         ProcessHooks hooks)
    : parts_(new Parts{{loop, proxy.process(), admin, std::move(hooks)}}) {
  ThisProcess& process = parts_->process;
  process.on_cancel = [this](Cancel cancel, bool from_successor) {
    parts_->on_cancel(std::move(cancel), from_successor);
  };
  for (const auto& thread : process.runtime.threads) {
    process.workers.emplace_back(thread->worker(),
                                 [&thread] { return thread->login_service().logins(); });
  }
  process.runtime.cancel_forwarder = this;
}

Coordinator::~Coordinator() = default;

void Coordinator::stop() {
  parts_->successor.reset();
  parts_->predecessor.reset();
  parts_->process.run_everywhere([](WorkerPart& part) { part.stop(); });
}

Result<> Coordinator::take_over_from(std::shared_ptr<net::MessageSocket> socket) {
  parts_->predecessor = std::make_unique<Predecessor>(parts_->process, std::move(socket), [this] {
    parts_->process.loop.destroy_later(std::move(parts_->predecessor));
  });
  return parts_->predecessor->start();
}

Result<> Coordinator::check_ready() const {
  ThisProcess& process = parts_->process;
  if (parts_->successor || (parts_->predecessor && !parts_->predecessor->completed()))
    return fail("an upgrade is already under way");
  if (process.shared().suspended) return fail("the pooler is suspended: RESUME first");
  if (getpid() == 1) return fail("this is process 1, and its container would end with it");

  // Each bridge takes one more, and the shipments on their way take some.
  constexpr std::size_t kOtherDescriptors = 64;
  std::atomic<std::size_t> needed = net::Socket::open_count() + kOtherDescriptors;
  process.run_everywhere([&needed](WorkerPart& part) { needed += part.tls_streams(); });
  if (needed <= net::descriptor_limit()) return {};
  return fail(fmt::format("it needs {} file descriptors, and the limit is {}", needed.load(),
                          net::descriptor_limit()));
}

void Coordinator::begin(Preamble preamble, const std::vector<std::string>& arguments, Done done) {
  preamble.hash_secret = hash_secret();
  preamble.descriptors = net::Socket::open_count();
  auto child = Child::spawn(preamble, arguments);
  if (!child) return done(fail(child.error()));
  Successor::Events events{[this, done = std::move(done)](const Result<pid_t>& outcome) {
                             if (!outcome)
                               parts_->process.loop.destroy_later(std::move(parts_->successor));
                             done(outcome);
                           },
                           [this] { return parts_->predecessor != nullptr; }};
  parts_->successor =
      std::make_unique<Successor>(parts_->process, std::move(*child), std::move(events));
  parts_->successor->start();
}

void Coordinator::abandon(const std::string& why) {
  if (parts_->successor && parts_->successor->starting()) parts_->successor->fail(why);
}

bool Coordinator::superseded() const { return parts_->successor && !parts_->successor->starting(); }

void Coordinator::forward_cancel(std::unique_ptr<net::Stream> requester, std::string key) {
  requester->detach();
  net::Loop& loop = parts_->process.loop;
  loop.post([this, &loop, requester = std::move(requester), key = std::move(key)]() mutable {
    requester->attach(loop);
    parts_->route_cancel(std::move(requester), std::move(key), true);
  });
}

}  // namespace pgbraid::upgrade
