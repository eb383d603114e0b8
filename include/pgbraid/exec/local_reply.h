#pragma once

#include "pgbraid/request/request.h"

namespace pgbraid::exec {

// What decides, at this moment, how much the pooler answers without a server.
struct DeferralPolicy {
  bool keeps_backend = false;  // The client is pinned, and its backend answers everything.
  bool no_backend_free = false;
  bool busy = false;           // Transactions are to hold no backend for as long as they can.
  bool repeats_reads = false;  // The client's default isolation level is above READ COMMITTED.
  bool awaits_tenant = false;  // What follows a BEGIN decides its queue or host: always defer it.
  bool must_route = false;     // No backend can be chosen before the tenant is known.
  bool has_login_settings = false;  // A login trigger has set something, which DISCARD ALL undoes.
};

// The executor for what needs no server. It also stands at the front of a client's input between
// visits: it finds where messages end, drops those that follow an error, and reads the Request.
class LocalReply {
 public:
  enum class Next : std::uint8_t {
    kHandled,    // A message or a lone Parse has been answered or dropped.
    kCompleted,  // A request that runs a statement has been answered.
    kNeedInput,  // At least `wanted` bytes must be at hand.
    kNeedBackend,
    kTerminate,
    kMalformed,
  };
  struct Served {
    Next next = Next::kNeedInput;
    std::size_t wanted = 0;
    bool ran_first_step = false;  // With kHandled: it has answered the start of `request`.
  };

  // Deals with one request or message from the front of `in`. With kNeedBackend, `request` is the
  // request at the front.
  [[nodiscard]] Served serve(Buffer& in, Buffer& out, session::ClientSession& client,
                             session::Context& context, DeferralPolicy policy,
                             request::Request& request);
  // Has serve() acknowledge the Parses at the front of the input although no server has seen them.
  // A mistake in one then shows at its first use. It must hold that only_prepares() of that input.
  void trust_parses() { trusts_parses_ = true; }

  // Whether serve() will drop what is at the front of the input, unless it is a Sync.
  [[nodiscard]] bool dropping() const { return skipping_ || body_left_ > 0; }

  // Fails the request at the front of `in`, as a server would: a transaction is left aborted, and
  // extended-protocol messages are ignored up to their Sync.
  void refuse(Buffer& in, Buffer& out, session::ClientSession& client, const wire::Error& error);
  // The same for a request that has left the input: all of it, or with `ended` false only a part.
  void refuse_taken(Buffer& out, session::ClientSession& client, const wire::Error& error,
                    bool ended);

  // What it is dropping after an error, which an upgrade must carry.
  struct Dropping {
    std::uint32_t body_left = 0;
    bool until_sync = false;
  };
  [[nodiscard]] Dropping what_is_dropped() const { return {body_left_, skipping_}; }
  void set_dropping(Dropping dropping) {
    body_left_ = dropping.body_left;
    skipping_ = dropping.until_sync;
  }

 private:
  [[nodiscard]] static Served serve_start(Buffer& in, Buffer& out, session::ClientSession& client,
                                          session::Context& context, DeferralPolicy policy,
                                          const request::Request& request);
  void drop(Buffer& in, const wire::Frame& frame);
  bool answer_message(const wire::Frame& frame, Buffer& out, session::ClientSession& client,
                      session::Context& context, DeferralPolicy policy);

  std::uint32_t body_left_ = 0;  // Of a message that is being dropped.
  bool skipping_ = false;
  // Of the last Parse that was answered, for a Describe that follows it.
  std::shared_ptr<const session::KnownParses::Known> known_;
  bool trusts_parses_ = false;  // Until the next Sync or Flush.
};

// Whether the input starts with a Parse, and has nothing from there to a Sync or a Flush but Parse
// and Close messages, and Describes that each follow the Parse of a text which the pool knows. The
// client must be one whose Parses the pooler can keep without a server.
[[nodiscard]] bool only_prepares(std::string_view input, const session::ClientSession& client,
                                 const session::Context& context);

// Answers a request that runs one statement, if no server is needed for it: a BEGIN that can be
// deferred, what may follow one, a SET that is sure to succeed, and the dropping of statements. The
// caller writes any ReadyForQuery.
[[nodiscard]] bool answer_statement(const request::Step& step, Buffer& out,
                                    session::ClientSession& client, session::Context& context,
                                    DeferralPolicy policy);
// Describes a statement that would be deferred. False for any other.
[[nodiscard]] bool describe_deferrable(const session::Statement& statement, Buffer* out);

}  // namespace pgbraid::exec
