#pragma once

#include "pgbraid/session/request.h"

namespace pgbraid::session {

// What the pooler may take upon itself at this moment.
struct Latitude {
  bool no_backend_free = false;
  bool awaits_tenant = false;  // What follows a BEGIN decides its queue or host: always defer it.
  bool must_route = false;     // No backend can be chosen before the tenant is known.
  bool has_login_settings = false;  // A login trigger has set something, which DISCARD ALL undoes.
};

// A client that has no backend: answers what needs none, and finds the request that needs one.
class Lobby {
 public:
  struct Outcome {
    enum class Next : std::uint8_t { kAnswered, kNeedInput, kNeedBackend, kTerminate, kMalformed };

    Next next = Next::kNeedInput;
    std::size_t wanted = 0;  // kNeedInput: how much input must be at hand.
    // kNeedBackend, if the request has one of the usual forms; valid until the input changes.
    Request request;
    const catalog::Verdict* verdict = nullptr;
  };

  // Deals with one request or message from the front of `in`.
  [[nodiscard]] Outcome serve(Buffer& in, Buffer& out, Client& client, Context& context,
                              Latitude latitude);
  // Has serve() acknowledge the Parses at the front of the input although no server has seen them.
  // A mistake in one then shows at its first use. It must hold that only_prepares() of that input.
  void trust_parses() { trusts_parses_ = true; }

  // Fails the request at the front of `in`, as a server would: a transaction is left aborted, and
  // extended-protocol messages are ignored up to their Sync.
  void refuse(Buffer& in, Buffer& out, Client& client, const wire::Error& error);
  // The same for a request that has left the input: all of it, or with `ended` false only a part.
  void refuse_taken(Buffer& out, Client& client, const wire::Error& error, bool ended);

  // The verdict on the first text of the request at the front. Take it when that request leaves.
  Classified memo;

 private:
  void drop(Buffer& in, const wire::Frame& frame);
  bool answer_message(const wire::Frame& frame, Buffer& out, Client& client, Context& context,
                      Latitude latitude);

  std::uint32_t body_left_ = 0;  // Of a message that is being dropped.
  bool skipping_ = false;
  bool trusts_parses_ = false;  // Until the next Sync or Flush.
};

// Whether the input starts with a Parse, and has nothing but Parse and Close messages from there to
// a Sync or a Flush. No reply to those carries any data.
[[nodiscard]] bool only_prepares(std::string_view input);

// Answers a request that runs one statement, if no server is needed for it: a BEGIN that can be
// deferred, what may follow one, a SET that is sure to succeed, and the dropping of statements.
[[nodiscard]] bool answer_statement(const Request& request, const catalog::Verdict& verdict,
                                    Buffer& out, Client& client, Context& context,
                                    Latitude latitude);
// Describes a statement that would be deferred. False for any other.
[[nodiscard]] bool describe_deferrable(const Statement& statement, Buffer* out);

}  // namespace pgbraid::session
