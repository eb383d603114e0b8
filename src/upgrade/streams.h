#pragma once

#include <list>

#include "pgbraid/io/timer.h"
#include "pgbraid/net/stream.h"
#include "pgbraid/upgrade/format.h"

namespace pgbraid::upgrade {

// Turns the streams of one loop into records. OpenSSL cannot export a live session, so a stream
// with TLS stays here as a bridge: it passes plain bytes to and from a socket pair, and the record
// gets the pair's other end.
class StreamExporter {
 public:
  // What pack() needs for one stream. Getting it is the only step that can fail.
  using Pair = std::optional<std::pair<net::Socket, net::Socket>>;

  [[nodiscard]] static Result<Pair> prepare(const io::Stream& stream);
  // The stream must be attached to the loop. A server's bridge stays until the server has closed,
  // as its slot must.
  [[nodiscard]] StreamRecord pack(std::unique_ptr<io::Stream> stream, Pair pair,
                                  bool server = false);

  [[nodiscard]] std::size_t bridges() const { return bridges_.size(); }
  void close_bridges() { bridges_.clear(); }

 private:
  class Bridge final : private io::StreamHandler {
   public:
    Bridge(std::unique_ptr<net::Stream> secure, net::Socket plain, bool server);
    io::Task on_end;  // It destroys the bridge.

   private:
    void on_input() override { pump(); }
    void on_drained() override { pump(); }
    void on_closed(std::string_view reason) override;
    void pump();
    void end();

    std::unique_ptr<net::Stream> secure_;
    std::unique_ptr<net::Stream> plain_;
    bool server_;
    std::unique_ptr<io::Timer> exit_deadline_;
  };

  std::list<Bridge> bridges_;
};

[[nodiscard]] std::unique_ptr<net::Stream> unpack(net::Loop& loop, StreamRecord record);

}  // namespace pgbraid::upgrade
