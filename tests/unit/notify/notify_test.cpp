#include <gtest/gtest.h>

#include "pgbraid/notify/encoding.h"
#include "pgbraid/notify/worker_channels.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::notify {
namespace {

using Names = std::vector<std::string>;

struct Ear final : Subscriber {
  void on_notification(const NotificationRef& notification) override { enqueue(notification); }
  void on_listener_lost(const wire::Error& /*why*/) override {}

  std::string take(const Channels& channels) {
    std::string payloads;
    for (const NotificationRef& owed : take_queued(channels)) payloads += owed->payload;
    return payloads;
  }
};

void publish(const SubscriberTable& subscriber_table, const char* channel, const char* payload) {
  subscriber_table.publish(std::make_shared<const Notification>(Notification{1, channel, payload}));
}

TEST(Notification, IsReadOnlyWhole) {
  Buffer out;
  write_notification(out, {7, "jobs", "go"});
  const std::string_view body = wire::peek_frame(out.view()).body();
  EXPECT_EQ(read_notification(body).value_or(Notification{}).payload, "go");
  for (std::size_t size = 0; size < body.size(); ++size)
    EXPECT_FALSE(read_notification(body.substr(0, size))) << size;
}

TEST(SubscriberTable, ReportsTheFirstAndLastListenerOfAChannel) {
  SubscriberTable subscriber_table;
  Ear one;
  Ear two;
  ChannelChange change;
  subscriber_table.set_channels(one, {"a", "b"}, change);
  subscriber_table.subscribe(two, "b", change);
  subscriber_table.set_channels(one, {"c"}, change);
  EXPECT_EQ(change.added, (Names{"a", "b", "c"}));
  EXPECT_EQ(change.dropped, Names{"a"});
  subscriber_table.subscribe(two, "c", change);
  EXPECT_EQ(subscriber_table.clear(change).size(), 2U);
  EXPECT_EQ(change.dropped.size(), 3U);
}

TEST(SubscriberTable, OwesEachItsOwnChannelsInOrder) {
  SubscriberTable subscriber_table;
  Ear one;
  Ear two;
  ChannelChange change;
  subscriber_table.set_channels(one, {"a", "b"}, change);
  subscriber_table.set_channels(two, {"a", "c"}, change);
  for (const char* name : {"a", "c", "b", "a", "d"}) publish(subscriber_table, name, name);
  EXPECT_EQ(one.take({"a", "b", "c"}), "aba");
  const std::size_t before = two.queued_bytes();
  two.keep_queued({"c"});
  EXPECT_EQ(two.queued_bytes(), before / 3);
  EXPECT_EQ(two.take({"a"}), "");
  EXPECT_EQ(two.queued_bytes(), 0U);
}

TEST(WorkerChannels, ListenWhileAnyWorkerNeedsTheChannel) {
  WorkerChannels worker_channels;
  const std::string name = "a\";b";
  EXPECT_EQ(worker_channels.apply(0, {{name}, {}}), R"(LISTEN "a"";b";)");
  EXPECT_EQ(worker_channels.apply(1, {{name}, {"other"}}), "");
  EXPECT_EQ(worker_channels.apply(0, {{}, {name, name}}), "");
  EXPECT_EQ(worker_channels.workers_of(name), std::set<unsigned>{1});
  EXPECT_EQ(worker_channels.apply(1, {{}, {name}}), R"(UNLISTEN "a"";b";)");
  EXPECT_TRUE(worker_channels.empty());
}

TEST(Encoding, ConvertsOrGivesNothing) {
  const char* const cases[][3] = {
      {"é", "LATIN1", "\xe9"},      {"€", "LATIN9", "\xa4"},     {"€", "WIN1252", "\x80"},
      {"я", "KOI8R", "\xd1"},       {"я", "ISO_8859_5", "\xef"}, {"あ", "SJIS", "\x82\xa0"},
      {"あ", "EUC_JP", "\xa4\xa2"}, {"é", "SQL_ASCII", "é"},     {"e", "MULE_INTERNAL", "e"},
      {"€", "LATIN1", "none"},      {"\xc3", "LATIN1", "none"},  {"é", "MULE_INTERNAL", "none"}};
  for (const auto& [text, to, converted] : cases)
    EXPECT_EQ(convert(text, "UTF8", to).value_or("none"), converted) << to;
}

}  // namespace
}  // namespace pgbraid::notify
