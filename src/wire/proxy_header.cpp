#include "pgbraid/wire/proxy_header.h"

#include <absl/strings/str_split.h>
#include <arpa/inet.h>

#include <array>
#include <optional>
#include <vector>

#include "pgbraid/base/text.h"

namespace pgbraid::wire {
namespace {

constexpr std::string_view kTextSignature = "PROXY ";
constexpr std::string_view kBinarySignature{"\r\n\r\n\0\r\nQUIT\n", 12};

ProxyHeader malformed_header(std::string_view fault) {
  return {.kind = ProxyHeader::Kind::kMalformed, .fault = fault};
}

bool is_numeric_address(int family, std::string_view text) {
  in6_addr unused{};
  return text.find('\0') == std::string_view::npos &&
         inet_pton(family, std::string(text).c_str(), &unused) == 1;
}

// PROXY TCP4 source destination source-port destination-port CRLF
ProxyHeader peek_text_header(std::string_view input) {
  constexpr std::size_t kLongestLine = 107;
  const std::size_t last = input.substr(0, kLongestLine).find('\n');
  if (last == std::string_view::npos) {
    if (input.size() < kLongestLine) return {ProxyHeader::Kind::kNeedMore};
    return malformed_header("the line is longer than 107 bytes");
  }
  if (input[last - 1] != '\r') return malformed_header("the line does not end in CRLF");
  const std::vector<std::string> words =
      absl::StrSplit(std::string(input.substr(0, last - 1)), ' ');
  const std::string_view protocol = words[1];
  if (protocol == "UNKNOWN") return {ProxyHeader::Kind::kWhole, last + 1};
  if (protocol != "TCP4" && protocol != "TCP6")
    return malformed_header("the protocol is not TCP4, TCP6 or UNKNOWN");
  if (words.size() != 6) return malformed_header("expected two addresses and two ports");
  const int family = protocol == "TCP4" ? AF_INET : AF_INET6;
  if (!is_numeric_address(family, words[2]) || !is_numeric_address(family, words[3]))
    return malformed_header("an address is not valid for its protocol");
  const auto port = parse_integer<std::uint16_t>(words[4]);
  if (!port || !parse_integer<std::uint16_t>(words[5]))
    return malformed_header("a port is not a number from 0 to 65535");
  return {ProxyHeader::Kind::kWhole, last + 1, words[2], *port};
}

// After the signature come a byte with the version and the command, a byte with the address family
// and the transport, and the length of the rest: two addresses, two ports and any extensions.
ProxyHeader peek_binary_header(std::string_view input) {
  constexpr std::size_t kFixedSize = 16;
  constexpr unsigned kLocal = 0x20;
  constexpr unsigned kProxy = 0x21;
  constexpr unsigned kTcp4 = 0x11;
  constexpr unsigned kTcp6 = 0x21;
  const auto byte = [input](std::size_t at) -> unsigned {
    return static_cast<unsigned char>(input[at]);
  };
  const auto number = [&byte](std::size_t at) {
    return static_cast<std::uint16_t>(byte(at) << 8U | byte(at + 1));
  };

  if (input.size() < kFixedSize) return {ProxyHeader::Kind::kNeedMore};
  const unsigned command = byte(12);
  const unsigned protocol = byte(13);
  const std::size_t size = kFixedSize + number(14);
  if (command != kLocal && command != kProxy)
    return malformed_header("the version or the command is unknown");
  if (size > kMaxProxyHeaderSize) return malformed_header("it is longer than 8192 bytes");
  if (input.size() < size) return {ProxyHeader::Kind::kNeedMore};
  if (command == kLocal) return {ProxyHeader::Kind::kWhole, size};
  if (protocol >> 4U > 3 || (protocol & 0xFU) > 2)
    return malformed_header("the address family or the transport is unknown");
  if (protocol != kTcp4 && protocol != kTcp6) return {ProxyHeader::Kind::kWhole, size};

  const std::size_t address_size = protocol == kTcp4 ? sizeof(in_addr) : sizeof(in6_addr);
  const std::size_t ports_at = kFixedSize + 2 * address_size;
  if (size < ports_at + 4) return malformed_header("it is too short for its addresses");
  in6_addr address{};
  input.copy(reinterpret_cast<char*>(&address), address_size, kFixedSize);
  std::array<char, INET6_ADDRSTRLEN> host{};
  inet_ntop(protocol == kTcp4 ? AF_INET : AF_INET6, &address, host.data(), host.size());
  return {ProxyHeader::Kind::kWhole, size, host.data(), number(ports_at)};
}

}  // namespace

ProxyHeader peek_proxy_header(std::string_view input) {
  if (input.starts_with(kTextSignature)) return peek_text_header(input);
  if (input.starts_with(kBinarySignature)) return peek_binary_header(input);
  const bool may_become_one =
      kTextSignature.starts_with(input) || kBinarySignature.starts_with(input);
  return {may_become_one ? ProxyHeader::Kind::kNeedMore : ProxyHeader::Kind::kAbsent};
}

}  // namespace pgbraid::wire
