#include "pgbraid/admin/http.h"

#include <civetweb.h>
#include <fmt/core.h>

#include <array>
#include <chrono>
#include <exception>
#include <future>

#include "pgbraid/log/log.h"

namespace pgbraid::admin {
namespace {

constexpr std::string_view kFixedHeaders =
    "Allow: GET, HEAD\r\n"
    "Cache-Control: no-store\r\n"
    "Connection: close\r\n"
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'\r\n"
    "X-Content-Type-Options: nosniff\r\n";

// Takes every request, so that none reaches civetweb's own handlers.
int answer_request(mg_connection* connection) {
  const mg_request_info& request = *mg_get_request_info(connection);
  const std::string_view method = request.request_method;
  Response response = {405, "only GET and HEAD are allowed\n"};
  if (method == "GET" || method == "HEAD") {
    try {
      const auto& handler = *static_cast<const HttpServer::Handler*>(request.user_data);
      response = handler(request.local_uri == nullptr ? "" : request.local_uri);
    } catch (const std::exception& error) {  // It must not unwind through C.
      log::error("cannot answer an HTTP request: {}", error.what());
      response = {500, "internal error\n"};
    }
  }
  const std::string head =
      fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}\r\n",
                  response.status, mg_get_response_code_text(connection, response.status),
                  response.type, response.body.size(), kFixedHeaders);
  mg_write(connection, head.data(), head.size());
  if (method != "HEAD") mg_write(connection, response.body.data(), response.body.size());
  return response.status;
}

// civetweb says why it cannot listen only in its log, on the thread that is starting it.
thread_local std::string first_complaint;

int note_complaint(const mg_connection* /*connection*/, const char* message) {
  if (first_complaint.empty()) first_complaint = message;
  log::debug("http: {}", message);
  return 1;
}

std::string listening_port(const std::string& host, int port) {
  if (host == "*") return std::to_string(port);
  const bool ipv6 = host.find(':') != std::string::npos;
  return ipv6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::start(const std::string& host, int port,
                                                      Handler handler) {
  // civetweb would read "a,b:9127" as two ports, or "80,b:9127" as port 80 of every address.
  if (host.find(',') != std::string::npos) return fail("metrics_addr takes one address, or *");
  std::unique_ptr<HttpServer> server(new HttpServer(std::move(handler)));
  server->own_host_ = host == "*" ? "127.0.0.1" : host;
  server->port_ = port;
  const std::string where = listening_port(host, port);
  std::array<const char*, 7> options = {"listening_ports",    where.c_str(), "num_threads", "6",
                                        "request_timeout_ms", "5000",        nullptr};
  mg_callbacks callbacks = {};
  callbacks.begin_request = answer_request;
  callbacks.log_message = note_complaint;
  first_complaint.clear();
  server->context_ = mg_start(&callbacks, &server->handler_, options.data());
  if (server->context_ == nullptr) {
    return fail("cannot serve metrics (metrics_addr, metrics_port): " + first_complaint);
  }
  return server;
}

HttpServer::~HttpServer() {
  if (context_ == nullptr) return;
  // civetweb notices a stop only when its poll returns, after 2 s. Connecting to it ends the poll.
  const auto stopped = std::async(std::launch::async, mg_stop, context_);
  while (stopped.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
    std::array<char, 128> error = {};
    mg_connection* knock =
        mg_connect_client(own_host_.c_str(), port_, 0, error.data(), error.size());
    if (knock == nullptr) break;  // It has stopped listening.
    mg_close_connection(knock);
  }
}

}  // namespace pgbraid::admin
