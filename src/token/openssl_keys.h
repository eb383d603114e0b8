#pragma once

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <memory>
#include <string_view>

// OpenSSL's objects, as reading keys and checking signatures need them.
namespace pgbraid::token {

template <auto Free>
struct FreedBy {
  void operator()(auto* object) const { Free(object); }
};
template <typename Object, auto Free>
using Owned = std::unique_ptr<Object, FreedBy<Free>>;
using KeyHandle = Owned<EVP_PKEY, EVP_PKEY_free>;

[[nodiscard]] inline const unsigned char* unsigned_bytes(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

[[nodiscard]] inline Owned<BIO, BIO_free> reader_of(std::string_view text) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Without this, OpenSSL would ask the terminal about an encrypted block.
inline int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) {
  return -1;
}

// Null if the text is no public key.
[[nodiscard]] inline KeyHandle key_in_pem(std::string_view pem) {
  return KeyHandle(PEM_read_bio_PUBKEY(reader_of(pem).get(), nullptr, no_passphrase, nullptr));
}

// An error that stayed in the thread's queue would be taken for its next TLS connection's.
inline void forget_openssl_errors() { ERR_clear_error(); }

}  // namespace pgbraid::token
