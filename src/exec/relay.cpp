#include "pgbraid/exec/relay.h"

#include <fmt/format.h>

#include "pgbraid/base/assert.h"
#include "pgbraid/exec/statement_outcome.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {

using namespace session;

namespace {

using CopyState = CopyIn::State;

// Past this much that the server has yet to be sent, the client's input waits.
constexpr std::size_t kMostUnsentBytes = std::size_t{256} << 10;
// A client that pipelines without pause gives its backend up after this many requests.
constexpr std::size_t kMostGroupsPerVisit = 1024;

bool is_copy_message(char type) {
  return type == wire::front::kCopyData || type == wire::front::kCopyDone ||
         type == wire::front::kCopyFail;
}

}  // namespace

void Relay::begin(ClientSession& client, Context& context, RelayHost& host, RelayOptions options,
                  const request::Request& first) {
  PGBRAID_ASSERT(phase_ == Phase::kOver && backend_.at_rest());
  host_ = &host;
  lockstep_ = options.lockstep;
  phase_ = Phase::kServing;
  tracker_.begin(client, context);
  filter_.begin(host);
  if (client.translates_types) types_.begin(host);
  forwarder_.begin(host, options.guarded,
                   first.steps().empty() ? Classified{} : first.steps().front().classified);

  opening_.emplace(first, client, options.quick);
  if (opening_->lone() && first.runs() && first.verdict()->standby_safe) filter_.expect_lone_read();
}

void Relay::resume(ClientSession& client, Context& context, RelayHost& host, RelayOptions options) {
  begin(client, context, host, options, request::Request());
  opening_.reset();
  progress_.served = true;
}

void Relay::end() {
  if (phase_ != Phase::kOver) {
    if (!quiet() || gate_.prefix_pending())
      backend_.reuse.require_close("its client left in the middle of a request");
    tracker_.break_off();
  }
  host_ = nullptr;
  phase_ = Phase::kOver;
  opening_.reset();
  progress_ = {};
  gate_ = {};
  handover_.end();
  awaited_.clear();
  filter_.clear();
  forwarder_.clear();
  if (types_.active()) types_.end();
  tracker_.clear();
}

void Relay::fail(wire::Error error) {
  if (phase_ != Phase::kFailed) failure_ = std::move(error);
  phase_ = Phase::kFailed;
}

std::optional<bool> Relay::interrupted() const {
  if (!gate_.prefix_pending() || failure_.code != "57014" || body_.left() > 0) return std::nullopt;
  return owes_ready();
}

std::optional<wire::Error> Relay::take_back(Buffer& in) {
  PGBRAID_ASSERT(phase_ == Phase::kUndone);
  handover_.take_back(in, visit().client);
  return progress_.cancellation;
}

void Relay::feed(Buffer& in) {
  PGBRAID_ASSERT(host_ != nullptr);
  wanted_ = 0;
  const Options& options = visit().context.options;
  if (body_.take_all(in, backend_.outbox, gate_.copy.state() == CopyState::kReading, options))
    return;
  std::string_view rest = in.view();
  while (backend_.outbox.size() < kMostUnsentBytes) {
    body_.take(rest, backend_.outbox);
    if (body_.left() > 0 || phase_ != Phase::kServing) break;
    if (progress_.owed_syncs > 0 &&
        (backend_.ledger.empty() || gate_.copy.state() == CopyState::kNone)) {
      --progress_.owed_syncs;
      forwarder_.send_sync();
      end_group(!rest.empty());
      continue;
    }
    if (rest.empty()) break;

    const wire::Frame frame = wire::peek_frame(rest);
    const auto needed = bytes_needed(frame, options);
    if (!needed) fail(bad_frame(frame, options));
    if (needed && rest.size() < *needed) wanted_ = *needed;
    if (!needed || wanted_ > 0) break;

    const Step step = take(frame);
    if (step == Step::kMalformed) fail(malformed(frame.type));
    if (step == Step::kWait && phase_ == Phase::kServing) gate_.ask_for_replies(backend_);
    if (step == Step::kNeedWhole) wanted_ = frame.size;
    if (step != Step::kForwarded && step != Step::kDropped) break;
    if (forwarder_.group.ended) end_group(rest.size() > frame.size);
    progress_.served = true;
    gate_.next_message();
    forwarder_.next_message();
    handover_.keep_input(frame.bytes);
    body_.begin(frame, step == Step::kDropped);
    rest.remove_prefix(frame.bytes.size());
  }
  in.consume(in.size() - rest.size());
  if (in.empty()) end_if_only_prepared();
  advance();
}

