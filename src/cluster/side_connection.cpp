#include "pgbraid/cluster/side_connection.h"

#include <fmt/format.h>

#include <charconv>

#include "pgbraid/engine/worker.h"

namespace pgbraid::cluster {
namespace {

// A ping is a lone Sync, which the server neither logs nor counts as a transaction.
constexpr Duration kSidePingPeriod = std::chrono::seconds(1);
constexpr Duration kSideSilenceLimit = std::chrono::seconds(30);

struct SideSetting {
  std::string_view assignment;
  int since_version = 0;
};

// These are SET, and not sent at startup, where a server that lacks one of them, or a proxy, would
// refuse the login. SET takes no snapshot and calls no function, so no default can refuse it.
constexpr SideSetting kSideSettings[] = {
    {"transaction_timeout = 0", 17},
    {"statement_timeout = 0"},
    {"idle_session_timeout = 0", 14},
    {"idle_in_transaction_session_timeout = 0"},
    {"lock_timeout = 0"},
    {"exit_on_error = off"},
    {"default_transaction_isolation = 'read committed'"},
    {"default_transaction_read_only = off"},
    {"search_path = pg_catalog, pg_temp"},
    {"synchronous_commit = local"},
};

int major_version_of(const wire::Parameters& reported) {
  int major = 0;
  for (const auto& [name, value] : reported) {
    if (name == "server_version") std::from_chars(value.data(), value.data() + value.size(), major);
  }
  return major;
}

// An operator who limits clients' queries more tightly wants silence noticed that much sooner.
Duration side_silence_limit(const config::Settings& settings) {
  if (settings.query_timeout == Duration::zero()) return kSideSilenceLimit;
  return std::min(kSideSilenceLimit, settings.query_timeout + settings.server_connect_timeout);
}

SideConnection::Failure failed_login(wire::Error error) {
  using Kind = SideConnection::Failure::Kind;
  const bool no_server = engine::is_outage(error);
  return {no_server ? Kind::kUnreachable : Kind::kRefused, std::move(error)};
}

}  // namespace

SideConnection::SideConnection(const std::shared_ptr<engine::LocalPool>& pool, Handlers handlers)
    : worker_(pool->worker),
      handlers_(std::move(handlers)),
      // SQL_ASCII asks for no conversion, and one that failed would end the connection.
      dedicated_(
          std::in_place, pool,
          wire::Parameters{{"client_encoding", "SQL_ASCII"}, {"application_name", "pgbraid"}},
          [this](engine::DedicatedConnection::Outcome outcome) {
            on_connected(std::move(outcome));
          }),
      awaited_since_(Clock::now()),
      liveness_timer_(worker_.loop(), [this] { check_liveness(); }) {
  liveness_timer_.repeat(kSidePingPeriod);
}

SideConnection::~SideConnection() {
  if (!stream_) return;
  wire::write_empty(stream_->out(), wire::front::kTerminate);
  stream_->flush();
}

void SideConnection::discard(std::unique_ptr<SideConnection> connection) {
  if (!connection) return;
  connection->ended_ = true;
  io::Loop& loop = connection->worker_.loop();
  loop.destroy_later(std::move(connection));
}

void SideConnection::on_connected(engine::DedicatedConnection::Outcome outcome) {
  if (!outcome) return report_loss(failed_login(std::move(outcome.error())));
  const int version = major_version_of(outcome->parameters);
  stream_ = std::move(outcome->stream);
  stream_->set_handler(this);
  // Each is a query of its own, so one that fails does not undo the others.
  for (const auto& [assignment, since_version] : kSideSettings) {
    if (version >= since_version)
      backend_.query(fmt::format("SET {}", assignment), {.receiver = session::Receiver::kDiscard});
  }
  for (const Query& waiting : unanswered_)
    backend_.query(waiting.text, {.receiver = session::Receiver::kPooler});
  awaited_since_ = Clock::now();
  flush();
}

void SideConnection::query(std::string text, io::Callback<Answer> done) {
  if (stream_) {
    if (backend_.ledger.empty()) awaited_since_ = Clock::now();
    backend_.query(text, {.receiver = session::Receiver::kPooler});
    flush();
  }
  unanswered_.push_back({std::move(text), std::move(done)});
}

void SideConnection::flush() {
  stream_->out().append(backend_.outbox.view());
  backend_.outbox.clear();
}

void SideConnection::check_liveness() {
  const Duration quiet = Clock::now() - awaited_since_;
  if (!stream_ || !backend_.ledger.empty()) {
    if (quiet >= side_silence_limit(worker_.settings()))
      on_closed("the server did not answer in time");
    return;
  }
  if (quiet < kSidePingPeriod / 2) return;
  awaited_since_ = Clock::now();
  backend_.sync(session::Receiver::kDiscard);
  flush();
}

void SideConnection::report_loss(const Failure& failure) {
  if (std::exchange(ended_, true)) return;
  dedicated_.reset();  // The owner may need the slot at once, for the next connection.
  handlers_.on_lost(failure);
}

void SideConnection::on_input() {
  awaited_since_ = Clock::now();
  if (const auto read = backend_.read_replies(stream_->in(), *this); !read)
    on_closed(read.error().why);
}

void SideConnection::on_closed(std::string_view reason) {
  report_loss({stream_ ? Failure::Kind::kBroken : Failure::Kind::kUnreachable,
               {"08006", std::string(reason)}});
}

void SideConnection::on_reply(const session::Entry* entry, const wire::Frame& reply) {
  if (ended_) return;
  if (reply.type == wire::back::kNotificationResponse) {
    // The copy outlives a call that replaces the handlers.
    const auto handler = handlers_.on_notification;
    auto notification = notify::read_notification(reply.body());
    if (handler && notification) handler(std::move(*notification));
    return;
  }
  if (entry == nullptr || entry->receiver != session::Receiver::kPooler || !answer_) return;
  if (reply.type == wire::back::kErrorResponse)
    answer_ = tl::unexpected(wire::read_error(reply.body()));
  if (reply.type == wire::back::kDataRow) {
    const auto row = wire::read_data_row(reply.body());
    answer_->push_back(row && !row->empty() ? row->front().value_or("") : "");
  }
}

void SideConnection::on_outcome(session::Entry& entry, session::Outcome /*outcome*/) {
  if (ended_ || entry.receiver != session::Receiver::kPooler) return;
  io::Callback<Answer> done = std::move(unanswered_.front().done);
  unanswered_.pop_front();
  Answer answer = std::exchange(answer_, {});
  if (done) done(std::move(answer));
}

}  // namespace pgbraid::cluster
