#include "tls_session.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <cerrno>
#include <new>

namespace pgbraid::net {
namespace {

std::optional<std::string> common_name(const X509* certificate) {
  const X509_NAME* subject = X509_get_subject_name(certificate);
  const int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (index < 0) return std::nullopt;
  unsigned char* text = nullptr;
  const int size =
      ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
  if (size < 0) return std::nullopt;
  std::string name(reinterpret_cast<char*>(text), size);
  OPENSSL_free(text);
  if (name.find('\0') != std::string::npos) return std::nullopt;
  return name;
}

// RFC 5929, section 4.1.
std::string end_point_hash(X509* certificate) {
  int algorithm = NID_undef;
  X509_get_signature_info(certificate, &algorithm, nullptr, nullptr, nullptr);
  if (algorithm == NID_md5 || algorithm == NID_sha1) algorithm = NID_sha256;
  const EVP_MD* hasher = algorithm == NID_undef ? nullptr : EVP_get_digestbynid(algorithm);
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  unsigned size = 0;
  if (hasher == nullptr || X509_digest(certificate, hasher, hash.data(), &size) != 1) return {};
  return {reinterpret_cast<char*>(hash.data()), size};
}

}  // namespace

std::string take_tls_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return error_text(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "not understood";
}

TlsSession::TlsSession(std::shared_ptr<const TlsContext> context, int fd)
    : context_(std::move(context)), ssl_(SSL_new(context_->raw()), SSL_free) {
  if (!ssl_ || SSL_set_fd(ssl_.get(), fd) != 1) throw std::bad_alloc();
  if (context_->options().role == TlsRole::kAccept) {
    SSL_set_accept_state(ssl_.get());
  } else {
    SSL_set_connect_state(ssl_.get());
  }
}

void TlsSession::expect_host(const std::string& host) {
  if (!host.empty() && !io::Address::parse(host, 0))
    SSL_set_tlsext_host_name(ssl_.get(), host.c_str());
  if (context_->options().verify != TlsVerify::kFull) return;
  SSL_set_hostflags(ssl_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  if (host.empty() || SSL_set1_host(ssl_.get(), host.c_str()) != 1) {
    fail_with("there is no host name to check the certificate against");
  }
}

void TlsSession::open_with(std::string_view bytes) {
  BIO* memory = BIO_new(BIO_s_mem());
  if (memory == nullptr) throw std::bad_alloc();
  BIO_write(memory, bytes.data(), static_cast<int>(bytes.size()));
  SSL_set0_rbio(ssl_.get(), memory);
  direct_ = true;
}

TlsSession::Step TlsSession::handshake() {
  if (!failure_.empty()) return Step::kFailed;
  SSL* ssl = ssl_.get();
  ERR_clear_error();
  errno = 0;
  const int status = SSL_do_handshake(ssl);
  const int error = errno;
  const int kind = SSL_get_error(ssl, status);
  if (kind == SSL_ERROR_WANT_WRITE) return Step::kWantWrite;
  if (kind == SSL_ERROR_WANT_READ) {
    // The opening bytes are used up. A handshake needs a round trip, so it always gets here.
    if (BIO* socket = SSL_get_wbio(ssl); SSL_get_rbio(ssl) != socket) {
      BIO_up_ref(socket);
      SSL_set0_rbio(ssl, socket);
    }
    return Step::kWantRead;
  }
  if (kind != SSL_ERROR_NONE) {
    failure_ = handshake_failure(kind, error);
    return Step::kFailed;
  }
  // With no SSLRequest before it, only ALPN shows that the handshake was meant for PostgreSQL.
  if (direct_ && info().alpn.empty()) {
    failure_ = fmt::format("direct TLS needs ALPN \"{}\"", context_->options().alpn);
    return Step::kFailed;
  }
  return Step::kDone;
}

std::string TlsSession::handshake_failure(int kind, int error) const {
  if (kind != SSL_ERROR_SSL) return error != 0 ? error_text(error) : "connection closed";
  std::string why = take_tls_error();
  const long verdict = SSL_get_verify_result(ssl_.get());
  if (verdict != X509_V_OK && context_->options().verify != TlsVerify::kNone) {
    why += fmt::format(": {}", X509_verify_cert_error_string(verdict));
  }
  return why;
}

Transfer TlsSession::read(std::span<char> room) {
  ERR_clear_error();
  std::size_t total = 0;
  do {
    std::size_t got = 0;
    if (SSL_read_ex(ssl_.get(), room.data() + total, room.size() - total, &got) != 1) {
      return stopped(total);
    }
    total += got;
  } while (total < room.size() && has_input());
  return {total};
}

Transfer TlsSession::write(std::string_view bytes) {
  ERR_clear_error();
  std::size_t total = 0;
  while (total < bytes.size()) {
    std::size_t sent = 0;
    if (SSL_write_ex(ssl_.get(), bytes.data() + total, bytes.size() - total, &sent) != 1) {
      return stopped(total);
    }
    total += sent;
  }
  return {total};
}

Transfer TlsSession::stopped(std::size_t bytes) {
  const int error = errno;
  switch (SSL_get_error(ssl_.get(), 0)) {
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
      return {bytes};
    case SSL_ERROR_ZERO_RETURN:
      return {bytes, true};
    case SSL_ERROR_SYSCALL:
      return {bytes, true, error};
    default:
      if (failure_.empty()) failure_ = "TLS error: " + take_tls_error();
      return {bytes, true, EPROTO};
  }
}

void TlsSession::send_close_notify() {
  if ((SSL_get_shutdown(ssl_.get()) & SSL_SENT_SHUTDOWN) == 0) SSL_shutdown(ssl_.get());
  ERR_clear_error();
}

TlsInfo TlsSession::info() const {
  SSL* ssl = ssl_.get();
  TlsInfo info;
  if (SSL_get_current_cipher(ssl) == nullptr) return info;
  info.description = fmt::format("{}/{}", SSL_get_version(ssl), SSL_get_cipher_name(ssl));
  const char* curve = OBJ_nid2sn(static_cast<int>(SSL_get_negotiated_group(ssl)));
  if (curve != nullptr && curve != std::string_view(SN_undef)) {
    info.description += fmt::format("/ECDH={}", curve);
  }

  const unsigned char* alpn = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl, &alpn, &size);
  if (size > 0) info.alpn.assign(reinterpret_cast<const char*>(alpn), size);

  X509* peer = SSL_get0_peer_certificate(ssl);
  if (peer != nullptr && context_->options().verify != TlsVerify::kNone) {
    info.peer_name = common_name(peer);
  }
  if (X509* server = SSL_is_server(ssl) != 0 ? SSL_get_certificate(ssl) : peer) {
    info.server_end_point = end_point_hash(server);
  }
  ERR_clear_error();
  return info;
}

}  // namespace pgbraid::net
