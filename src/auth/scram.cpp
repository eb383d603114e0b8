#include "pgbraid/auth/scram.h"

#include <algorithm>

#include "pgbraid/auth/crypto.h"
#include "pgbraid/auth/fields.h"

namespace pgbraid::auth {
namespace {

constexpr std::string_view kBindingFlag = "p=tls-server-end-point";

// Removes `name=value,` from the front.
std::optional<std::string_view> take_attribute(std::string_view& message, char name) {
  const auto field = take_field(message, ',');
  if (field.size() < 2 || field[0] != name || field[1] != '=') return std::nullopt;
  return field.substr(2);
}

bool is_nonce(std::string_view text) {
  return !text.empty() &&
         std::all_of(text.begin(), text.end(), [](char c) { return c > ' ' && c <= '~'; });
}

// Precondition: both are equally long.
std::string exclusive_or(std::string bytes, std::string_view mask) {
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(bytes[i] ^ mask[i]);
  return bytes;
}

tl::unexpected<std::string> malformed(std::string_view why) {
  return fail("malformed SCRAM message: " + std::string(why));
}

}  // namespace

std::string make_nonce() { return to_base64(random_bytes(18)); }

Result<std::string> ScramServer::read_first(std::string_view mechanism, std::string_view message,
                                            std::string_view salt, int iterations) {
  const bool plus = mechanism == kScramPlus && !binding_.empty();
  if (!plus && mechanism != kScram) {
    return fail("client selected an invalid SASL authentication mechanism");
  }
  const auto flag = take_field(message, ',');
  if (plus ? flag != kBindingFlag : flag != "n" && flag != "y") {
    return malformed("the channel binding flag does not fit the mechanism");
  }
  // "y" says that the client saw no offer of binding. We made one, so someone removed it.
  if (flag == "y" && !binding_.empty()) return fail("SCRAM channel binding negotiation error");
  if (!take_field(message, ',').empty()) {
    return fail("client uses authorization identity, but it is not supported");
  }
  transcript_ = message;
  if (!take_attribute(message, 'n')) return malformed("expected a user name");
  const auto nonce = take_attribute(message, 'r');
  if (!nonce || !is_nonce(*nonce)) return malformed("expected a printable nonce");

  channel_ = to_base64(std::string(flag) + ",," + (plus ? binding_ : ""));
  nonce_.insert(0, *nonce);
  std::string reply = "r=" + nonce_ + ",s=" + to_base64(salt) + ",i=" + std::to_string(iterations);
  transcript_.append(",").append(reply);
  return reply;
}

Result<> ScramServer::read_final(std::string_view message) {
  const std::size_t proof_at = message.rfind(",p=");
  if (proof_at == std::string_view::npos) return malformed("expected a proof");
  auto proof = from_base64(message.substr(proof_at + 3));
  if (!proof || proof->size() != kSha256Size) return malformed("invalid proof");
  message = message.substr(0, proof_at);
  transcript_.append(",").append(message);
  if (take_attribute(message, 'c') != channel_) return fail("SCRAM channel binding check failed");
  if (take_attribute(message, 'r') != nonce_) return malformed("the nonce does not match");
  proof_ = std::move(*proof);
  return {};
}

std::optional<ScramServer::Proven> ScramServer::verify(const ScramVerifier& verifier) const {
  std::string client_key = exclusive_or(proof_, hmac_sha256(verifier.stored_key, transcript_));
  if (!same_bytes(sha256(client_key), verifier.stored_key)) return std::nullopt;
  return Proven{{verifier, std::move(client_key)},
                "v=" + to_base64(hmac_sha256(verifier.server_key, transcript_))};
}

ScramClient::ScramClient(std::string_view binding, bool plus_offered, std::string nonce)
    : nonce_(std::move(nonce)) {
  if (binding.empty()) return;
  header_ = std::string(plus_offered ? kBindingFlag : "y") + ",,";
  if (plus_offered) {
    mechanism_ = kScramPlus;
    binding_ = binding;
  }
}

std::string ScramClient::first(std::string_view user) {
  transcript_ = "n=" + std::string(user) + ",r=" + nonce_;
  return header_ + transcript_;
}

Result<ScramClient::Challenge> ScramClient::read_challenge(std::string_view message) {
  transcript_.append(",").append(message);
  const auto nonce = take_attribute(message, 'r').value_or("");
  if (!is_nonce(nonce) || !nonce.starts_with(nonce_) || nonce.size() == nonce_.size()) {
    return malformed("the nonce does not match");
  }
  nonce_ = nonce;
  auto salt = from_base64(take_attribute(message, 's').value_or(""));
  if (!salt || salt->empty()) return malformed("invalid salt");
  const auto iterations = read_positive(take_attribute(message, 'i').value_or(""));
  if (!iterations) return malformed("invalid iteration count");
  return Challenge{std::move(*salt), *iterations};
}

std::string ScramClient::prove(const ScramKeys& keys) {
  const std::string message = "c=" + to_base64(header_ + binding_) + ",r=" + nonce_;
  transcript_.append(",").append(message);
  server_signature_ = hmac_sha256(keys.verifier.server_key, transcript_);
  const std::string signature = hmac_sha256(keys.verifier.stored_key, transcript_);
  return message + ",p=" + to_base64(exclusive_or(keys.client_key, signature));
}

Result<> ScramClient::read_final(std::string_view message) const {
  const auto signature = from_base64(take_attribute(message, 'v').value_or(""));
  if (!signature || signature->empty() || !same_bytes(*signature, server_signature_)) {
    return fail("incorrect SCRAM server signature");
  }
  return {};
}

}  // namespace pgbraid::auth
