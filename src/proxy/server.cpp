#include "pgbraid/proxy/server.h"

#include <sys/socket.h>

#include "pgbraid/net/log.h"
#include "pgbraid/proxy/client.h"
#include "pgbraid/proxy/worker.h"
#include "pgbraid/session/backend_fit.h"

namespace pgbraid::proxy {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostUnwritten = std::size_t{256} << 10;
// A batch's own timeouts end it long before this, unless the server has fallen silent.
constexpr Duration kBatchLimit = 30s;
constexpr Duration kDefaultSilenceLimit = 45s;
// How long a closing connection keeps its slot while the backend exits.
constexpr Duration kExitPatience = 3s;

}  // namespace

Server::Server(LocalPool& pool, pool::Opening opening)
    : Member(std::move(opening)),
      pool_(&pool),
      id_(pool.worker.shared().next_id()),
      connected_(pool.worker.now()) {
  connector_ = std::make_unique<Connector>(
      pool, wire::Parameters{},
      [this](ServerLogin::Outcome outcome) { on_login(std::move(outcome)); });
}

std::string Server::name() const {
  return log_name('S', id_, session_.stream.get(), pool_->shared->database->name,
                  pool_->shared->user);
}

void Server::take(Time now) {
  last_taken_ = now;
  // Its last users' statements were judged by a picture that has since proved wrong.
  const std::uint64_t changes = pool_->shared->database->catalog.changes();
  if (std::exchange(catalog_changes_, changes) != changes) backend_.residue.dirty = true;
}

bool Server::fits(const session::Settings& settings) const {
  return session::can_take_settings(backend_, settings);
}

void Server::attach(Client& client) {
  use_ = Use::kClient;
  pinned_since = {};
  client_ = &client;
  visited_ = true;
}

void Server::feed(Buffer& in) {
  while (session_.stream->pending_output() < kMostUnwritten) {
    const std::size_t before = in.size();
    link_.feed(in);
    flush();
    if (in.empty() || in.size() == before) break;
  }
}

void Server::flush() {
  if (backend_.outbox.empty()) return;
  Buffer& out = session_.stream->out();
  if (out.empty()) return out.swap(backend_.outbox);
  out.append(backend_.outbox.view());
  backend_.outbox.clear();
}

void Server::throttle(bool stopped) {
  if (std::exchange(throttled_, stopped) != stopped)
    session_.stream->set_input_limit(stopped ? 0 : SIZE_MAX);
}

void Server::release() {
  client_ = nullptr;
  throttle(false);
  link_.abandon();
  const config::Settings& settings = pool_->worker.settings();
  if (!settings.server_reset_query_always || !visited_ || backend_.spoilt) return tidy();
  errand_.reset(settings.server_reset_query, pool_->context);
  run_errand(nullptr);
}

void Server::desert(session::Mode mode, session::Pins pins) {
  const bool running = link_.running();
  const bool clean = link_.phase() == session::Link::Phase::kOver && pins == 0;
  client_ = nullptr;
  throttle(false);
  link_.abandon();
  stay.held.drop();
  constexpr session::Pins kIndelible =
      session::pin::kForever | session::pin::kUnread | session::pin::kPrepared;
  if (backend_.spoilt || (pins & kIndelible) != 0) {
    if (running) cancel(nullptr);
    return close("client left in the middle of a request, or with state that cannot be undone");
  }
  visited_ = visited_ && mode != session::Mode::kSession;  // Sessions need no picture.
  if (clean) return tidy();
  // A cancel that is on its way would make the cleaning fail, and the connection is then closed.
  mode == session::Mode::kSession
      ? errand_.reset(pool_->worker.settings().server_reset_query, pool_->context)
      : errand_.clean_up(pool_->context);
  run_errand(nullptr);
}

void Server::cancel(std::unique_ptr<net::Stream> requester) {
  constexpr std::size_t kMostCancels = 4;  // More add nothing, and each costs the server a process.
  if (cancels_.size() >= kMostCancels) return;
  const auto entry = cancels_.insert(cancels_.end(), {std::move(requester)});
  entry->sender = std::make_unique<CancelSender>(
      pool_->worker.loop(), session_.route, session_.cancel_key,
      pool_->worker.settings().cancel_wait_timeout, [this, entry](const Result<>& outcome) {
        Server& server = *this;
        const bool delivered = outcome.has_value();
        if (!delivered) net::log::warning("{} cancel failed: {}", name(), outcome.error());
        server.cancels_.erase(std::list<Cancel>::iterator(entry));
        server.on_cancelled(delivered);
      });
}

void Server::on_cancelled(bool delivered) {
  backend_.spoilt |= !delivered;  // It may still arrive, and hit anyone.
  if (cancelling()) return;
  if (use_ == Use::kAwaitingCancel) tidy();
  if (use_ == Use::kClosing && !session_.stream) finish_closing();
}

batch::Batch& Server::begin_batch() {
  batch_.begin(pool_->context, pool_->history, pool_->worker.now());
  return batch_;
}

void Server::send_batch() {
  use_ = Use::kBatch;
  visited_ = true;
  batch_overdue_ = false;
  arm(batch_.seal());
  flush();
}

void Server::arm(Duration delay) {
  if (!timer_) timer_ = std::make_unique<net::Timer>(pool_->worker.loop(), [this] { on_timer(); });
  timer_->start(delay);
}

