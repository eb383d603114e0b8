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

bool checks_both(std::string_view first, std::string_view second) {
  const auto one = read_verifier(first);
  const auto other = read_verifier(second);
  if (one && other) return one->salt == other->salt && one->iterations == other->iterations;
  return (!one && !other) || kind_of(one ? second : first) != SecretKind::kMd5;
}

Challenger::Challenger(Terms terms, Buffer& out) : terms_(std::move(terms)) {
  use_secret(terms_.secret);
  // A plain password can be checked under any salt, so a SCRAM secret in either place decides it.
  auto shown = verifier_;
  if (!shown && proven_.md5.empty()) shown = read_verifier(terms_.second_secret);
  if (!shown && terms_.method == Method::kScram) shown = read_verifier(terms_.second_secret);
  if (terms_.method == Method::kPlain) {
    state_ = State::kPassword;
    write_request(out, AuthRequest::kPassword);
  } else if (terms_.method == Method::kMd5 && !shown) {
    state_ = State::kMd5;
    salt_ = random_bytes(4);
    write_request(out, AuthRequest::kMd5, salt_);
  } else {
    state_ = State::kScramFirst;
    salt_ = shown ? shown->salt : salt_for(terms_.user);
    if (shown) terms_.iterations = shown->iterations;
    std::string mechanisms;
    if (!terms_.binding.empty()) mechanisms.append(kScramPlus).append(1, '\0');
    write_request(out, AuthRequest::kSasl, mechanisms.append(kScram).append(2, '\0'));
  }
}

void Challenger::use_secret(const std::string& secret) {
  verifier_ = read_verifier(secret);
  proven_ = Credentials::from_secret(secret);
}

Result<Step> Challenger::on_message(std::string_view body, Buffer& out) {
  switch (std::exchange(state_, State::kOver)) {
    case State::kPassword:
    case State::kMd5:
      answer_ = read_password(body).value_or("");
      return or_by_second_secret(check_answer(out), out);
    case State::kScramFirst:
      return begin_scram(body, out);
    case State::kScramFinal:
      return end_scram(body, out);
    default:
      return fail("unexpected password message");
  }
}

Result<Step> Challenger::check_answer(Buffer& out) {
  if (terms_.method == Method::kPlain) return check_password(answer_, out);
  if (!scram_) return check_md5(answer_);
  if (verifier_) return check_proof(*verifier_, out);
  // No proof fits an empty verifier.
  if (proven_.password.empty()) return check_proof({}, out);
  return need_keys({proven_.password, salt_, terms_.iterations}, out);
}

Result<Step> Challenger::or_by_second_secret(Result<Step> verdict, Buffer& out) {
  if (verdict || proven_.of_second_secret || terms_.second_secret.empty()) return verdict;
  use_secret(terms_.second_secret);
  proven_.of_second_secret = true;
  return check_answer(out);
}

Result<Step> Challenger::check_password(std::string_view password, Buffer& out) {
  if (password.empty()) return password_verdict(false);
  const std::string expected = std::exchange(proven_.password, password);
  if (verifier_) {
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
  const auto reply =
      scram_.emplace(terms_.binding).read_first(mechanism, *message, salt_, terms_.iterations);
  if (!reply) return fail(reply.error());
  write_request(out, AuthRequest::kSaslContinue, *reply);
  state_ = State::kScramFinal;
  return Step::kMessage;
}

Result<Step> Challenger::end_scram(std::string_view body, Buffer& out) {
  if (const auto read = scram_.value().read_final(body); !read) return fail(read.error());
  return or_by_second_secret(check_answer(out), out);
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
  if (derivation_.iterations > kMaxIterations) return password_verdict(false);
  if (const auto keys = cached_keys(derivation_)) return check_keys(*keys, out);
  state_ = State::kKeys;
  return Step::kKeys;
}

Result<Step> Challenger::on_keys(const ScramKeys& keys, Buffer& out) {
  if (std::exchange(state_, State::kOver) != State::kKeys) return password_verdict(false);
  return or_by_second_secret(check_keys(keys, out), out);
}

Result<Step> Challenger::check_keys(const ScramKeys& keys, Buffer& out) {
  if (scram_) return check_proof(keys.verifier, out);
  return password_verdict(same_bytes(keys.verifier.stored_key, derivation_.expected_stored_key));
}

}  // namespace pgbraid::auth
