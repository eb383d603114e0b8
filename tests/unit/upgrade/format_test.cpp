#include "pgbraid/upgrade/format.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>

#include "pgbraid/auth/crypto.h"

namespace pgbraid::upgrade {
namespace {

net::Socket any_socket() { return std::move(net::Socket::open_pair().value().first); }

StreamRecord sample_stream() {
  StreamRecord stream;
  stream.socket = any_socket();
  return stream;
}

void fill_session(session::ClientSession& session) {
  session.settings =
      std::make_shared<const session::Settings>(std::vector<session::Setting>{{"work_mem", "5MB"}});
  auto report = std::make_shared<session::Report>();
  report->set("TimeZone", "UTC");
  session.report = report;
  session.unnamed = std::make_shared<session::Statement>();
  session.unnamed->unseen.emplace();
  session::SessionExtras& extras = session.ensure_extras();
  extras.statements.emplace("name", session.unnamed);
  extras.channels.insert("channel");
  extras.deferred.first_read = session::Deferred::FirstRead{};
  extras.deferred.add_savepoint("savepoint");
}

Clients sample_clients() {
  Clients clients;
  ClientRecord& record = clients.records.emplace_back();
  record.stream = sample_stream();
  record.credentials.push_back({.password = "password", .scram = auth::ScramKeys{}});
  fill_session(record.session);
  record.tokens = engine::ClientTokens::State{
      std::make_shared<session::Grant>(), engine::RequestToken{}, wire::Error{}, {}};
  record.server = ServerRecord{};
  record.server->stream = sample_stream();
  record.feeds.emplace_back();
  return clients;
}

Takeover sample_takeover() {
  Takeover takeover;
  takeover.listeners.push_back({any_socket()});
  takeover.welcomes.push_back({{}, {}, std::make_shared<session::Defaults>()});
  takeover.hosts.push_back({"database", {{"host", 5432}}, {{}, {1}}});
  return takeover;
}

// One of each kind, with something in every part that may be absent.
std::vector<Message> sample_messages() {
  runtime::ConsoleLogin console;
  console.resumed = runtime::ConsoleState{};
  std::vector<Message> all;
  const auto add = [&all](auto... message) { (all.emplace_back(std::move(message)), ...); };
  add(Preamble{}, Holdings{{{PoolKey{}, {1, 2}}}}, sample_takeover(), sample_clients(), Complete{},
      ConsoleClient{sample_stream(), console}, ConnectRequest{},
      Notifications{{}, {{1, "channel", "payload"}}, Notifications::End::kFence}, TookOver{},
      Taken{}, Completed{}, ConnectGrant{}, Subscribed{}, Cancel{sample_stream(), "key"}, Paused{});
  return all;
}

// The defaults in a Takeover have a hash table, whose order differs from run to run.
std::string comparable_bytes(const Message& message) {
  std::string bytes = encode(message).value().bytes;
  if (std::holds_alternative<Takeover>(message)) std::ranges::sort(bytes);
  return bytes;
}

TEST(UpgradeFormat, EachMessageReadsBackAsItWasWritten) {
  const std::vector<Message> messages = sample_messages();
  ASSERT_EQ(messages.size(), std::variant_size_v<Message>);
  for (const Message& message : messages) {
    const auto again = encode(message).and_then(decode);
    ASSERT_TRUE(again) << again.error();
    EXPECT_EQ(comparable_bytes(*again), comparable_bytes(message));
  }
}

TEST(UpgradeFormat, ChangesOnlyWithItsVersion) {
  if (sizeof(void*) != 8 || std::endian::native != std::endian::little)
    GTEST_SKIP() << "the digests are those of a 64-bit, little-endian machine";
  const std::map<int, std::string> digests{{1, "mGdj8jMC3/7zEUkIiFVq6bVnk6FKsS6JJevgjPDUuZI="}};
  std::string bytes;
  for (const Message& message : sample_messages()) bytes += comparable_bytes(message);
  EXPECT_EQ(auth::to_base64(auth::sha256(bytes)), digests.at(kFormatVersion))
      << "A running release could misread this one. Raise kFormatVersion, add its digest here, and "
         "say in CHANGELOG.md that this release needs a restart.";
}

}  // namespace
}  // namespace pgbraid::upgrade