Duration silence_limit(const config::Settings& settings) {
  if (settings.query_timeout == Duration::zero()) return kDefaultSilenceLimit;
  return settings.query_timeout + settings.server_connect_timeout;
}

void Server::on_timer() {
  if (use_ == Use::kClosing) return on_closed("");
  if (use_ != Use::kBatch || batch_overdue_)
    return break_down({"the server did not answer in time"});
  batch_overdue_ = true;
  pool_->history.note_stall(pool_->worker.now());
  arm(std::min(silence_limit(pool_->worker.settings()), kBatchLimit));
  batch_.give_up(stats::Count::kFallbackTimeout);
}

void Server::on_input() {
  Buffer& in = session_.stream->in();
  if (use_ == Use::kClosing) return in.clear();

  if (use_ == Use::kBatch) {
    const auto heard = batch_.hear(in, pool_->worker.now());
    if (!heard) return break_down(heard.error());
    flush();
    if (!batch_.done()) return;
    timer_->stop();
    return tidy();
  }
  if (use_ == Use::kClient && link_.phase() != session::Link::Phase::kOver) {
    const auto heard = link_.hear(in);
    if (!heard) return break_down(heard.error());
    flush();
    return client_->on_replies();
  }
  // An errand has no quarrel with notices either when there is none.
  const auto heard = errand_.hear(in);
  if (!heard) return break_down(heard.error());
  flush();
  if (use_ == Use::kErrand && errand_.done()) finish_errand();
}

void Server::on_drained() {
  if (use_ == Use::kClient) client_->proceed();
}

void Server::on_closed(std::string_view /*reason*/) {
  if (use_ != Use::kClosing) break_down({"server conn crashed?"});
  session_.stream.reset();
  finish_closing();
}

// Tells whoever is using it, then closes.
void Server::break_down(const session::Breakdown& breakdown) {
  const Use use = use_;
  const bool mid_row = backend_.mid_row();
  const wire::Error error = breakdown.last_words.empty()
                                ? pooler_error(breakdown.why)
                                : wire::read_error(breakdown.last_words.substr(wire::kHeaderSize));
  if (standing() == Standing::kOpening) return fail_to_open(pool::OpenFailure::kUnreachable, error);
  close(breakdown.why);
  if (use == Use::kBatch) batch_.give_up(stats::Count::kFallbackLostBackend);
  if (errand_done_) call_last(errand_done_, tl::unexpected(error));
  if (Client* client = std::exchange(client_, nullptr)) {
    client->on_server_lost(breakdown, mid_row);
    link_.abandon();
  }
}

void Server::kill(std::string_view why) {
  if (use_ == Use::kClient && link_.running()) cancel(nullptr);
  if (use_ != Use::kClosing) break_down({std::string(why)});
}

// The slot is kept until the server has closed its side, so that no limit is ever exceeded there.
void Server::close(std::string_view why, bool news) {
  if (use_ == Use::kClosing) return;
  const Time now = pool_->worker.now();
  if (standing() != Standing::kGone) pool_->lane().lost(*this, now);
  use_ = Use::kClosing;
  connector_.reset();
  if (news && pool_->worker.settings().log_disconnections) {
    net::log::info("{} closing because: {} (age={}s)", name(), why,
                   std::chrono::duration_cast<std::chrono::seconds>(now - connected_).count());
  }
  if (!session_.stream) return finish_closing();
  net::Stream& stream = *session_.stream;
  if (backend_.ledger.empty() && link_.quiet())
    wire::write_empty(stream.out(), wire::front::kTerminate);
  stream.flush();
  stream.out().clear();
  ::shutdown(stream.socket().fd(), SHUT_WR);
  stream.set_input_limit(SIZE_MAX);
  arm(kExitPatience);
}

void Server::finish_closing() {
  timer_.reset();
  if (!cancelling()) pool_->discard(*this);
}

void Server::depart() {
  stay.vacating.reset();
  timer_.reset();
  session_.stream->detach();
}

void Server::arrive(LocalPool& pool) {
  pool_ = &pool;
  pool.defaults = backend_.defaults;
  pool.history.note_round_trip(round_trip_);
  session_.stream->attach(pool.worker.loop());
  pool.lane().arrived(*this, pool.worker.now());
}

void Server::describe(stats::ConnectionRow& row, Time now) const {
  row.id = id_;
  row.database = pool_->shared->database->name;
  row.user = pool_->shared->user;
  if (session_.stream) describe_stream(*session_.stream, row);
  row.connect_time = connected_;
  row.request_time = std::max(connected_, last_taken_);
  row.close_needed = backend_.spoilt || pool_->lane().close_needed(*this);
  row.remote_pid = session_.pid;
  row.application_name = backend_.report.value("application_name");
  row.prepared_statements = static_cast<int>(backend_.copies.size());
  row.state = "active";
  if (use_ == Use::kIdle) row.state = "idle";
  if (use_ == Use::kErrand) row.state = "tested";
  if (use_ == Use::kAwaitingCancel) row.state = "being_canceled";
  if (standing() == Standing::kOpening) row.state = "new";
  if (client_ == nullptr) return;
  client_->describe_visit(row);
  row.link = client_->id();
  row.transaction_age = now - last_taken_;
  row.idle_in_transaction = backend_.status != wire::Status::kIdle && !link_.running();
}

}  // namespace pgbraid::proxy
