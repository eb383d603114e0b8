#include "pgbraid/wire/proxy_header.h"

#include <gtest/gtest.h>

namespace pgbraid::wire::proxy_test {
namespace {

using namespace std::string_literals;
using Kind = ProxyHeader::Kind;

std::string binary(char command, char protocol, const std::string& rest) {
  return "\r\n\r\n\0\r\nQUIT\n"s + command + protocol + static_cast<char>(rest.size() >> 8U) +
         static_cast<char>(rest.size()) + rest;
}

std::string v4_addresses() { return "\xc0\x00\x02\x07\xc0\x00\x02\x01\x9c\x40\x19\x20"s; }

TEST(ProxyHeader, NamesItsClientWhereverItIsSplit) {
  const std::string v6 = "\x20\x01\x0d\xb8"s + std::string(11, '\0') + "\x07";
  const std::pair<std::string, std::string> cases[] = {
      {"PROXY TCP4 192.0.2.7 192.0.2.1 40000 6432\r\n", "192.0.2.7"},
      {"PROXY TCP6 2001:db8::7 ::1 40000 6432\r\n", "2001:db8::7"},
      {"PROXY UNKNOWN\r\n", ""},
      {binary(0x21, 0x11, v4_addresses()), "192.0.2.7"},
      {binary(0x21, 0x11, v4_addresses() + "\x04\x00\x01x"s), "192.0.2.7"},
      {binary(0x21, 0x21, v6 + v6 + "\x9c\x40\x19\x20"), "2001:db8::7"},
      {binary(0x21, 0x31, std::string(216, 'x')), ""},
      {binary(0x20, 0x11, v4_addresses()), ""}};
  for (const auto& [bytes, host] : cases) {
    const ProxyHeader header = peek_proxy_header(bytes + "next");
    ASSERT_EQ(header.kind, Kind::kWhole) << bytes;
    EXPECT_EQ(header.size, bytes.size());
    EXPECT_EQ(header.host, host);
    EXPECT_EQ(header.port, host.empty() ? 0 : 40000);
    for (std::size_t size = 0; size < bytes.size(); ++size)
      EXPECT_EQ(peek_proxy_header(bytes.substr(0, size)).kind, Kind::kNeedMore) << size;
  }
}

TEST(ProxyHeader, RefusesWhatIsMalformed) {
  for (const std::string& bytes :
       {"PROXY \r\n"s, "PROXY TCP4 192.0.2.7 192.0.2.1 1 2\n"s, "PROXY TCP4 ::1 ::1 1 2\r\n"s,
        "PROXY TCP4 192.0.2.7\0 192.0.2.1 1 2\r\n"s, "PROXY TCP4 192.0.2.7 192.0.2.1 65536 2\r\n"s,
        "PROXY TCP4 192.0.2.7 192.0.2.1 1\r\n"s, "PROXY " + std::string(101, 'x'),
        binary(0x11, 0x11, v4_addresses()), binary(0x21, 0x41, v4_addresses()),
        binary(0x21, 0x21, v4_addresses()),
        binary(0x21, 0x11, std::string(kMaxProxyHeaderSize, 'x')).substr(0, 16)}) {
    EXPECT_EQ(peek_proxy_header(bytes).kind, Kind::kMalformed) << bytes;
  }
}

TEST(ProxyHeader, LeavesOtherOpeningsAlone) {
  for (const std::string& bytes : {"\0"s, "\x16"s, "POST /"s})
    EXPECT_EQ(peek_proxy_header(bytes).kind, Kind::kAbsent);
}

}  // namespace
}  // namespace pgbraid::wire::proxy_test