// A message that ends the visit, by Terminate or by a failure, changes the phase and is left
// waiting.
Relay::Step Relay::take(const wire::Frame& frame) {
  using namespace wire::front;
  const Ledger& ledger = backend_.ledger;
  MessageGroup& group = forwarder_.group;
  if (gate_.copy.state() == CopyState::kReading) return take_during_copy(frame);
  if (frame.type == kTerminate) {
    if (gate_.copy.state() == CopyState::kNone || ledger.empty()) phase_ = Phase::kTerminated;
    return Step::kWait;
  }
  if (opening_) open_visit();
  if (visit().client.grant != nullptr) restore_seal(visit());
  if (!handover_.has_room_for(frame.size) ||
      (handover_.pending() && (!frame.whole() || ledger.awaits_ready())))
    return Step::kWait;
  if (forwarder_.listens.awaits_listener() || gate_.must_wait(frame.type, ledger, group.extended))
    return Step::kWait;
  if (is_copy_message(frame.type)) return Step::kDropped;  // As the server would, after an error.
  if (frame.type == kSync) {
    forwarder_.send_sync();
    return Step::kForwarded;
  }
  if (ledger.skipping() || filter_.rejected()) {
    if (frame.type != kQuery && frame.type != kFunctionCall) {
      group.extended = true;
    } else if (!group.extended) {
      forwarder_.send_sync();  // What failed was the pooler's, and the client will send no Sync.
    }
    return Step::kDropped;
  }
  if (frame.type == kQuery && !visit().context.options.simple_queries) {
    fail({"08P01", "PQexec disallowed"});
    return Step::kWait;
  }
  return forwarder_.forward(frame);
}

Relay::Step Relay::take_during_copy(const wire::Frame& frame) {
  if (frame.type == wire::front::kSync) gate_.copy.keep_sync();
  if (frame.type == wire::front::kSync || frame.type == wire::front::kFlush) return Step::kDropped;
  if (!is_copy_message(frame.type)) {
    fail({"08P01",
          fmt::format("unexpected message type 0x{:02X} during COPY from stdin", frame.type)});
    return Step::kWait;
  }
  if (frame.type != wire::front::kCopyData) gate_.end_copy_data();
  backend_.outbox.append(frame.bytes);
  return Step::kForwarded;
}

void Relay::open_visit() {
  const VisitOpening::Written written = opening_->write(tracker_, gate_, handover_);
  opening_.reset();
  if (written.shows_channels) forwarder_.listens.note_channels_shown();
  progress_.checks_inside = written.checks_inside;
  forwarder_.group.opens |= written.opens_transaction;
}

// The client's Sync, Query or FunctionCall has just been sent. `followed` says that more input lies
// behind it.
void Relay::end_group(bool followed) {
  const MessageGroup group = std::exchange(forwarder_.group, {});
  const bool idle_before = backend_.status == wire::Status::kIdle;
  if (group.closes || (idle_before && !group.opens))
    progress_.will_commit = std::max(progress_.will_commit, group.writes);
  progress_.last_writes = group.writes;
  const bool alone = !owes_ready();
  filter_.expect_ready();
  forwarder_.sent.on_request_sent();
  awaited_.push_back({.shape = group.shape, .batchable = group.batchable && group.statements > 0});
  const bool pooled = visit().pooled();
  gate_.end_group(lockstep_ ||
                  (pooled && (group.stateful || ++progress_.groups >= kMostGroupsPerVisit)));

  // If the server is sure to be idle next, the questions go in the same write as the request.
  const bool ends_idle = !group.opens && (idle_before || (group.closes && group.statements == 1));
  if (pooled && alone && ends_idle && !group.unpredictable && progress_.owed_syncs == 0 &&
      (!followed || group.stateful) && tracker_.start_read_back()) {
    phase_ = Phase::kReadingBack;
  }
}

