#pragma once

#include <openssl/pem.h>
#include <openssl/x509.h>
#include <unistd.h>

#include "fixture.h"

namespace pgbraid::net {

// A self-signed certificate and its key, in one temporary file.
struct Identity {
  explicit Identity(const std::string& name)
      : file(testing::TempDir() + "pgbraid-" + name + std::to_string(getpid())) {
    EVP_PKEY* key = EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256");
    X509* certificate = X509_new();
    X509_gmtime_adj(X509_getm_notBefore(certificate), -60);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    X509_NAME* subject = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
    X509_set_issuer_name(certificate, subject);
    X509_sign(certificate, key, EVP_sha256());
    X509_digest(certificate, EVP_sha256(), reinterpret_cast<unsigned char*>(hash.data()), nullptr);
    BIO* out = BIO_new_file(file.c_str(), "w");
    PEM_write_bio_X509(out, certificate);
    PEM_write_bio_PrivateKey(out, key, nullptr, nullptr, 0, nullptr, nullptr);
    BIO_free(out);
    X509_free(certificate);
    EVP_PKEY_free(key);
  }
  Identity(const Identity&) = delete;
  Identity& operator=(const Identity&) = delete;
  ~Identity() { unlink(file.c_str()); }

  std::string file;
  std::string hash = std::string(32, '\0');
};

// A handshake between the ends of a pair; `far` accepts.
struct Handshake {
  void accept(Pair& pair) {
    pair.far.stream->accept_tls(TlsContext::create(accepting).value(), keep_in(accepted));
  }
  void connect(Pair& pair, const std::string& host = "db.test") {
    pair.near.stream->connect_tls(TlsContext::create(connecting).value(), host, keep_in(connected));
  }
  // The first side's failure, or "".
  std::string outcome(Pair& pair) {
    const auto failed = [](const auto& side) { return side && !side->empty(); };
    pair.until([&] { return failed(accepted) || failed(connected) || (accepted && connected); });
    return accepted.value_or("") + connected.value_or("");
  }
  static Stream::TlsDone keep_in(std::optional<std::string>& error) {
    return [&error](const Result<>& done) { error = done ? "" : done.error(); };
  }

  Identity server{"db.test"};
  TlsOptions accepting{.cert_file = server.file, .key_file = server.file};
  TlsOptions connecting{.role = TlsRole::kConnect};
  std::optional<std::string> accepted;
  std::optional<std::string> connected;
};

}  // namespace pgbraid::net
