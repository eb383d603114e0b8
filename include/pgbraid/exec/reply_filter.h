#pragma once

#include "pgbraid/exec/relay_host.h"
#include "pgbraid/session/backend.h"

namespace pgbraid::exec {

// Passes a server's replies to the client, with the pooler's doings taken out of them, and counts
// the ReadyForQuery messages that the client is owed.
class ReplyFilter {
 public:
  void begin(RelayHost& host) {
    host_ = &host;
    clear();
  }
  void clear() {
    owed_readies_ = 0;
    request_ = {};
  }

  [[nodiscard]] std::size_t owed_readies() const { return owed_readies_; }
  void expect_ready() { ++owed_readies_; }
  // The server has answered or skipped the message that was to bring the next one.
  void drop_ready() { --owed_readies_; }
  // The request is over. Returns whether it met an error.
  [[nodiscard]] bool end_request() { return std::exchange(request_, {}).failed; }

  // The first request is one inert read. It may run before its columns have been checked, because
  // its replies can still be replaced by an error.
  void expect_lone_read() { request_.lone_read = true; }
  [[nodiscard]] bool can_retract() const { return request_.lone_read && owed_readies_ == 0; }
  // The check has failed.
  void retract();
  // The client gets this error, and none of the request's further replies.
  void reject(const wire::Error& error);
  [[nodiscard]] bool rejected() const { return request_.rejected; }
  // The client is to get this error in place of that of the entry with Purpose::kRefusal.
  void set_refusal(wire::Error error) { refusal_ = std::move(error); }
  // The client is to get this error in place of that of a check of its tenant.
  void set_tenant_failure(wire::Error error) { tenant_failure_ = std::move(error); }
  // The cancel that is on its way stands for the client's statement_timeout.
  void blame_timeout() { request_.timed_out = true; }

  [[nodiscard]] bool muted() const { return request_.muted; }
  void pass(std::string_view bytes) {
    if (!request_.muted) host_->send(bytes);
  }
  // `copies` says that the entry's statement, if it has one, is a shared copy with another name.
  void pass_error(const session::Entry& entry, const wire::Frame& reply, bool copies,
                  session::Reuse& reuse);

 private:
  // What holds for the replies up to the client's next ReadyForQuery.
  struct RequestState {
    bool lone_read = false;
    bool muted = false;  // The client has had an error, and gets no more of them.
    bool rejected = false;
    bool timed_out = false;
    bool failed = false;
  };

  RelayHost* host_ = nullptr;
  std::size_t owed_readies_ = 0;
  RequestState request_;
  wire::Error refusal_;
  wire::Error tenant_failure_;
};

}  // namespace pgbraid::exec
