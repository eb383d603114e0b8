#include <fmt/core.h>
#include <openssl/err.h>

#include <algorithm>
#include <bit>

#include "pgbraid/base/text.h"
#include "pgbraid/net/tls.h"
#include "tls_session.h"

namespace pgbraid::net {
namespace {

tl::unexpected<std::string> rejected(std::string_view what, std::string_view value) {
  return fail(fmt::format("cannot use TLS {} \"{}\": {}", what, value, take_tls_error()));
}

// Bit n stands for TLS 1.n.
Result<unsigned> parse_protocols(std::string_view list) {
  constexpr std::pair<std::string_view, unsigned> kNames[] = {
      {"tlsv1.0", 1}, {"tlsv1.1", 2}, {"tlsv1.2", 4}, {"tlsv1.3", 8},  {"tlsv1", 15},
      {"all", 15},    {"legacy", 15}, {"secure", 12}, {"default", 12}, {"", 0}};
  if (list.empty()) list = "secure";
  unsigned versions = 0;
  while (!list.empty()) {
    std::string_view word = list.substr(0, list.find_first_of(",: \t"));
    list.remove_prefix(std::min(word.size() + 1, list.size()));
    const bool without = word.starts_with('!');
    if (without) word.remove_prefix(1);
    const auto* known = std::find_if(std::begin(kNames), std::end(kNames),
                                     [&](const auto& name) { return name.first == lower(word); });
    if (known == std::end(kNames)) return fail(fmt::format("unknown TLS protocol \"{}\"", word));
    if (without && versions == 0) versions = 15;
    versions = without ? versions & ~known->second : versions | known->second;
  }
  if (versions == 0) return fail("the list of TLS protocols allows none");
  return versions;
}

Result<> use_protocols(SSL_CTX* context, const TlsOptions& options) {
  const auto versions = parse_protocols(options.protocols);
  if (!versions) return fail(versions.error());
  SSL_CTX_set_min_proto_version(context, TLS1_VERSION + std::countr_zero(*versions));
  SSL_CTX_set_max_proto_version(context, TLS1_VERSION + std::bit_width(*versions) - 1);
  if ((*versions & 2) == 0) SSL_CTX_set_options(context, SSL_OP_NO_TLSv1_1);
  if ((*versions & 4) == 0) SSL_CTX_set_options(context, SSL_OP_NO_TLSv1_2);
  return {};
}

Result<> use_ciphers(SSL_CTX* context, const TlsOptions& options) {
  constexpr const char* kUsual = nullptr;
  constexpr std::pair<std::string_view, const char*> kNames[] = {
      {"", kUsual},       {"default", kUsual}, {"normal", kUsual},
      {"compat", kUsual}, {"legacy", kUsual},  {"insecure", "ALL:!aNULL"},
      {"secure", kUsual}, {"fast", kUsual},    {"all", "ALL:!aNULL"}};
  const char* list = options.ciphers.c_str();
  for (const auto& [name, meaning] : kNames) {
    if (name == lower(options.ciphers)) list = meaning;
  }
  // The usual list is the one the system's openssl.cnf has already chosen.
  if (list != kUsual && SSL_CTX_set_cipher_list(context, list) != 1) {
    return rejected("ciphers", options.ciphers);
  }
  if (!options.tls13_ciphers.empty() &&
      SSL_CTX_set_ciphersuites(context, options.tls13_ciphers.c_str()) != 1) {
    return rejected("1.3 ciphers", options.tls13_ciphers);
  }
  return {};
}

Result<> use_key_exchange(SSL_CTX* context, const TlsOptions& options) {
  const std::string dh_params = lower(options.dh_params);
  if (dh_params == "auto" || dh_params == "legacy") {
    SSL_CTX_set_dh_auto(context, 1);
  } else if (dh_params != "none" && !dh_params.empty()) {
    return fail(fmt::format("TLS DH parameters must be none, auto or legacy, not \"{}\"",
                            options.dh_params));
  }
  std::string curves = options.ecdh_curve;
  // In PgBouncer `none` names no curve, which leaves OpenSSL its own choice as `auto` does.
  if (curves.empty() || lower(curves) == "auto" || lower(curves) == "none") return {};
  std::replace(curves.begin(), curves.end(), ',', ':');
  if (SSL_CTX_set1_groups_list(context, curves.c_str()) != 1) return rejected("curve", curves);
  return {};
}

Result<> use_identity(SSL_CTX* context, const TlsOptions& options) {
  if (options.role == TlsRole::kConnect && options.cert_file.empty() && options.key_file.empty()) {
    return {};
  }
  if (options.cert_file.empty() || options.key_file.empty()) {
    return fail("TLS needs both a certificate file and a key file");
  }
  // Fail on an encrypted key; OpenSSL would otherwise prompt on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_certificate_chain_file(context, options.cert_file.c_str()) != 1) {
    return rejected("certificate file", options.cert_file);
  }
  if (SSL_CTX_use_PrivateKey_file(context, options.key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return rejected("key file", options.key_file);
  }
  return {};
}

// Generated configurations name a CA file whatever the mode, and often it does not exist.
bool ignores_ca_file(const TlsOptions& options) {
  return options.role == TlsRole::kConnect && options.verify == TlsVerify::kNone;
}

Result<> use_trust(SSL_CTX* context, const TlsOptions& options) {
  const bool accepting = options.role == TlsRole::kAccept;
  if (ignores_ca_file(options)) return {};
  if (!options.ca_file.empty()) {
    if (SSL_CTX_load_verify_file(context, options.ca_file.c_str()) != 1) {
      return rejected("CA file", options.ca_file);
    }
    if (accepting) {
      SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(options.ca_file.c_str()));
    }
  } else if (options.verify != TlsVerify::kNone) {
    // The system's roots would let anyone with a public certificate log in.
    if (accepting) return fail("checking clients' TLS certificates needs a CA file");
    SSL_CTX_set_default_verify_paths(context);
  }
  if (options.verify == TlsVerify::kNone) return {};
  const int insist = options.verify == TlsVerify::kOptional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | insist, nullptr);
  return {};
}

