#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "pgbraid/cache/change_tracker.h"
#include "pgbraid/engine/dedicated_connection.h"

namespace pgbraid::cluster {

// A replication connection that follows a publication, and gives what it reads to a ChangeTracker.
//
// Its slot is temporary, so the server drops it with the connection, and the server drops the
// connection if the pooler falls silent. It never keeps the place of a synchronous standby.
class ReplicationStream final : private io::StreamHandler {
 public:
  // No handler may destroy the stream, but any may discard() it.
  struct Handlers {
    std::function<void()> on_started;   // Every commit from now on will be delivered.
    std::function<void()> on_progress;  // The tracker may have got further.
    std::function<void(const std::string& why)> on_lost;  // The last call.
  };

  ReplicationStream(const std::shared_ptr<engine::LocalPool>& pool, std::string publication,
                    cache::ChangeTracker& tracker, Handlers handlers);
  ReplicationStream(const ReplicationStream&) = delete;
  ReplicationStream& operator=(const ReplicationStream&) = delete;
  ~ReplicationStream();

  // Ends all calls from the stream, which may be null, and closes it at the end of the turn.
  static void discard(std::unique_ptr<ReplicationStream> stream);

  [[nodiscard]] const std::string& slot() const { return slot_; }
  [[nodiscard]] Time last_heard() const { return last_heard_; }
  // Lets the server drop the WAL before `position`, unless that is zero, and asks for a sign of
  // life.
  void confirm(cache::Lsn position);

 private:
  enum class Phase : std::uint8_t { kConfiguring, kMakingSlot, kStarting, kStreaming, kEnded };

  void on_connected(engine::DedicatedConnection::Outcome outcome);
  [[nodiscard]] Result<> take(const wire::Frame& frame);
  [[nodiscard]] Result<> take_copy_data(std::string_view body);
  void send_next_command();
  void on_input() override;
  void on_closed(std::string_view reason) override;

  engine::Worker& worker_;
  const std::string publication_;
  const std::string slot_;
  cache::ChangeTracker& tracker_;
  Handlers handlers_;
  Phase phase_ = Phase::kConfiguring;
  Time last_heard_;
  engine::DedicatedConnection dedicated_;
  std::unique_ptr<io::Stream> stream_;
};

}  // namespace pgbraid::cluster
