#pragma once

#include <string>
#include <string_view>

#include "harness/message.h"
#include "harness/socket.h"

namespace pgbraid::test {

struct Login {
  std::string user = "app";
  std::string database = "test";
  Parameters parameters = {};
  std::int32_t protocol = wire::kProtocol30;
};

// A blocking client that speaks the protocol message by message. Every wait has a deadline.
class Client {
 public:
  // Logs in by trust; throws if refused.
  explicit Client(int port, const Login& login = {});
  // Sends nothing, for tests of the login itself.
  [[nodiscard]] static Client unstarted(int port);
  // Sends the startup packet and reads up to ReadyForQuery, a password request or the end.
  Reply start(const Login& login = {});

  void send(std::string_view bytes) { socket_.send(bytes); }
  Message read();
  // Reads through the `count`th message of a type, or to the end of the stream.
  Reply read_until(char type = wire::back::kReadyForQuery, int count = 1);
  // Sends messages and reads one ReadyForQuery for each Query, Sync and FunctionCall among them.
  Reply exchange(std::string_view bytes);
  Reply query(std::string_view sql) { return exchange(msg::query(sql)); }
  // The rows of a query, as Reply::rows gives them; throws on an error.
  std::string sql(std::string_view sql) { return query(sql).rows(); }

  // Returns once the server has closed the cancel request's connection.
  void cancel() const;

  [[nodiscard]] Socket& socket() { return socket_; }
  [[nodiscard]] const Reply& greeting() const { return greeting_; }
  // The body of BackendKeyData: a process id and a secret.
  [[nodiscard]] const std::string& key() const { return key_; }
  // The latest ParameterStatus values.
  [[nodiscard]] const Parameters& parameters() const { return parameters_; }

 private:
  Client(int port, Socket socket);

  int port_;
  Socket socket_;
  Reply greeting_;
  std::string key_;
  Parameters parameters_;
};

void send_cancel(int port, std::string_view key);

}  // namespace pgbraid::test
