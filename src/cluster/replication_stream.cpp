#include "pgbraid/cluster/replication_stream.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "pgbraid/auth/crypto.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::cluster {
namespace {

constexpr char kCopyBothResponse = 'W';

// Making a slot waits for the transactions that are writing, and holds back WAL meanwhile. The
// other two limits end the session of a pooler that has stopped.
constexpr std::string_view kStreamSettings = R"(
SELECT pg_catalog.set_config(name, value, false)
FROM (VALUES ('lock_timeout', '5s'), ('wal_sender_timeout', '15s'), ('idle_session_timeout', '15s'),
             ('statement_timeout', '0'), ('transaction_timeout', '0')) AS wanted (name, value)
WHERE pg_catalog.current_setting(name, true) IS NOT NULL)";

}  // namespace

ReplicationStream::ReplicationStream(const std::shared_ptr<engine::LocalPool>& pool,
                                     std::string publication, cache::ChangeTracker& tracker,
                                     Handlers handlers)
    : worker_(pool->worker),
      publication_(std::move(publication)),
      slot_("pgbraid_cache_" + absl::BytesToHexString(auth::random_bytes(8))),
      tracker_(tracker),
      handlers_(std::move(handlers)),
      last_heard_(worker_.now()),
      dedicated_(pool,
                 {{"replication", "database"},
                  {"client_encoding", "SQL_ASCII"},
                  {"application_name", "pgbraid"}},
                 [this](engine::DedicatedConnection::Outcome outcome) {
                   on_connected(std::move(outcome));
                 }) {}

ReplicationStream::~ReplicationStream() {
  if (!stream_) return;
  wire::write_empty(stream_->out(), wire::front::kTerminate);
  stream_->flush();
}

void ReplicationStream::discard(std::unique_ptr<ReplicationStream> stream) {
  if (!stream) return;
  stream->phase_ = Phase::kEnded;
  io::Loop& loop = stream->worker_.loop();
  loop.destroy_later(std::move(stream));
}

void ReplicationStream::on_connected(engine::DedicatedConnection::Outcome outcome) {
  if (phase_ == Phase::kEnded) return;
  if (!outcome) return on_closed(outcome.error().message);
  stream_ = std::move(outcome->stream);
  stream_->set_handler(this);
  wire::write_query(stream_->out(), kStreamSettings);
}

// While the server makes a slot it takes any message for a standby's, so none is sent ahead.
void ReplicationStream::send_next_command() {
  if (phase_ == Phase::kConfiguring) {
    phase_ = Phase::kMakingSlot;
    return wire::write_query(
        stream_->out(),
        fmt::format("CREATE_REPLICATION_SLOT {} TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT",
                    slot_));
  }
  phase_ = Phase::kStarting;
  // The replication commands know no escape strings.
  const std::string names = absl::StrReplaceAll(sql::quote_identifier(publication_), {{"'", "''"}});
  wire::write_query(stream_->out(),
                    fmt::format("START_REPLICATION SLOT {} LOGICAL 0/0 (proto_version '1', "
                                "publication_names '{}')",
                                slot_, names));
}

// The server counts a connection among its synchronous standbys only while the last position that
// it has reported as flushed is not zero.
void ReplicationStream::confirm(cache::Lsn position) {
  if (position != 0)
    cache::pgoutput::write_status(stream_->out(), tracker_.position(), position, false);
  cache::pgoutput::write_status(stream_->out(), tracker_.position(), 0, true);
}

void ReplicationStream::on_input() {
  last_heard_ = worker_.now();
  Buffer& in = stream_->in();
  std::string_view rest = in.view();
  wire::Frame frame = wire::peek_frame(rest);
  for (; frame.whole() && phase_ != Phase::kEnded; frame = wire::peek_frame(rest)) {
    if (const Result<> taken = take(frame); !taken) return on_closed(taken.error());
    rest.remove_prefix(frame.size);
  }
  if (frame.state == wire::Frame::State::kBadLength) return on_closed("a message has a bad length");
  stream_->set_input_limit(std::max(frame.size, io::Stream::kReadSize));
  in.consume(in.size() - rest.size());
  if (phase_ == Phase::kStreaming) handlers_.on_progress();
}

Result<> ReplicationStream::take(const wire::Frame& frame) {
  using namespace wire::back;
  if (frame.type == kErrorResponse) {
    const wire::Error error = wire::read_error(frame.body());
    const bool waited = phase_ == Phase::kMakingSlot && error.code == "55P03";
    return fail(waited ? "a transaction that writes must end before a slot can be made"
                       : error.message);
  }
  if (phase_ == Phase::kStreaming) {
    if (frame.type == kCopyData) return take_copy_data(frame.body());
    if (frame.type != kNoticeResponse && frame.type != kParameterStatus)
      return fail("the server has ended the replication");
  } else if (frame.type == kReadyForQuery) {
    send_next_command();
  } else if (frame.type == kCopyBothResponse) {
    phase_ = Phase::kStreaming;
    handlers_.on_started();
  }
  return {};
}

Result<> ReplicationStream::take_copy_data(std::string_view body) {
  const auto message = cache::pgoutput::read(body);
  if (!message) return fail(message.error());
  Result<> taken = tracker_.take(*message);
  const auto* keepalive = std::get_if<cache::pgoutput::Keepalive>(&*message);
  if (keepalive != nullptr && keepalive->wants_reply)
    cache::pgoutput::write_status(stream_->out(), tracker_.position(), 0, false);
  return taken;
}

void ReplicationStream::on_closed(std::string_view reason) {
  if (std::exchange(phase_, Phase::kEnded) != Phase::kEnded) handlers_.on_lost(std::string(reason));
}

}  // namespace pgbraid::cluster
