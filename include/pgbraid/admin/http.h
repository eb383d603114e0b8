#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "pgbraid/base/result.h"

struct mg_context;

namespace pgbraid::admin {

struct Response {
  int status = 200;
  std::string body;
  const char* type = "text/plain; charset=utf-8";
};

// Answers GET and HEAD on threads of its own, several at once. It serves no files.
// Destroying it waits for the requests under way.
class HttpServer {
 public:
  using Handler = std::function<Response(std::string_view path)>;

  // `host` is an address, a name, or "*".
  [[nodiscard]] static Result<std::unique_ptr<HttpServer>> start(const std::string& host, int port,
                                                                 Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

 private:
  explicit HttpServer(Handler handler) : handler_(std::move(handler)) {}

  Handler handler_;
  std::string own_host_;  // An address at which this server can reach itself.
  int port_ = 0;
  mg_context* context_ = nullptr;
};

}  // namespace pgbraid::admin
