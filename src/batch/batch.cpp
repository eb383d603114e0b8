#include "pgbraid/batch/batch.h"

#include <algorithm>

#include "pgbraid/session/replay.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::batch {
namespace {

using namespace std::chrono_literals;
using session::Kind;
using session::Own;
using session::Receiver;
using stats::Count;

// A read waits this long for a lock, or runs this long, before it is sent again singly.
constexpr std::string_view kLockTimeout = "2";
constexpr std::string_view kStatementTimeout = "100";
constexpr Duration kLeastClientTimeout = 100ms;
// A read waits for all the others, so a batch is closed once it is forecast to take this long.
constexpr Duration kMostCost = 2ms;
constexpr std::size_t kMostSeats = 128;
constexpr std::size_t kLargestReply = std::size_t{64} << 10;

}  // namespace

bool may_ride(const session::Request& request, const catalog::Verdict& verdict,
              const session::Client& client, const session::Defaults& defaults) {
  if (!verdict.batchable || !request.runs() || client.status != wire::Status::kIdle) return false;
  if (session::has_user_type(request.has_text() ? request.parse.types
                                                : client.statement(request.parse.name)->types)) {
    return false;
  }
  const session::Settings& settings = *client.settings;
  const auto roomy = [&](auto which) {
    const Duration timeout = session::timeout_of(which, settings, defaults);
    return timeout == Duration::zero() || timeout >= kLeastClientTimeout;
  };
  return settings.conduct().read_committed.value_or(
             defaults.values().conduct().read_committed.value_or(false)) &&
         roomy(&session::Conduct::statement_timeout);
}

void Batch::begin(session::Context& context, History& history, Time now) {
  context_ = &context;
  history_ = &history;
  began_ = now;
  seats_.clear();
  shapes_.clear();
  current_ = 0;
  cost_ = {};
  broken_ = false;
}

void Batch::open(const session::Client& first) {
  // Each rider's settings are applied for the transaction alone, over whatever the session has.
  const session::Residue& residue = backend_.residue;
  const session::SettingsRef base = residue.dirty ? first.settings : residue.settings;
  prefix_pending_ = session::write_prefix(backend_, {base}, *context_);
  settings_ = residue.settings.get();
  backend_.run(Own::kBeginReadOnly, Receiver::kPrefix);
  backend_.run(Own::kLimitBatch, Receiver::kPrefix, {kLockTimeout, kStatementTimeout});
}

std::size_t Batch::add(Rider& rider, const session::Client& client, const session::Request& request,
                       const catalog::Verdict& verdict, Duration cost) {
  if (seats_.empty()) open(client);
  if (settings_->id() != client.settings->id()) {
    session::write_local_changes(backend_, *settings_, *client.settings);
    settings_ = client.settings.get();
  }
  write_read(client, request);
  cost_ += cost;
  if (std::find(shapes_.begin(), shapes_.end(), verdict.shape) == shapes_.end()) {
    shapes_.push_back(verdict.shape);
  }
  seats_.push_back({&rider, verdict.shape, request.form == session::Request::Form::kQuery});
  return seats_.size() - 1;
}

// A simple query goes in the extended protocol too, or the server would flush after each.
void Batch::write_read(const session::Client& client, const session::Request& request) {
  const bool simple = request.form == session::Request::Form::kQuery;
  const Receiver opening = simple ? Receiver::kBehalf : Receiver::kClient;
  Buffer& out = backend_.outbox;
  std::string fresh_name;
  std::string_view name;
  if (request.has_text()) {
    wire::write_parse(out, "", request.parse.text, request.parse.types);
    backend_.ledger.push({Kind::kParse, opening});
  } else {
    const session::StatementRef& statement = client.statement(request.parse.name);
    const Digest environment = context_->environment(*client.settings);
    const std::string* copy = backend_.copies.find(*statement, environment);
    if (copy == nullptr) {
      fresh_name = backend_.prepare_copy(statement, environment, {.receiver = Receiver::kBehalf},
                                         context_->options.max_copies);
      context_->counters->add(Count::kServerParses);
    }
    name = copy == nullptr ? fresh_name : *copy;
    context_->counters->add(Count::kBinds);
  }
  constexpr std::string_view kNoValues{"\0\0\0\0\0\0", 6};
  wire::Writer(out, wire::front::kBind)
      .byte('\0')
      .string(name)
      .bytes(simple ? kNoValues : request.bound);
  backend_.ledger.push({Kind::kBind, opening});
  if (simple || request.describes) {
    wire::write_describe(out, wire::Target::kPortal, "");
    backend_.ledger.push({Kind::kDescribePortal, Receiver::kClient});
  }
  wire::write_execute(out, "");
  backend_.ledger.push({Kind::kExecute, Receiver::kClient});
}

bool Batch::full() const { return cost_ >= kMostCost || seats_.size() >= kMostSeats; }

Duration Batch::seal() {
  backend_.run(Own::kCommit, Receiver::kPrefix);
  backend_.sync(Receiver::kPooler);
  backend_.residue.unnamed = 0;
  context_->counters->record_batch(seats_.size());
  return history_->patience(cost_);
}

Result<void, session::Breakdown> Batch::hear(Buffer& in, Time now) {
  now_ = now;
  return backend_.hear(in, *this);
}

void Batch::give_up(Count cause) {
  reply_.clear();
  for (std::size_t seat = current_; seat < seats_.size(); ++seat) {
    if (Rider* rider = std::exchange(seats_[seat].rider, nullptr)) rider->on_fall_back(cause);
  }
}

void Batch::blame_current(Count cause) {
  if (!std::exchange(broken_, true) && current_ < seats_.size())
    history_->bar(seats_[current_].shape, now_);
  give_up(cause);
}

void Batch::gather(std::string_view bytes) {
  if (reply_.size() + bytes.size() > kLargestReply) return blame_current(Count::kFallbackOverflow);
  if (current_ < seats_.size() && seats_[current_].rider != nullptr) reply_.append(bytes);
}

void Batch::on_rows(const session::Entry& /*entry*/, std::string_view bytes) { gather(bytes); }

void Batch::on_reply(const session::Entry* entry, const wire::Frame& reply) {
  if (entry == nullptr || reply.type == wire::back::kNotificationResponse) return;
  if (reply.type == wire::back::kErrorResponse) {
    const std::string code = wire::read_error(reply.body()).code;
    backend_.spoilt |= prefix_pending_ || code == "26000";
    blame_current(code == "57014" || code == "55P03" ? Count::kFallbackTimeout
                                                     : Count::kFallbackError);
  } else if (entry->receiver == Receiver::kClient ||
             (reply.type == wire::back::kNoticeResponse && entry->receiver == Receiver::kBehalf &&
              seats_[current_].simple)) {
    gather(reply.bytes);
  }
}

void Batch::on_fate(session::Entry& entry, session::Fate fate) {
  if (fate == session::Fate::kChangedShape) blame_current(Count::kFallbackChangedShape);
  if (fate != session::Fate::kSucceeded) return;
  if (entry.duty == session::Duty::kEndPrefix) prefix_pending_ = false;
  if (entry.kind == Kind::kExecute && entry.receiver == Receiver::kClient) {
    if (Rider* rider = std::exchange(seats_[current_++].rider, nullptr))
      rider->on_batch_reply(reply_.view());
    reply_.clear();
  } else if (entry.kind == Kind::kSync) {
    if (backend_.status != wire::Status::kIdle)
      backend_.query("ROLLBACK", {.receiver = Receiver::kNobody});
    if (!broken_) history_->ran_together(shapes_, cost_, now_ - began_);
  }
}

}  // namespace pgbraid::batch
