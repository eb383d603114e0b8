#include "pgbraid/auth/responder.h"

#include "pgbraid/wire/reader.h"

namespace pgbraid::auth {
namespace {

tl::unexpected<std::string> wrong_password_type() { return fail("wrong password type"); }

tl::unexpected<std::string> out_of_order() {
  return fail("authentication message is malformed or out of order");
}

}  // namespace

Result<Step> Responder::on_message(std::string_view body, Buffer& out) {
  const State state = std::exchange(state_, State::kOver);
  wire::Reader reader(body);
  const auto request = static_cast<AuthRequest>(reader.int32());
  const auto data = reader.rest();
  if (!reader.ok() || body.size() > kMaxMessageSize) return out_of_order();

  if (request == AuthRequest::kOk && data.empty() &&
      (state == State::kRequest || state == State::kOk)) {
    return Step::kDone;
  }
  if (state == State::kRequest) return answer(request, data, out);
  if (state == State::kScramChallenge && request == AuthRequest::kSaslContinue) {
    return continue_scram(data, out);
  }
  if (state == State::kScramFinal && request == AuthRequest::kSaslFinal) {
    if (const auto read = scram_.value().read_final(data); !read) return fail(read.error());
    return await(State::kOk);
  }
  return out_of_order();
}

Result<Step> Responder::answer(AuthRequest request, std::string_view data, Buffer& out) {
  const auto& [password, md5, scram, of_second_secret] = credentials_;
  switch (request) {
    case AuthRequest::kPassword:
      return send_password(password, out);
    case AuthRequest::kMd5: {
      if (data.size() != 4) return out_of_order();
      const std::string hash = password.empty() ? md5 : md5_of(password, user_);
      if (hash.empty()) return wrong_password_type();
      return send_password(md5_of(hash.substr(3), data), out);
    }
    case AuthRequest::kSasl:
      if (password.empty() && !scram) return wrong_password_type();
      return begin_scram(data, out);
    case AuthRequest::kOk:
    case AuthRequest::kSaslContinue:
    case AuthRequest::kSaslFinal:
      return out_of_order();
  }
  return fail("unsupported authentication method " + std::to_string(static_cast<int>(request)));
}

Result<Step> Responder::send_password(std::string_view password, Buffer& out) {
  if (password.empty()) return wrong_password_type();
  wire::Writer(out, wire::front::kPassword).string(password);
  return await(State::kOk);
}

Result<Step> Responder::begin_scram(std::string_view mechanisms, Buffer& out) {
  bool plain = false;
  bool plus = false;
  wire::Reader reader(mechanisms);
  for (auto name = reader.string(); !name.empty(); name = reader.string()) {
    plain = plain || name == kScram;
    plus = plus || name == kScramPlus;
  }
  if (!reader.finished()) return out_of_order();
  if (!plain && (!plus || binding_.empty())) return fail("no supported SASL mechanism is offered");
  ScramClient& scram = scram_.emplace(binding_, plus);
  wire::Writer(out, wire::front::kPassword).string(scram.mechanism()).value(scram.first());
  return await(State::kScramChallenge);
}

Result<Step> Responder::continue_scram(std::string_view message, Buffer& out) {
  auto challenge = scram_.value().read_challenge(message);
  if (!challenge) return fail(challenge.error());
  auto& [salt, iterations] = *challenge;

  auto keys = credentials_.scram;
  if (!keys || keys->verifier.salt != salt || keys->verifier.iterations != iterations) {
    if (credentials_.password.empty()) {
      return fail("the server holds another SCRAM secret for this user than the pooler does");
    }
    if (iterations > kMaxIterations) {
      return fail("SCRAM iteration count " + std::to_string(iterations) + " is over the limit of " +
                  std::to_string(kMaxIterations));
    }
    derivation_ = {credentials_.password, std::move(salt), iterations};
    keys = cached_keys(derivation_);
  } else if (keys->client_key.empty()) {
    return fail(std::string(kSameSecretWithoutKey));
  }
  state_ = State::kKeys;
  return keys ? on_keys(*keys, out) : Step::kKeys;
}

Result<Step> Responder::on_keys(const ScramKeys& keys, Buffer& out) {
  if (state_ != State::kKeys) return out_of_order();
  wire::Writer(out, wire::front::kPassword).bytes(scram_.value().prove(keys));
  return await(State::kScramFinal);
}

Result<Step> Responder::await(State state) {
  state_ = state;
  return Step::kMessage;
}

}  // namespace pgbraid::auth