// Some drivers prepare with a Flush and no Sync, and may then idle for ever.
void Relay::end_if_only_prepared() {
  const Ledger& ledger = backend_.ledger;
  MessageGroup& group = forwarder_.group;
  if (!group.extended || group.bound || group.opens || phase_ != Phase::kServing ||
      !visit().pooled() || !ledger.empty() || ledger.skipping() || filter_.rejected() ||
      body_.left() > 0 || backend_.status != wire::Status::kIdle) {
    return;
  }
  forwarder_.describe_unbound(Receiver::kDiscard);
  group = {};
  backend_.sync(Receiver::kDiscard);
}

Result<void, BackendFailure> Relay::read_replies(Buffer& in) {
  auto read = backend_.read_replies(in, *this);
  if (read) phase_ == Phase::kDraining ? drain() : advance();
  return read;
}

void Relay::on_rows(const Entry& entry, std::string_view bytes) {
  if (entry.purpose == Purpose::kCommandHooks && forwarder_.hooks.in_follow_up())
    return forwarder_.hooks.on_rows(bytes);
  if (phase_ != Phase::kFailed && phase_ != Phase::kDraining) filter_.pass(bytes);
}

// A reply that cannot be translated comes after its statement has run. An error would tell the
// client that a write had been undone, so then the connection ends instead.
bool Relay::preview(const Entry& entry, const wire::Frame& reply) {
  if (filter_.muted() || phase_ == Phase::kFailed || phase_ == Phase::kDraining ||
      (entry.purpose == Purpose::kCommandHooks && forwarder_.hooks.in_follow_up())) {
    types_.pass_untranslated(reply);
    return true;
  }
  const TypeGate::Status status = types_.take_reply(entry, reply);
  if (status != TypeGate::Status::kFailed) return status == TypeGate::Status::kDone;
  types_.pass_untranslated(reply);
  const Writes writes = owes_ready() ? progress_.last_writes : forwarder_.group.writes;
  writes == Writes::kLikely ? fail(types_.error()) : filter_.reject(types_.error());
  return true;
}

void Relay::on_reply(const Entry* entry, const wire::Frame& reply) {
  using namespace wire::back;
  const bool cancelled =
      reply.type == kErrorResponse && wire::read_error(reply.body()).code == "57014";
  if (phase_ == Phase::kDraining && cancelled)
    progress_.cancellation = wire::read_error(reply.body());
  if (phase_ == Phase::kFailed || phase_ == Phase::kDraining || phase_ == Phase::kUndone) return;
  if (entry != nullptr && entry->purpose == Purpose::kTripwire && !cancelled) {
    if (backend_.tripwire.answer() == Tripwire::Answer::kFired) phase_ = Phase::kDraining;
    if (backend_.tripwire.answer() == Tripwire::Answer::kQuiet) {
      handover_.end();
      if (progress_.checks_inside) gate_.on_prefix_committed();
    }
    return;
  }
  if (reply.type == kNotificationResponse) {
    // A pooled client gets it from the shared listener.
    if (!visit().pooled()) host_->send_notification(reply.body());
    return;
  }
  if (entry == nullptr) return host_->send(reply.bytes);
  const bool error = reply.type == kErrorResponse;
  switch (entry->receiver) {
    case Receiver::kClient:
    case Receiver::kClientOnError:
      if (error) {
        progress_.owed_syncs += gate_.copy.on_error(reply.body());
        filter_.pass_error(*entry, reply, visit().pooled(), backend_.reuse);
      } else if (entry->receiver == Receiver::kClient) {
        pass_on(*entry, reply);
      } else if (entry->purpose == Purpose::kShowSetting && reply.type == kDataRow) {
        visit().effects.literal_settings.on_row(*entry, reply.body(), visit().client.report);
      }
      return;
    case Receiver::kPrefix:
      if (error) {
        wire::Error cause = wire::read_error(reply.body());
        cause.hint = "The session's settings could not be applied to a server connection.";
        fail(std::move(cause));
        handover_.restore_transaction(visit().client);
      }
      return;
    case Receiver::kPooler:
    case Receiver::kDiscard:
      return tracker_.on_reply(*entry, reply);
  }
}

