#pragma once

#include <optional>
#include <span>
#include <string>

#include "pgbraid/base/buffer.h"
#include "pgbraid/catalog/type_map.h"
#include "pgbraid/request/completion.h"
#include "pgbraid/session/messages.h"
#include "pgbraid/session/server_check.h"

namespace pgbraid::exec {

// What a Relay needs from its owner. None of these may feed the relay or end its visit.
class RelayHost {
 public:
  // The bytes for the client. send() is like output().append(), for what may be large.
  [[nodiscard]] virtual Buffer& output() = 0;
  virtual void send(std::string_view bytes) = 0;
  // In session mode: the body of a NotificationResponse from the client's own backend.
  virtual void send_notification(std::string_view body) = 0;
  virtual void on_completion(const request::Completion& completion) = 0;

  // Subscribes the client to these channels for the time being, waits until the shared listener has
  // caught up, and later calls Relay::listener_ready(). With `afresh`, it drops what has arrived on
  // channels that the client does not have yet.
  virtual void sync_listener(std::span<const std::string> channels, bool afresh) = 0;
  // A statement is being sent that fails while any session is connected to this database.
  virtual void vacate_database(const std::string& dbname) = 0;

  // These two are called only if the client's session `translates_types`. The second says whether a
  // check of the catalogs that may explain the miss is under way. The host then has the relay fed,
  // and its replies read, again later.
  [[nodiscard]] virtual catalog::TypeMap type_map() { return {}; }
  [[nodiscard]] virtual bool awaits_types(const catalog::TypeMiss& /*miss*/) { return false; }

  // The rest are called only under RelayOptions::guarded.

  // Whether objection() must not be asked yet. The host then feeds the relay again later.
  [[nodiscard]] virtual bool defers_objection(const catalog::Verdict& /*verdict*/) { return false; }
  // Why the statement may not run on this backend, if it may not. It is asked once for each
  // statement, at its Query or Bind.
  [[nodiscard]] virtual std::optional<wire::Error> objection(const catalog::Verdict& verdict,
                                                             std::string_view text,
                                                             session::Arguments& arguments) = 0;
  // What the server must check for the statement that has just met no objection.
  [[nodiscard]] virtual session::TenantChecks take_checks() { return {}; }
  // What must be assigned for the transaction, ahead of that statement.
  [[nodiscard]] virtual std::vector<session::Setting> take_settings(
      const catalog::Verdict& /*verdict*/) {
    return {};
  }
  // A statement that changes settings or the transaction's state is not being executed straight
  // after its Bind. It may run later, or never.
  virtual void on_out_of_order() = 0;

 protected:
  ~RelayHost() = default;
};

struct RelayOptions {
  bool guarded = false;  // Ask the host about each statement.
  // End the visit at the first chance, so that each request is routed afresh.
  bool lockstep = false;
  bool quick = false;  // The first request is known to take little time.
};

}  // namespace pgbraid::exec
