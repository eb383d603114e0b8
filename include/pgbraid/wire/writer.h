#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "pgbraid/base/buffer.h"

namespace pgbraid::wire {

// Appends one message to a buffer; its length is filled in when the writer is destroyed.
//
//   Writer(out, back::kParameterStatus).string(name).string(value);
class Writer {
 public:
  // A message with no type byte: the startup packet and the requests that take its place.
  explicit Writer(Buffer& out) : out_(out), start_(out.size()) { int32(0); }
  Writer(Buffer& out, char type) : out_(out), start_(out.size() + 1) {
    bytes({std::array<char, 5>{type}.data(), 5});
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() {
    const auto length = big_endian(static_cast<std::uint32_t>(out_.size() - start_ + streamed_));
    std::memcpy(out_.data() + start_, length.data(), length.size());
  }

  Writer& bytes(std::string_view bytes) {
    out_.append(bytes);
    return *this;
  }
  Writer& byte(char byte) { return bytes({&byte, 1}); }
  Writer& int16(std::size_t value) {
    return bytes({big_endian(static_cast<std::uint32_t>(value)).data() + 2, 2});
  }
  Writer& int32(std::int32_t value) {
    return bytes({big_endian(static_cast<std::uint32_t>(value)).data(), 4});
  }
  Writer& string(std::string_view text) { return bytes(text).byte('\0'); }
  // A length-prefixed value, or NULL.
  Writer& value(std::optional<std::string_view> value) {
    return value ? int32(static_cast<std::int32_t>(value->size())).bytes(*value) : int32(-1);
  }
  // Counts `size` bytes of body that the caller appends after this writer is gone.
  Writer& followed_by(std::size_t size) {
    streamed_ = size;
    return *this;
  }

 private:
  static std::array<char, 4> big_endian(std::uint32_t value) {
    return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
            static_cast<char>(value >> 8), static_cast<char>(value)};
  }

  Buffer& out_;
  std::size_t start_;
  std::size_t streamed_ = 0;
};

}  // namespace pgbraid::wire
