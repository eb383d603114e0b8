#pragma once

#include "pgbraid/exec/relay_host.h"
#include "pgbraid/exec/type_translation.h"
#include "pgbraid/session/backend.h"

namespace pgbraid::exec {

// Translates the type ids in one visit's messages, on a shard that is not the home shard. A message
// with an id that the catalog snapshots do not explain waits until they have been checked.
class TypeGate {
 public:
  // After kWait the host has the message offered again. After kFailed, see error().
  enum class Status : std::uint8_t { kDone, kWait, kFailed };

  explicit TypeGate(session::Backend& backend) : backend_(backend) {}

  void begin(RelayHost& host);
  // The client has been sent all replies to a request.
  void end_request();
  void end();
  [[nodiscard]] bool active() const { return host_ != nullptr; }
  [[nodiscard]] const wire::Error& error() const { return error_; }

  // The client's messages. Each of these leaves `out` empty if nothing has changed.

  // Makes sure that Backend::parameter_types() can translate these.
  [[nodiscard]] Status admit_types(std::string_view types);
  [[nodiscard]] Status lookup_text(std::string_view text, sql::Dialect dialect,
                                   std::optional<std::string>& out);
  [[nodiscard]] Status lookup_values(const session::Statement& statement, std::string_view bound,
                                     std::optional<std::string>& out);
  // For a text whose EXECUTE may run a look-up.
  [[nodiscard]] Status admit_executed(const catalog::Verdict& verdict,
                                      const session::ClientSession& client,
                                      session::Context& context);
  void note_binary_results() { binary_results_ = true; }
  // Rows do not show their types. So where those matter, this sends a Describe ahead of the
  // portal's Execute. `verdict` is null for a cursor.
  void describe_ahead(std::string_view portal, const catalog::Verdict* verdict);

  // The server's messages.

  [[nodiscard]] bool wants_rows() const { return replies_.wants_rows(); }
  // Call it before the reply is matched with the ledger. The client is to get translated().
  [[nodiscard]] Status take_reply(const session::Entry& entry, const wire::Frame& reply);
  [[nodiscard]] std::string_view translated() const { return translated_; }
  [[nodiscard]] bool holds_reply() const { return holds_reply_; }
  // For a reply that the client will not get, in place of take_reply().
  void pass_untranslated(const wire::Frame& reply) {
    replies_.end_rows();
    translated_ = reply.bytes;
    holds_reply_ = false;
  }

 private:
  using Attempt = absl::FunctionRef<catalog::TypeMap::Done()>;
  [[nodiscard]] Status attempt(Attempt translate);
  [[nodiscard]] Status rewrite(std::string_view original, std::optional<std::string>& out,
                               absl::FunctionRef<Translated()> translate);

  session::Backend& backend_;
  RelayHost* host_ = nullptr;
  catalog::TypeMap map_;
  ReplyTranslator replies_;
  std::string_view translated_;
  wire::Error error_;
  bool map_is_old_ = false;      // It was fetched for an earlier request.
  bool lookup_ = false;          // The present request looks up types.
  bool had_lookup_ = false;      // One of this visit did, and may have declared a cursor.
  bool binary_results_ = false;  // A portal of this visit may give its rows in binary.
  bool holds_reply_ = false;
};

}  // namespace pgbraid::exec
