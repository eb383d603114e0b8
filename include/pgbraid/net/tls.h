#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/base/result.h"

struct ssl_ctx_st;

namespace pgbraid::net {

enum class TlsRole : std::uint8_t { kAccept, kConnect };

enum class TlsVerify : std::uint8_t {
  kNone,      // The peer's certificate is neither asked for nor checked.
  kOptional,  // Accepting only: a certificate need not be sent, but one that is must be valid.
  kCa,        // The peer must show a certificate signed by ca_file.
  kFull,      // Connecting: it must also name the host. Accepting: the same as kCa.
};

struct TlsOptions {
  TlsRole role = TlsRole::kAccept;
  TlsVerify verify = TlsVerify::kNone;
  std::string ca_file;  // Connecting with none: the system's roots.
  std::string cert_file;
  std::string key_file;
  std::string protocols = "secure";  // A list of tlsv1.0 .. tlsv1.3, all, secure, default, legacy.
  std::string ciphers = "default";   // OpenSSL's list, or default, secure, fast, normal, all.
  std::string tls13_ciphers;
  std::string dh_params = "auto";   // none, auto or legacy.
  std::string ecdh_curve = "auto";  // A list of curves; auto and none leave it to OpenSSL.
  std::string alpn = "postgresql";
};

// A file that a context was made from.
struct TlsFile {
  std::string path;
  // A chain is of use until its first certificate expires, and a CA file until its last one does.
  // A key has no expiry.
  std::optional<std::time_t> expiry;
};

// Certificates and settings, read once. Immutable, so every thread may share one; a connection
// keeps its own context alive, so a reload simply makes another.
class TlsContext {
 public:
  [[nodiscard]] static Result<std::shared_ptr<const TlsContext>> create(const TlsOptions& options);

  explicit TlsContext(TlsOptions options);
  TlsContext(const TlsContext&) = delete;
  TlsContext& operator=(const TlsContext&) = delete;
  ~TlsContext();

  [[nodiscard]] const TlsOptions& options() const { return options_; }
  [[nodiscard]] std::vector<TlsFile> files() const;
  [[nodiscard]] ssl_ctx_st* raw() const { return context_; }

 private:
  TlsOptions options_;
  ssl_ctx_st* context_;
};

// What a finished handshake agreed on.
struct TlsInfo {
  std::string description;  // Such as "TLSv1.3/TLS_AES_256_GCM_SHA384/ECDH=X25519".
  std::string alpn;         // Empty if none was negotiated.
  // The common name in the peer's certificate, if one was shown and verified.
  std::optional<std::string> peer_name;
  // RFC 5929 tls-server-end-point: the hash of the accepting side's certificate, as raw bytes.
  // Empty if the certificate's signature algorithm names no hash.
  std::string server_end_point;
};

}  // namespace pgbraid::net
