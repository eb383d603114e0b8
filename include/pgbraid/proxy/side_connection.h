#pragma once

#include <memory>

#include "pgbraid/proxy/connector.h"
#include "pgbraid/session/backend.h"

namespace pgbraid::proxy {

// A server connection beside the pools, for the pooler's own simple queries. They may be sent at
// once, and wait for the login. It speaks the server's own encoding and never times out idle.
class SideConnection final : private net::StreamHandler, private session::Audience {
 public:
  // None may destroy the connection, except on_lost(), which is the last call.
  class Owner {
   public:
    // A notification, or a row of a query.
    virtual void on_message(const wire::Frame& message) = 0;
    // The oldest unanswered query is done.
    virtual void on_answered() = 0;
    // Any error of a query counts too.
    virtual void on_lost(const std::string& why) = 0;

   protected:
    ~Owner() = default;
  };

  SideConnection(std::shared_ptr<LocalPool> pool, Owner& owner);
  SideConnection(const SideConnection&) = delete;
  SideConnection& operator=(const SideConnection&) = delete;
  ~SideConnection();

  void query(std::string_view text);

 private:
  void on_connected(Dedicated::Outcome outcome);
  void flush();
  void on_input() override;
  void on_closed(std::string_view reason) override;
  void on_rows(const session::Entry& /*entry*/, std::string_view /*bytes*/) override {}
  void on_reply(const session::Entry* entry, const wire::Frame& reply) override;
  void on_fate(session::Entry& entry, session::Fate fate) override;

  Owner& owner_;
  Dedicated dedicated_;
  std::unique_ptr<net::Stream> stream_;
  session::Backend backend_;
  std::string error_;
};

}  // namespace pgbraid::proxy
