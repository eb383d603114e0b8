#include "pgbraid/app/process.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "pgbraid/app/listeners.h"

namespace pgbraid::app {
namespace {

TEST(Pidfile, ReplacesOnlyWhatAnEndedProcessLeft) {
  const std::string path = testing::TempDir() + "pgbraid-pid" + std::to_string(getpid());
  const std::pair<std::string, bool> cases[] = {{"", true},
                                                {"2147483647\n", true},
                                                {std::to_string(getpid()), true},
                                                {std::to_string(getppid()), false},
                                                {"[databases]", false}};
  for (const auto& [content, replaced] : cases) {
    std::ofstream(path) << content;
    std::string now;
    {
      const auto pidfile = Pidfile::create(path);
      EXPECT_EQ(pidfile.has_value(), replaced) << content;
      std::ifstream(path) >> now;
    }
    EXPECT_EQ(now, replaced ? std::to_string(getpid()) : content);
    EXPECT_EQ(unlink(path.c_str()) != 0, replaced);
  }
}

TEST(Descriptors, AShortageNamesTheSettingAndTheLimit) {
  config::Settings settings = config::default_settings();
  EXPECT_FALSE(descriptor_shortage(settings, 1024));
  settings.max_client_conn = 1000;
  const std::string text = descriptor_shortage(settings, 1024).value_or("");
  EXPECT_TRUE(text.starts_with("max_client_conn = 1000 cannot fit")) << text;
  EXPECT_NE(text.find("limit is 1024"), std::string::npos);
}

TEST(Listeners, OpenEachAddressOnceOrSayWhyNot) {
  config::Settings settings = config::default_settings();
  settings.listen_port = 0;
  settings.unix_socket_dir = "";
  EXPECT_TRUE(open_listeners(settings).error().starts_with("nowhere to listen"));

  settings.unix_socket_dir = "@pgbraid" + std::to_string(getpid());
  settings.listen_addr = {"127.0.0.1", "127.0.0.1"};
  const Listeners listeners = open_listeners(settings).value();
  ASSERT_EQ(listeners.size(), 2);
  EXPECT_EQ(listeners[0]->address().path(), settings.unix_socket_dir + "/.s.PGSQL.0");

  settings.listen_port = listeners[1]->address().port();
  EXPECT_TRUE(open_listeners(settings).error().ends_with("Address already in use"));
}

TEST(Listeners, AWildcardStandsForTheAddressesBesideIt) {
  config::Settings settings = config::default_settings();
  settings.unix_socket_dir = "";
  settings.listen_port = 0;
  settings.listen_addr = {"127.0.0.1", "0.0.0.0"};
  const Listeners listeners = open_listeners(settings).value();
  ASSERT_EQ(listeners.size(), 1U);
  EXPECT_EQ(listeners.front()->address().host(), "0.0.0.0");
}

}  // namespace
}  // namespace pgbraid::app
