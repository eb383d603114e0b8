#include "pgbraid/auth/challenger.h"

#include "pgbraid/auth/crypto.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::auth {
namespace {

Result<Step> password_verdict(bool right) {
  if (!right) return fail("password authentication failed");
  return Step::kDone;
}

}  // namespace

std::optional<std::string_view> read_password(std::string_view body) {
  wire::Reader reader(body);
  const auto password = reader.string();
  if (!reader.finished() || password.empty()) return std::nullopt;
  return password;
}

Challenger::Challenger(Terms terms, Buffer& out)
    : terms_(std::move(terms)), verifier_(read_verifier(terms_.secret)) {
  if (!verifier_) proven_ = Credentials::from_secret(terms_.secret);
  if (terms_.method == Method::kPlain) {
    state_ = State::kPassword;
    write_request(out, AuthRequest::kPassword);
  } else if (terms_.method == Method::kMd5 && !verifier_) {
    state_ = State::kMd5;
    salt_ = random_bytes(4);
    write_request(out, AuthRequest::kMd5, salt_);
  } else {
    state_ = State::kScramFirst;
    std::string mechanisms;
    if (!terms_.binding.empty()) mechanisms.append(kScramPlus).append(1, '\0');
    write_request(out, AuthRequest::kSasl, mechanisms.append(kScram).append(2, '\0'));
  }
}

Result<Step> Challenger::on_message(std::string_view body, Buffer& out) {
  switch (std::exchange(state_, State::kOver)) {
    case State::kPassword:
      return check_password(read_password(body).value_or(""), out);
    case State::kMd5:
      return check_md5(read_password(body).value_or(""));
    case State::kScramFirst:
      return begin_scram(body, out);
    case State::kScramFinal:
      return end_scram(body, out);
    default:
      return fail("unexpected password message");
  }
}

Result<Step> Challenger::check_password(std::string_view password, Buffer& out) {
  if (password.empty()) return password_verdict(false);
  const std::string expected = std::exchange(proven_.password, password);
  if (verifier_) {
    if (verifier_->iterations > kMaxIterations) return password_verdict(false);
    return need_keys(
        {proven_.password, verifier_->salt, verifier_->iterations, verifier_->stored_key}, out);
  }
  if (!proven_.md5.empty()) {
    return password_verdict(same_bytes(md5_of(password, terms_.user), proven_.md5));
  }
  // Hashes are compared so that the time does not tell the password's length.
  return password_verdict(same_bytes(sha256(password), sha256(expected)));
}

Result<Step> Challenger::check_md5(std::string_view answer) const {
  const std::string computed = md5_of(proven_.password, terms_.user);
  const std::string_view hash = proven_.md5.empty() ? computed : proven_.md5;
  // A hash of the empty password is as good as no secret.
  const bool usable = !hash.empty() && hash != md5_of("", terms_.user);
  const bool right = !hash.empty() && same_bytes(answer, md5_of(hash.substr(3), salt_));
  return password_verdict(usable && right && !answer.empty());
}

Result<Step> Challenger::begin_scram(std::string_view body, Buffer& out) {
  wire::Reader reader(body);
  const auto mechanism = reader.string();
  const auto message = reader.value();
  if (!reader.finished() || !message) return fail("malformed SASLInitialResponse message");
  salt_ = verifier_ ? verifier_->salt : salt_for(terms_.user);
  const int iterations = verifier_ ? verifier_->iterations : terms_.iterations;
  const auto reply =
      scram_.emplace(terms_.binding).read_first(mechanism, *message, salt_, iterations);
  if (!reply) return fail(reply.error());
  write_request(out, AuthRequest::kSaslContinue, *reply);
  state_ = State::kScramFinal;
  return Step::kMessage;
}

Result<Step> Challenger::end_scram(std::string_view body, Buffer& out) {
  if (const auto read = scram_.value().read_final(body); !read) return fail(read.error());
  if (verifier_) return check_proof(*verifier_, out);
  // No proof fits an empty verifier.
  if (proven_.password.empty()) return check_proof({}, out);
  return need_keys({proven_.password, salt_, terms_.iterations}, out);
}

Result<Step> Challenger::check_proof(const ScramVerifier& verifier, Buffer& out) {
  auto proven = scram_.value().verify(verifier);
  if (!proven) return fail("SASL authentication failed");
  write_request(out, AuthRequest::kSaslFinal, proven->server_final);
  if (verifier_) proven_.scram = std::move(proven->keys);
  return Step::kDone;
}

Result<Step> Challenger::need_keys(Derivation derivation, Buffer& out) {
  derivation_ = std::move(derivation);
  state_ = State::kKeys;
  if (const auto keys = cached_keys(derivation_)) return on_keys(*keys, out);
  return Step::kKeys;
}

Result<Step> Challenger::on_keys(const ScramKeys& keys, Buffer& out) {
  if (std::exchange(state_, State::kOver) != State::kKeys) return password_verdict(false);
  if (scram_) return check_proof(keys.verifier, out);
  return password_verdict(same_bytes(keys.verifier.stored_key, derivation_.expected_stored_key));
}

}  // namespace pgbraid::auth
