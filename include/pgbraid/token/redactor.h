#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "pgbraid/base/buffer.h"
#include "pgbraid/session/messages.h"

namespace pgbraid::token {

// Takes the tokens out of one client's input before any executor reads it. What is left assigns ''
// to pgbraid.token, so it can be classified, answered or forwarded like any other statement.
//
// Invariant: reading input that has been redacted finds no token that it did not find before.
class Redactor {
 public:
  // A token, or why an assignment to pgbraid.token gives none.
  using Found = Result<std::string_view>;
  // Returns false to leave the token in the input, and stop.
  using Visitor = absl::FunctionRef<bool(const Found&)>;

  // Where the input stands.
  struct Place {
    const session::ClientSession& client;
    session::Context& context;
    std::size_t offset = 0;  // Of its first whole message.
    // The statement that a Parse which has left the input is making the unnamed one.
    const session::Statement* unnamed = nullptr;
    bool ends_at_flush = false;
  };

  // Reads the whole messages up to the end of the first request, and visits each token that it
  // runs. Returns false if the visitor has.
  [[nodiscard]] bool redact(Buffer& in, const Place& place, Visitor visit);

  // For an upgrade, which must carry every field.
  template <typename Archive>
  void serialize(Archive& archive) {
    auto& [prepared] = *this;
    archive(prepared);
  }

 private:
  void redact_parse(Buffer& in, std::string_view text, const Place& place);
  // Sets `removed` to the number of bytes by which the message has shrunk.
  [[nodiscard]] bool redact_bind(Buffer& in, const wire::Frame& frame, const session::Bind& bind,
                                 const session::Parse& parse, const Place& place, Visitor visit,
                                 std::size_t& removed) const;
  void forget_closed_statements(const Place& place);

  // The tokens that stood in the texts of Parse messages, by the comment that has replaced each.
  absl::flat_hash_map<std::string, std::string> prepared_;
};

// Whether the statement assigns pgbraid.token anything but ''.
[[nodiscard]] bool assigns_token(const catalog::Verdict& verdict, session::Arguments& arguments);

}  // namespace pgbraid::token
