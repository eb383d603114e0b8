// A loopback TCP relay that makes a server seem further away.
//
//   bench_relay LISTEN_PORT SERVER_PORT MICROSECONDS
//
// The whole delay is spent on the way to the server, which halves the timer's wake-ups and gives
// the same round trip. There is no back-pressure: it is for small requests and replies.

#include <sys/timerfd.h>
#include <uv.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <string>
#include <unordered_map>

namespace {

// A client's connection and its own connection to the server.
struct Link {
  std::uint64_t id = 0;
  uv_tcp_t client{};
  uv_tcp_t server{};
  uv_connect_t connecting{};
  int open_handles = 2;
};

// Bytes on their way to a server. None stands for the end of the stream.
struct Parcel {
  std::uint64_t due_ns;
  std::uint64_t link;
  std::string bytes;
};

struct Relay {
  sockaddr_in server{};
  std::uint64_t delay_ns = 0;
  int timer = -1;  // A timerfd, since libuv's timers count whole milliseconds.
  std::uint64_t last_id = 0;
  std::unordered_map<std::uint64_t, Link*> links;  // Those not yet closing.
  std::deque<Parcel> parcels;  // The delay is constant, so these are in order of due time.
  char buffer[65536]{};
};

Relay& relay() { return *static_cast<Relay*>(uv_default_loop()->data); }
uv_stream_t* stream(uv_tcp_t& tcp) { return reinterpret_cast<uv_stream_t*>(&tcp); }

void require(int status, const char* what) {
  if (status >= 0) return;
  std::cerr << "error: " << what << ": " << uv_strerror(status) << '\n';
  std::_Exit(1);
}

void close_link(Link& link) {
  if (relay().links.erase(link.id) == 0) return;
  for (uv_tcp_t* side : {&link.client, &link.server}) {
    uv_close(reinterpret_cast<uv_handle_t*>(side), [](uv_handle_t* closed) {
      auto* owner = static_cast<Link*>(closed->data);
      if (--owner->open_handles == 0) delete owner;
    });
  }
}

// A failed write needs no handling: the read on the same socket fails too.
void send_to(uv_tcp_t& side, std::string bytes) {
  struct Write {
    uv_write_t request;
    std::string bytes;
  };
  auto* write = new Write{{}, std::move(bytes)};
  write->request.data = write;
  const uv_buf_t buffer = uv_buf_init(write->bytes.data(), write->bytes.size());
  const auto done = [](uv_write_t* request, int) { delete static_cast<Write*>(request->data); };
  if (uv_write(&write->request, stream(side), &buffer, 1, done) < 0) delete write;
}

// Setting the timer also clears its last expiry.
void set_timer() {
  itimerspec when{};
  if (!relay().parcels.empty()) {
    const auto due = static_cast<std::int64_t>(relay().parcels.front().due_ns);
    when.it_value = {due / 1000000000, due % 1000000000};
  }
  if (timerfd_settime(relay().timer, TFD_TIMER_ABSTIME, &when, nullptr) != 0) std::abort();
}

void deliver_due(uv_poll_t*, int, int) {
  auto& parcels = relay().parcels;
  for (; !parcels.empty() && parcels.front().due_ns <= uv_hrtime(); parcels.pop_front()) {
    Parcel& parcel = parcels.front();
    const auto found = relay().links.find(parcel.link);
    if (found == relay().links.end()) continue;
    if (parcel.bytes.empty()) {
      close_link(*found->second);
    } else {
      send_to(found->second->server, std::move(parcel.bytes));
    }
  }
  set_timer();
}

void on_read(uv_stream_t* from, ssize_t size, const uv_buf_t* buffer) {
  if (size == 0) return;
  Link& link = *static_cast<Link*>(from->data);
  std::string bytes(buffer->base, size > 0 ? size : 0);
  if (from == stream(link.client)) {
    if (size < 0) uv_read_stop(from);
    relay().parcels.push_back({uv_hrtime() + relay().delay_ns, link.id, std::move(bytes)});
    if (relay().parcels.size() == 1) set_timer();
  } else if (size < 0) {
    close_link(link);
  } else {
    send_to(link.client, std::move(bytes));
  }
}

void on_connected(uv_connect_t* request, int status) {
  Link& link = *static_cast<Link*>(request->handle->data);
  if (status < 0) return close_link(link);
  const auto lend = [](uv_handle_t*, std::size_t, uv_buf_t* buffer) {
    *buffer = uv_buf_init(relay().buffer, sizeof relay().buffer);
  };
  for (uv_tcp_t* side : {&link.client, &link.server}) {
    uv_tcp_nodelay(side, 1);
    require(uv_read_start(stream(*side), lend, on_read), "read");
  }
}

void on_client(uv_stream_t* listener, int status) {
  require(status, "accept");
  auto* link = new Link{.id = ++relay().last_id};  // Freed by close_link.
  relay().links.emplace(link->id, link);
  for (uv_tcp_t* side : {&link->client, &link->server}) {
    require(uv_tcp_init(listener->loop, side), "socket");
    side->data = link;
  }
  require(uv_accept(listener, stream(link->client)), "accept");
  require(uv_tcp_connect(&link->connecting, &link->server,
                         reinterpret_cast<const sockaddr*>(&relay().server), on_connected),
          "connect");
}

sockaddr_in loopback(const char* port) {
  sockaddr_in address{};
  require(uv_ip4_addr("127.0.0.1", std::stoi(port), &address), "address");
  return address;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: bench_relay LISTEN_PORT SERVER_PORT MICROSECONDS\n";
    return 2;
  }
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  Relay state{.server = loopback(argv[2]),
              .delay_ns = std::stoull(argv[3]) * 1000,
              .timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK)};
  uv_loop_t* loop = uv_default_loop();
  loop->data = &state;

  uv_poll_t timer;
  require(uv_poll_init(loop, &timer, state.timer), "timer");
  require(uv_poll_start(&timer, UV_READABLE, deliver_due), "timer");

  uv_tcp_t listener;
  const sockaddr_in address = loopback(argv[1]);
  require(uv_tcp_init(loop, &listener), "socket");
  require(uv_tcp_bind(&listener, reinterpret_cast<const sockaddr*>(&address), 0), "bind");
  require(uv_listen(stream(listener), 1024, on_client), "listen");
  return uv_run(loop, UV_RUN_DEFAULT);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
