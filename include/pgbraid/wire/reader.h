#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "pgbraid/wire/protocol.h"

namespace pgbraid::wire {

// Precondition: `bytes` holds four bytes.
[[nodiscard]] inline std::int32_t read_int32(const char* bytes) {
  const auto byte = [bytes](int i) { return std::uint32_t{static_cast<unsigned char>(bytes[i])}; };
  return static_cast<std::int32_t>(byte(0) << 24 | byte(1) << 16 | byte(2) << 8 | byte(3));
}

// The message at the front of a stream, as much of it as has arrived. Views point into the stream.
struct Frame {
  enum class State : std::uint8_t { kNoHeader, kBadLength, kPartial, kWhole };

  State state = State::kNoHeader;
  char type = 0;
  std::size_t size = 0;    // Of the whole message, header included.
  std::string_view bytes;  // What has arrived, header included.

  [[nodiscard]] bool whole() const { return state == State::kWhole; }
  [[nodiscard]] std::string_view body() const { return bytes.substr(kHeaderSize); }
};

[[nodiscard]] inline Frame peek_frame(std::string_view stream) {
  if (stream.size() < kHeaderSize) return {};
  const std::int32_t length = read_int32(stream.data() + 1);
  if (length < 4) return {Frame::State::kBadLength, stream[0]};
  const std::size_t size = static_cast<std::size_t>(length) + 1;
  if (stream.size() < size) return {Frame::State::kPartial, stream[0], size, stream};
  return {Frame::State::kWhole, stream[0], size, {stream.data(), size}};
}

// Takes fields from the front of a message body.
//
// Invariant: reading past the end yields zero or empty values and makes ok() false for good, so
// callers read every field first and check once.
class Reader {
 public:
  explicit Reader(std::string_view body) : rest_(body) {}

  [[nodiscard]] bool ok() const { return ok_; }
  [[nodiscard]] bool finished() const { return ok_ && rest_.empty(); }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  std::string_view bytes(std::size_t size) {
    if (size > rest_.size()) return overrun();
    const std::string_view taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }
  char byte() {
    const auto taken = bytes(1);
    return taken.empty() ? '\0' : taken[0];
  }
  std::uint16_t uint16() {
    const auto high = static_cast<unsigned char>(byte());
    return static_cast<std::uint16_t>(high << 8 | static_cast<unsigned char>(byte()));
  }
  std::int32_t int32() {
    const auto taken = bytes(4);
    return taken.empty() ? 0 : read_int32(taken.data());
  }
  // A NUL-terminated string, without its NUL.
  std::string_view string() {
    const std::size_t end = rest_.find('\0');
    if (end == std::string_view::npos) return overrun();
    return bytes(end + 1).substr(0, end);
  }
  // A length-prefixed value, as in DataRow and Bind; nothing for NULL.
  std::optional<std::string_view> value() {
    const std::int32_t size = int32();
    if (size == -1) return std::nullopt;
    return size < 0 ? overrun() : bytes(static_cast<std::size_t>(size));
  }

 private:
  std::string_view overrun() {
    ok_ = false;
    rest_ = {};
    return {};
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace pgbraid::wire