void Relay::pass_on(const Entry& entry, const wire::Frame& reply) {
  switch (reply.type) {
    case wire::back::kReadyForQuery:
      return;  // complete_request() writes it.
    case wire::back::kRowDescription:
      if (entry.purpose == Purpose::kCommandHooks && forwarder_.hooks.in_follow_up()) return;
      break;
    case wire::back::kNoticeResponse:
      visit().effects.ddl.on_notice(reply.body());
      break;
    case wire::back::kPortalSuspended:
      forwarder_.portals.on_suspended();
      forwarder_.sent.on_result(0, true);
      break;
    case wire::back::kEmptyQueryResponse:
      forwarder_.sent.on_result(0, false);
      break;
    case wire::back::kCommandComplete:
      gate_.copy.on_command_complete();
      if (entry.purpose == Purpose::kCommandHooks && !forwarder_.hooks.on_complete(visit())) return;
      forwarder_.sent.on_result(rows_in_tag(reply.bytes), false);
      break;
    case wire::back::kCopyInResponse:
      // Anything that was sent behind it has been read as COPY data.
      if (backend_.ledger.size() > 1)
        return fail({"08P01", "the server started a COPY that the pooler did not expect"});
      gate_.copy.on_copy_in_response();
      break;
    default:
      break;
  }
  filter_.pass(types_.active() ? types_.translated() : reply.bytes);
}

// Commits or undoes what was assumed when the entry's message was sent.
void Relay::on_outcome(Entry& entry, Outcome outcome) {
  const Visit now = visit();
  const bool done = outcome == Outcome::kSucceeded;
  const bool clients_query = entry.kind == Kind::kQuery && entry.receiver == Receiver::kClient;
  if (phase_ == Phase::kDraining) return undo_statement(entry, now.client);
  if (phase_ == Phase::kFailed && entry.purpose != Purpose::kName) {
    // After an interrupted prefix the client goes on, as if its request had begun and failed.
    if (entry.purpose == Purpose::kUnnamed || clients_query)
      now.context.replace_unnamed(now.client, {});
    return;
  }
  if (ends_group(entry.kind) && entry.receiver == Receiver::kClient) {
    filter_.drop_ready();
    forwarder_.sent.on_request_over();
    const request::Completion completion = awaited_.front();
    awaited_.pop_front();
    // A query that was skipped only for a failure of the pooler's would have run directly.
    if ((done || entry.tag != 0) && clients_query && now.client.unnamed)
      now.context.replace_unnamed(now.client, {});
    if (done) return complete_request(completion);
    // The server has skipped a simple query, and skips on until it gets a Sync; see simple_entry().
    if (entry.tag != 0) ++progress_.owed_syncs;
    forwarder_.group.extended |= entry.tag == 0;
    return;
  }
  if (!done && entry.receiver == Receiver::kPooler) tracker_.on_unanswered();
  if (entry.purpose == Purpose::kEndPrefix) gate_.on_prefix_committed();
  settle_statement(entry, outcome, tracker_, types_.active());
  if (entry.purpose == Purpose::kDescribe && outcome == Outcome::kChangedShape &&
      entry.receiver == Receiver::kClientOnError) {
    if (gate_.column_check == SendGate::ColumnCheck::kAwaited)
      gate_.column_check = SendGate::ColumnCheck::kFailed;
    filter_.retract();
  }
}