// Both lists are names, each after a byte that holds its length.
int choose_alpn(SSL*, const unsigned char** chosen, unsigned char* chosen_size,
                const unsigned char* offered, unsigned offered_size, void* ours) {
  std::string_view rest(reinterpret_cast<const char*>(offered), offered_size);
  while (!rest.empty()) {
    const std::string_view name = rest.substr(1, static_cast<unsigned char>(rest.front()));
    if (name == *static_cast<const std::string*>(ours)) {
      *chosen = reinterpret_cast<const unsigned char*>(name.data());
      *chosen_size = static_cast<unsigned char>(name.size());
      return SSL_TLSEXT_ERR_OK;
    }
    rest.remove_prefix(1 + name.size());
  }
  return SSL_TLSEXT_ERR_ALERT_FATAL;
}

Result<> use_alpn(SSL_CTX* context, const TlsOptions& options) {
  if (options.alpn.empty()) return {};
  if (options.role == TlsRole::kAccept) {
    SSL_CTX_set_alpn_select_cb(context, choose_alpn, const_cast<std::string*>(&options.alpn));
    return {};
  }
  const std::string list = static_cast<char>(options.alpn.size()) + options.alpn;
  if (SSL_CTX_set_alpn_protos(context, reinterpret_cast<const unsigned char*>(list.data()),
                              list.size()) != 0) {
    return rejected("ALPN name", options.alpn);
  }
  return {};
}

std::time_t expiry_of(const X509* certificate) {
  std::tm time{};
  ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &time);
  return timegm(&time);
}

std::time_t first_expiry_in_chain(SSL_CTX* context) {
  std::time_t first = expiry_of(SSL_CTX_get0_certificate(context));
  STACK_OF(X509)* issuers = nullptr;
  SSL_CTX_get0_chain_certs(context, static_cast<void*>(&issuers));
  for (int i = 0; i < sk_X509_num(issuers); ++i)
    first = std::min(first, expiry_of(sk_X509_value(issuers, i)));
  return first;
}

std::optional<std::time_t> last_expiry_of_authorities(SSL_CTX* context) {
  std::optional<std::time_t> last;
  STACK_OF(X509)* authorities = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(context));
  for (int i = 0; i < sk_X509_num(authorities); ++i)
    last = std::max(last.value_or(0), expiry_of(sk_X509_value(authorities, i)));
  sk_X509_pop_free(authorities, X509_free);
  return last;
}

}  // namespace

TlsContext::TlsContext(TlsOptions options)
    : options_(std::move(options)), context_(SSL_CTX_new(TLS_method())) {}

TlsContext::~TlsContext() { SSL_CTX_free(context_); }

std::vector<TlsFile> TlsContext::files() const {
  std::vector<TlsFile> read;
  if (!options_.cert_file.empty()) {
    read.push_back({options_.cert_file, first_expiry_in_chain(context_)});
    read.push_back({options_.key_file, std::nullopt});
  }
  if (!options_.ca_file.empty() && !ignores_ca_file(options_))
    read.push_back({options_.ca_file, last_expiry_of_authorities(context_)});
  return read;
}

Result<std::shared_ptr<const TlsContext>> TlsContext::create(const TlsOptions& options) {
  ERR_clear_error();
  auto made = std::make_shared<const TlsContext>(options);
  SSL_CTX* context = made->raw();
  if (context == nullptr) return fail("cannot set up TLS: " + take_tls_error());
  // The protocols we carry frame their messages, so a missing close_notify can hide nothing.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_NO_COMPRESSION |
                                   SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE |
                                SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  for (const auto use :
       {use_protocols, use_ciphers, use_key_exchange, use_identity, use_trust, use_alpn}) {
    if (const Result<> used = use(context, made->options()); !used) return fail(used.error());
  }
  return made;
}

}  // namespace pgbraid::net
