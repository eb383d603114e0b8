#include "metrics_port.h"

#include "pgbraid/log/log.h"
#include "pgbraid/net/connect.h"

namespace pgbraid::admin {
namespace {

constexpr auto kPortRetry = std::chrono::seconds(1);
constexpr auto kPortRetryOnceOffered = std::chrono::milliseconds(10);
constexpr auto kSuccessorLookPeriod = std::chrono::milliseconds(100);

}  // namespace

MetricsPort::MetricsPort(net::Loop& loop, const config::Settings& settings,
                         HttpServer::Handler handler)
    : loop_(loop),
      host_(settings.metrics_addr),
      port_(settings.metrics_port),
      shared_(settings.so_reuseport),
      handler_(std::move(handler)),
      meeting_place_(io::Address::unix_path(fmt::format("@pgbraid-metrics/{}/{}", host_, port_))),
      next_try_(loop, [this] { listen() ? next_try_.stop() : wait_for_port(); }),
      next_look_(loop, [this] { look_for_successor(); }) {}

Result<> MetricsPort::open() {
  if (port_ != 0 && !shared_) return listen();
  open_when_free();
  return {};
}

void MetricsPort::open_when_free() {
  if (port_ == 0 || http_) return;
  if (const Result<> opened = listen(); !opened) {
    log::warning("{}; will keep trying", opened.error());
    wait_for_port();
    next_try_.repeat(kPortRetry);
  }
}

Result<> MetricsPort::listen() {
  auto server = HttpServer::start(host_, port_, handler_);
  if (!server) return fail(server.error());
  http_ = *std::move(server);
  claim_.reset();
  log::info("serving metrics on {} port {}", host_, port_);
  return {};
}

// If another process is waiting already, this one gets the name at a later try.
void MetricsPort::wait_for_port() {
  if (claim_ || !meeting_place_) return;
  auto listener = net::Listener::bind(*meeting_place_, {});
  const auto on_offer = [this](net::Socket /*offer*/) { next_try_.repeat(kPortRetryOnceOffered); };
  if (listener && (*listener)->start(loop_, on_offer)) claim_ = std::move(*listener);
}

std::unique_ptr<HttpServer> MetricsPort::release() {
  next_try_.stop();
  next_look_.stop();
  claim_.reset();
  return std::move(http_);
}

void MetricsPort::offer_to_successor() {
  next_try_.stop();
  claim_.reset();
  if (!http_ || !shared_ || !meeting_place_) return;
  next_look_.repeat(kSuccessorLookPeriod);
  look_for_successor();
}

void MetricsPort::look_for_successor() {
  look_ = net::connect(loop_, *meeting_place_, {}, [this](const auto& successor) {
    if (!successor) return;
    log::info("leaving the metrics port to the process that waits for it");
    closing_ = std::async(std::launch::async, [http = release()]() mutable { http.reset(); });
  });
}

}  // namespace pgbraid::admin