// Brings the server to a ReadyForQuery, after which the backend can be rolled back and scrubbed.
void Relay::drain() {
  if (backend_.ledger.open()) backend_.sync(Receiver::kDiscard);
  if (!backend_.ledger.empty()) return;
  gate_.on_prefix_committed();
  filter_.clear();
  phase_ = Phase::kUndone;
}

// The server has sent a ReadyForQuery that is the client's.
void Relay::complete_request(request::Completion completion) {
  const auto [client, backend, context, effects] = visit();
  const wire::Status status = backend_.status;
  const bool failed = filter_.end_request();
  effects.failed |= failed;
  if (status != wire::Status::kIdle && client.mode == Mode::kStatement)
    return fail({"08P01", "transaction blocks not allowed in statement pooling mode"});
  client.status = status;
  if (backend_.at_rest()) forwarder_.portals.end_transaction();
  if (!owes_ready()) progress_.will_commit = Writes::kNothing;
  effects.literal_settings.on_ready(!owes_ready() && !forwarder_.group.extended, status);
  // A role that is a superuser would be reported to the client.
  if (!failed && !owes_ready() && !forwarder_.group.extended && !effects.unconfirmed.empty() &&
      status == wire::Status::kInTransaction && backend_.report.value("is_superuser") != "on") {
    for (const Digest key : effects.unconfirmed) context.accepted_settings.add(key, context.now);
  }
  effects.unconfirmed.clear();
  completion.status = status;
  completion.failed = failed;
  completion.effects = effects.flags;
  if (effects.has(sql::effect::kDdl) &&
      (completion.status == wire::Status::kIdle || effects.commits))
    completion.redefined = effects.ddl.redefined();
  host_->on_completion(completion);
  if (types_.active()) types_.end_request();

  if (!backend_.report.same_as(*client.report)) {
    for (Report::Item& item : write_news(host_->output(), *client.report, backend_.report))
      effects.note_reported(std::move(item));
    client.report = std::make_shared<const Report>(backend_.report);
  }

  const bool ends_visit =
      status == wire::Status::kIdle && !owes_ready() && progress_.owed_syncs == 0 &&
      !forwarder_.listens.holds_message() && body_.left() == 0 &&
      (phase_ == Phase::kReadingBack || (phase_ == Phase::kServing && backend_.at_rest()));
  // Only the probe can say whether code that the catalog snapshot lacks has run a LISTEN.
  progress_.withheld = ends_visit && (tracker_.needs_listener() || effects.has_unlisted_names);
  if (!progress_.withheld) wire::write_ready(host_->output(), status);
}

// Takes the next step towards the end of the visit, once the server has answered everything.
void Relay::advance() {
  if (!quiet() || !progress_.served || progress_.owed_syncs > 0 || phase_ == Phase::kUndone) return;
  if (backend_.status != wire::Status::kIdle) {
    // Questions sent behind a COMMIT that failed have met the aborted block, and learnt nothing.
    if (phase_ == Phase::kReadingBack) phase_ = Phase::kServing;
    return;
  }
  if (!visit().pooled()) {
    visit().effects.flags &= ~(sql::effect::kDdl | sql::effect::kLoginDefaults);
    visit().effects.ddl = {};
    return;
  }
  // A message that waits for the listener is the start of the client's next transaction.
  if (phase_ == Phase::kServing && !forwarder_.listens.holds_message()) {
    if (tracker_.start_read_back()) {
      phase_ = Phase::kReadingBack;
      return;
    }
  } else if (phase_ != Phase::kReadingBack || !tracker_.finish_read_back()) {
    return;
  }
  tracker_.conclude();
  phase_ = Phase::kWithholding;
  tracker_.needs_listener() ? host_->sync_listener({}, false) : listener_ready();
}

void Relay::listener_ready() {
  if (phase_ != Phase::kWithholding) return forwarder_.listens.on_ready();
  if (progress_.withheld) wire::write_ready(host_->output(), visit().client.status);
  phase_ = Phase::kOver;
}

}  // namespace pgbraid::exec
