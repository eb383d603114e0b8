#include "pgbraid/wire/startup.h"

#include <gtest/gtest.h>

#include "pgbraid/wire/writer.h"

namespace pgbraid::wire {
namespace {

using namespace std::string_view_literals;
using Kind = FirstPacket::Kind;

std::string packet(std::int32_t code, std::string_view body) {
  Buffer out;
  Writer(out).int32(code).bytes(body);
  return std::string(out.view());
}

Result<Startup, Error> start(const Parameters& parameters, std::int32_t version = kProtocol30,
                             const std::vector<std::string>& ignored = {}) {
  Buffer out;
  write_startup(out, version, "ann", "app", parameters);
  return read_startup(peek_first_packet(out.view()), ignored);
}

TEST(FirstPacket, IsFoundWhereverTheStreamIsCut) {
  Buffer ssl;
  Buffer cancel;
  write_ssl_request(ssl);
  write_cancel_request(cancel, "pid_code");
  const std::pair<std::string, Kind> cases[] = {
      {std::string(ssl.view()), Kind::kSslRequest},
      {std::string(cancel.view()), Kind::kCancelRequest},
      {packet(kCancelRequestCode, std::string(260, 'k')), Kind::kCancelRequest},
      {packet(kGssEncRequestCode, ""), Kind::kGssEncRequest},
      {packet(kProtocol32, std::string(9996, 'x')), Kind::kStartup},
  };
  for (const auto& [bytes, kind] : cases) {
    for (std::size_t cut = 0; cut < bytes.size(); ++cut) {
      ASSERT_EQ(peek_first_packet({bytes.data(), cut}).kind, Kind::kNeedMore);
    }
    const std::string stream = bytes + "next";
    const FirstPacket packet = peek_first_packet(stream);
    EXPECT_EQ(packet.kind, kind);
    EXPECT_EQ(packet.size, bytes.size());
    EXPECT_EQ(packet.body, bytes.substr(8));
  }
}

TEST(FirstPacket, RefusesImpossibleLengths) {
  for (const std::string& bytes :
       {std::string("\0\0\0\7"sv), std::string("\377\377\377\377"), std::string("GET "),
        packet(kProtocol30, std::string(9997, 'x')).substr(0, 4), packet(kSslRequestCode, "x"),
        packet(kCancelRequestCode, "pid_"), packet(kCancelRequestCode, std::string(261, 'k'))}) {
    EXPECT_EQ(peek_first_packet(bytes).kind, Kind::kBadLength);
  }
}

TEST(Startup, NeedsItsWholeLayout) {
  constexpr auto kBody = "user\0ann\0a\0\0\0"sv;
  const auto read = [](std::string_view body) {
    return read_startup(peek_first_packet(packet(kProtocol30, body)));
  };
  for (std::size_t cut = 0; cut < kBody.size(); ++cut) EXPECT_FALSE(read(kBody.substr(0, cut)));
  EXPECT_FALSE(read(std::string(kBody) + "x"));
  EXPECT_EQ(read(kBody).value().database, "ann");
}

TEST(Startup, NamesWhatIsWrong) {
  const std::pair<Result<Startup, Error>, std::string_view> cases[] = {
      {start({{"user", ""}}), "no username"},
      {start({{"database", std::string(64, 'd')}}), "longer than 63"},
      {start({{"replication", "o"}}), "\"replication\""},
      {start({{"options", "-c work_mem"}}), "requires a name and a value"},
      {start({{"options", "-c"}}), "requires a name and a value"},
      {start({{"options", "--=1"}}), "requires a name and a value"},
      {start({{"options", "-d 5"}}), "in options: -d"},
      {start({}, 0x00020000), "protocol 2.0"},
      {start({}, -1), "protocol 65535.65535"},
  };
  for (const auto& [result, text] : cases) {
    ASSERT_FALSE(result) << text;
    EXPECT_NE(result.error().message.find(text), std::string::npos) << result.error().message;
  }
}

TEST(Startup, NegotiatesOnlyWhenSomethingIsRefused) {
  for (const auto& [minor, spoken] : {std::pair{0, 0}, {1, 0}, {2, 2}, {9999, 2}}) {
    const Startup startup = start({}, kProtocol30 + minor).value();
    EXPECT_EQ(startup.version, kProtocol30 + spoken);
    EXPECT_EQ(startup.must_negotiate, minor != spoken);
  }
  const Startup startup = start({{"_pq_.x", "1"}}).value();
  Buffer out;
  write_negotiation(out, startup);
  EXPECT_TRUE(startup.must_negotiate && startup.parameters.empty());
  EXPECT_EQ(out.view(), "v\0\0\0\23\0\3\0\0\0\0\0\1_pq_.x\0"sv);
}

TEST(Startup, ReadsReplication) {
  using enum Replication;
  for (const auto& [text, kind] : {std::pair{"database", kLogical},
                                   {"TRUE", kPhysical},
                                   {"y", kPhysical},
                                   {"1", kPhysical},
                                   {"of", kNone}}) {
    EXPECT_EQ(start({{"replication", text}}).value().replication, kind) << text;
  }
}

TEST(Startup, ThePacketsOwnSettingsBeatOptions) {
  const Parameters given{{"TimeZone", "UTC"}, {"options", "-c timezone=CET -c a=1 --a=2 --b=3"}};
  EXPECT_EQ(start(given).value().parameters,
            (Parameters{{"a", "2"}, {"b", "3"}, {"TimeZone", "UTC"}}));
  EXPECT_EQ(start(given, kProtocol30, {"TIMEZONE", "A"}).value().parameters,
            (Parameters{{"b", "3"}, {"TimeZone", "UTC"}}));
  EXPECT_EQ(start(given, kProtocol30, {"options"}).value().parameters,
            (Parameters{{"TimeZone", "UTC"}}));
}

TEST(Options, SplitAsInPostgres) {
  const std::pair<std::string_view, Parameters> cases[] = {
      {" \t\n", {}},
      {"-ca=1\t-c  b= --", {{"a", "1"}, {"b", ""}}},
      {"--work-mem=a-b=c", {{"work_mem", "a-b=c"}}},
      {R"(-c a=x,\ y\\ -c b='q'\)", {{"a", "x, y\\"}, {"b", "'q'"}}},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(split_options(text).value(), expected);
}

}  // namespace
}  // namespace pgbraid::wire
