#include "pgbraid/log/log.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>

namespace pgbraid {
namespace {

std::string logged(std::string_view text, bool json) {
  const std::string path = testing::TempDir() + "pgbraid-log" + std::to_string(getpid());
  EXPECT_TRUE(log::configure({.json = json, .to_stderr = false, .file = path}));
  log::debug("below the level");
  log::info("{}", text);
  log::flush();
  std::ostringstream lines;
  lines << std::ifstream(path).rdbuf();
  unlink(path.c_str());
  return lines.str();
}

TEST(Log, ALineStaysOneLine) {
  const std::string_view text = "a\nb\x1b \"é\\\xff{}";
  const std::string plain = logged(text, false);
  EXPECT_EQ(plain.substr(plain.find('[')),
            fmt::format("[{}] LOG {}\n", getpid(), R"(a\nb\u001b "é\\xff{})"));
  const std::string json = logged(text, true);
  EXPECT_EQ(json.substr(json.find("\"level")),
            R"("level":"LOG","message":"a\nb\u001b \"é\\\ufffd{}"})"
            "\n");
}

TEST(Log, CountsWhatAFullDiskLoses) {
  ASSERT_TRUE(log::configure({.to_stderr = false, .file = "/dev/full"}));
  EXPECT_FALSE(log::configure({.file = "/missing/log"}));
  const auto before = log::dropped_lines();
  log::warning("lost");
  log::flush();
  EXPECT_EQ(log::dropped_lines(), before + 1);
}

TEST(Log, DoesNotWaitForAStuckReader) {
  int ends[2] = {-1, -1};
  ASSERT_EQ(pipe(ends), 0);
  ASSERT_TRUE(log::configure({.to_stderr = false, .file = fmt::format("/dev/fd/{}", ends[1])}));
  const auto before = log::dropped_lines();
  for (int i = 0; i < 8000; ++i) log::info("{:200}", i);
  EXPECT_GT(log::dropped_lines(), before);

  ASSERT_TRUE(log::configure({.to_stderr = false}));
  (void)std::signal(SIGPIPE, SIG_IGN);
  close(ends[0]);
  close(ends[1]);
  log::flush();
}

}  // namespace
}  // namespace pgbraid
