// What a peer can send before it has proved anything.

#include "fuzz.h"
#include "pgbraid/auth/challenger.h"
#include "pgbraid/auth/crypto.h"
#include "pgbraid/auth/responder.h"
#include "pgbraid/io/address.h"
#include "pgbraid/token/jwt.h"
#include "pgbraid/wire/proxy_header.h"
#include "pgbraid/wire/reader.h"
#include "pgbraid/wire/startup.h"

namespace pgbraid::fuzz {
namespace {

constexpr std::string_view kPassword = "a password that is in no seed";

// The nonce in the message that our side has just written, if it has one.
void note_nonce(Buffer& out, std::string& nonce) {
  if (const std::size_t at = out.view().find("r="); nonce.empty() && at != std::string_view::npos) {
    std::string_view rest = out.view().substr(at + 2);
    nonce = take_field(rest, ',');
  }
  out.clear();
}

// Plays the input's messages to one side of an exchange, with its nonce in place of a "#".
// Returns whether it ended in success, which no input may get from a SCRAM exchange.
template <typename Side>
bool converse(Side& side, Buffer& out, std::string_view input) {
  std::string nonce;
  bool over = false;
  bool done = false;
  while (!input.empty()) {
    note_nonce(out, nonce);
    std::string body(wire::peek_frame(take_message(input)).bytes);
    body.erase(0, wire::kHeaderSize);
    if (const std::size_t at = body.find('#'); at != std::string::npos) body.replace(at, 1, nonce);
    auto step = side.on_message(body, out);
    if (step == auth::Step::kKeys) {
      auth::Derivation derivation = side.derivation();
      check(derivation.iterations > 0 && derivation.iterations <= auth::kMaxIterations,
            "the work that a peer can ask for is bounded");
      derivation.iterations = 1;
      step = side.on_keys(auth::derive_keys(derivation), out);
    }
    check(!over || !step, "nothing is accepted after the end");
    done |= step == auth::Step::kDone;
    over = done || !step;
  }
  return done;
}

}  // namespace

void startup(std::string_view input) {
  // A startup packet is a message without its type.
  const std::string packet = take_message(input).erase(0, 1);
  const wire::FirstPacket opening = wire::peek_first_packet(packet);
  if (opening.kind != wire::FirstPacket::Kind::kStartup) return;
  check(opening.size <= packet.size(), "a packet lies within the input");
  const auto read = wire::read_startup(opening);
  if (!read) return;
  check(!read->user.empty() && !read->database.empty(), "a login names a user and a database");
  Buffer out;
  wire::write_negotiation(out, *read);
  check(wire::peek_frame(out.view()).size == out.size(), "the negotiation is one message");
}

void proxy_header(std::string_view input) {
  using Kind = wire::ProxyHeader::Kind;
  const wire::ProxyHeader header = wire::peek_proxy_header(input);
  check(header.kind != Kind::kNeedMore || input.size() < wire::kMaxProxyHeaderSize,
        "the wait for a header is bounded");
  if (header.kind != Kind::kWhole) return;
  check(header.size > 0 && header.size <= input.size(), "a header lies within the input");
  check(header.host.empty() || io::Address::parse(header.host, header.port).has_value(),
        "the client's address is numeric");
  const wire::ProxyHeader alone = wire::peek_proxy_header(input.substr(0, header.size));
  check(alone.kind == Kind::kWhole && alone.host == header.host && alone.port == header.port,
        "what follows a header does not change it");
  for (std::size_t size = 0; size < header.size; ++size) {
    check(wire::peek_proxy_header(input.substr(0, size)).kind == Kind::kNeedMore,
          "a header may arrive in pieces");
  }
}

void token_or_keys(std::string_view input) {
  static const token::KeySet kKeys =
      token::read_keys(
          R"({"kty":"OKP","crv":"Ed25519","x":"EQLMa72pdvKm5GJSjyNNijtscx5WWUUex4MqJo__bBc"})")
          .value();
  std::ignore = token::read_keys(input);
  check(!token::verify(input, kKeys, {"issuer", "db"}, {"org"}, 0),
        "no token passes without the private key");
}

void scram_server(std::string_view input) {
  const unsigned choice = take_choice(input);
  const auth::ScramVerifier verifier = auth::derive_keys({std::string(kPassword), "s", 1}).verifier;
  const std::string secrets[] = {"", std::string(kPassword), auth::md5_of(kPassword, "ann"),
                                 "SCRAM-SHA-256$1:cw==$" + auth::to_base64(verifier.stored_key) +
                                     ":" + auth::to_base64(verifier.server_key)};
  const auto method = static_cast<auth::Challenger::Method>(choice / 8 % 3);
  Buffer out;
  auth::Challenger challenger({method, "ann", secrets[choice % 4], 1, choice % 8 < 4 ? "" : "hash"},
                              out);
  // The fuzzer can learn a plain password from the comparisons that it watches.
  check(!converse(challenger, out, input) || method == auth::Challenger::Method::kPlain,
        "nobody logs in without the password");
}

void scram_client(std::string_view input) {
  auth::Responder responder("ann", {std::string(kPassword)},
                            take_choice(input) % 2 == 0 ? "" : "hash");
  const bool starts_scram = input.substr(0, 5) == "R^^^\n";
  Buffer out;
  check(!converse(responder, out, input) || !starts_scram,
        "a server that begins SCRAM must prove itself");
}

}  // namespace pgbraid::fuzz
