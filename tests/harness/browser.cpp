#include "harness/browser.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace pgbraid::test {

// Messages are JSON, and each ends with a zero byte.
struct Browser::Pipe {
  using Json = nlohmann::json;

  explicit Pipe(const TempDir& directory)
      : commands(open_fifo(directory / "commands")), replies(open_fifo(directory / "replies")) {}
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    close(commands);
    close(replies);
  }

  static int open_fifo(const std::string& path) {
    const int fd = mkfifo(path.c_str(), 0600) == 0 ? open(path.c_str(), O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0) throw std::runtime_error("cannot make " + path);
    return fd;
  }

  [[nodiscard]] bool send(const std::string& method, const Json& parameters) {
    Json command = {{"id", ++last_id}, {"method", method}, {"params", parameters}};
    if (!session.empty()) command["sessionId"] = session;
    return write_all(command.dump() + '\0');
  }

  [[nodiscard]] bool write_all(std::string_view bytes) const {
    return write(commands, bytes.data(), bytes.size()) == std::ssize(bytes);
  }

  Json call(const std::string& method, const Json& parameters) {
    if (!send(method, parameters)) throw std::runtime_error("cannot write to Chromium");
    Json reply = receive();
    while (reply.value("id", 0) != last_id) reply = receive();
    return reply.contains("error") ? reply : reply["result"];
  }

  Json receive() {
    while (unread.find('\0') == std::string::npos) {
      pollfd wanted{replies, POLLIN, 0};
      std::array<char, 16'384> block{};
      const bool ready = poll(&wanted, 1, static_cast<int>(4 * kPatience.count())) == 1;
      const ssize_t size = ready ? read(replies, block.data(), block.size()) : 0;
      if (size <= 0) throw std::runtime_error("Chromium does not answer");
      unread.append(block.data(), static_cast<std::size_t>(size));
    }
    const std::string text = unread.substr(0, unread.find('\0'));
    unread.erase(0, text.size() + 1);
    return Json::parse(text);
  }

  int commands;
  int replies;
  int last_id = 0;
  std::string session;
  std::string unread;
};

Browser::Browser(const std::string& url) : pipe_(std::make_unique<Pipe>(profile_)) {
  Strings arguments = {"sh",
                       "-c",
                       R"(exec chromium "$@" 3<"$0/commands" 4>"$0/replies")",
                       profile_.path(),
                       "--headless",
                       "--remote-debugging-pipe",
                       "--disable-gpu",
                       "--disable-quic",
                       "--no-first-run",
                       "--disable-background-networking",
                       "--disable-component-update",
                       "--disable-sync",
                       "--disable-dev-shm-usage",
                       "--no-proxy-server",
                       "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                       "--user-data-dir=" + profile_.path(),
                       "about:blank"};
  if (geteuid() == 0) arguments.emplace_back("--no-sandbox");  // Or it refuses to start.
  process_ = std::make_unique<Process>(Command{arguments, {"XDG_CONFIG_HOME=" + profile_.path()}},
                                       profile_ / "log");
  const Pipe::Json tab = pipe_->call("Target.createTarget", {{"url", url}}).at("targetId");
  pipe_->session =
      pipe_->call("Target.attachToTarget", {{"targetId", tab}, {"flatten", true}}).at("sessionId");
}

// Its helper processes write to the profile until it has closed them.
Browser::~Browser() {
  using namespace std::string_view_literals;
  if (pipe_->write_all("{\"id\":0,\"method\":\"Browser.close\"}\0"sv)) process_->wait();
}

std::string Browser::evaluate(const std::string& expression) {
  const Pipe::Json reply =
      pipe_->call("Runtime.evaluate", {{"expression", "String(" + expression + ")"}});
  return reply.value(Pipe::Json::json_pointer("/result/value"), reply.dump());
}

std::string Browser::await_value(const std::string& expression, const std::string& part) {
  std::string value;
  if (wait_until([&] { return contains(value = evaluate(expression), part); })) return value;
  throw std::runtime_error(expression + " lacks " + part + ": " + value);
}

void Browser::narrow(int width) {
  pipe_->call("Emulation.setDeviceMetricsOverride",
              {{"width", width}, {"height", 800}, {"deviceScaleFactor", 1}, {"mobile", false}});
}

}  // namespace pgbraid::test
