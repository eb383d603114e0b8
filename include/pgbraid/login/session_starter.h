#pragma once

#include <memory>

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/dedicated_connection.h"
#include "pgbraid/engine/pooled_query.h"
#include "pgbraid/login/login_host.h"

namespace pgbraid::login {

// Finishes a login: finds out what a server would report for the client's startup parameters,
// asking one only for parameters that none has accepted yet, then makes the Client. What is
// remembered of a pool is used only while its LoginCheck is current, or all its backends are busy.
class SessionStarter final : public engine::Connection, private io::StreamHandler {
 public:
  SessionStarter(engine::AuthenticatedClient admitted, const Identity& identity);

  // Call it once the worker owns this object.
  void begin();

  [[nodiscard]] const engine::Account& account() const override { return *self_.account; }
  void dismiss(const wire::Error& error) override;
  void cancel(std::unique_ptr<io::Stream> /*requester*/) override {}
  void describe(stats::ConnectionRow& row, Time now) const override;
  [[nodiscard]] std::optional<Time> parked_since() const override {
    return query_ && query_->has_pool() ? std::nullopt : std::optional(self_.connected);
  }

 private:
  void on_input() override {}
  void on_closed(std::string_view reason) override;
  [[nodiscard]] const engine::Target& target() const;
  // Whether SUSPEND or KILL keeps it from finishing until RESUME.
  [[nodiscard]] bool held() const;
  void proceed();
  [[nodiscard]] bool awaits_checks();
  void await_check(engine::LoginCheck& check);
  void prove_right(const std::shared_ptr<engine::LocalPool>& pool);
  void ask_server();
  void on_answer(const session::Answers& answers, session::Backend* backend);
  void on_patience();
  [[nodiscard]] std::optional<wire::Error> timeout() const;
  [[nodiscard]] std::optional<wire::Error> obstacle() const;
  [[nodiscard]] bool may_be_down() const;
  void finish(engine::SessionStart start);
  void stop_waiting();

  engine::AuthenticatedClient self_;
  bool long_key_;
  session::GrantRef grant_;
  // application_name is kept apart, as any server takes any name.
  session::SettingsRef parameters_;
  std::optional<std::string> application_name_;
  std::size_t shard_ = 0;
  std::unique_ptr<engine::PooledQuery> query_;
  std::unique_ptr<engine::DedicatedConnection>
      proof_;  // A login of its own, for a role whose right is in doubt.
  bool proved_ = false;
  std::unique_ptr<io::Timer> patience_;
};

// Writes AuthenticationOk and all that follows it, up to ReadyForQuery.
void write_login_replies(Buffer& out, const session::Report& report, std::string_view cancel_key,
                         std::string_view notice);

}  // namespace pgbraid::login
