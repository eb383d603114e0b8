// The part of Link that frames the client's bytes and decides when a message may go.

#include <fmt/format.h>

#include "pgbraid/session/link.h"
#include "pgbraid/session/replay.h"

namespace pgbraid::session {
namespace {

// Past either of these, the client's input waits for the server to catch up.
constexpr std::size_t kMostUnsentBytes = std::size_t{256} << 10;
constexpr std::size_t kMostEntries = 8192;

bool is_copy_message(char type) {
  return type == wire::front::kCopyData || type == wire::front::kCopyDone ||
         type == wire::front::kCopyFail;
}

bool is_simple(char type) {
  return type == wire::front::kQuery || type == wire::front::kFunctionCall;
}

}  // namespace

void Link::feed(Buffer& in) {
  wanted_ = 0;
  if (pass_whole(in)) return;
  std::string_view rest = in.view();
  while (backend_.outbox.size() < kMostUnsentBytes) {
    rest.remove_prefix(stream_body(rest));
    if (body_left_ > 0 || phase_ != Phase::kServing) break;
    if (progress_.owed_syncs > 0 && (backend_.ledger.empty() || progress_.copy == Copy::kNone)) {
      --progress_.owed_syncs;
      take_sync();
      continue;
    }
    if (rest.empty()) break;

    const wire::Frame frame = wire::peek_frame(rest);
    const auto needed = bytes_needed(frame, context_->options);
    if (!needed) {
      fail(bad_frame(frame, context_->options));
      break;
    }
    if (rest.size() < *needed) {
      wanted_ = *needed;
      break;
    }
    head_.followed = rest.size() > frame.size;
    const Step step = take(frame, rest);
    if (step == Step::kWait) flush_server();
    if (step == Step::kNeedWhole) wanted_ = frame.size;
    if (step != Step::kForwarded && step != Step::kDropped) break;
    progress_.served = true;
    head_ = {};
    dropping_body_ = step == Step::kDropped;
    body_left_ = frame.size - frame.bytes.size();
    rest.remove_prefix(frame.bytes.size());
  }
  in.consume(in.size() - rest.size());
  if (in.empty()) end_if_only_prepared();
  advance();
}

// Input that is nothing but data, as most of a COPY or a large value is, goes on uncopied.
bool Link::pass_whole(Buffer& in) {
  if ((progress_.copy != Copy::kReading && body_left_ == 0) || (dropping_body_ && body_left_ > 0) ||
      !backend_.outbox.empty() || in.empty())
    return false;
  std::size_t end = body_left_;
  while (progress_.copy == Copy::kReading && end < in.size()) {
    const wire::Frame frame = wire::peek_frame(in.view().substr(end));
    if (frame.type != wire::front::kCopyData || !bytes_needed(frame, context_->options))
      return false;
    end += frame.size;
  }
  // The end of any other message may end the visit.
  if (progress_.copy != Copy::kReading && end <= in.size()) return false;
  body_left_ = end - in.size();
  dropping_body_ = false;
  backend_.outbox.swap(in);
  return true;
}

// Some drivers prepare with a Flush and no Sync, and may then idle for ever.
void Link::end_if_only_prepared() {
  const Ledger& ledger = backend_.ledger;
  if (phase_ != Phase::kServing || !pooled() || !ledger.empty() || ledger.skipping() ||
      body_left_ > 0 || backend_.status != wire::Status::kIdle || !group_.extended ||
      group_.bound || group_.opens) {
    return;
  }
  group_ = {};
  backend_.sync(Receiver::kNobody);
}

std::size_t Link::stream_body(std::string_view bytes) {
  const std::size_t size = std::min(body_left_, bytes.size());
  if (!dropping_body_) backend_.outbox.append(bytes.substr(0, size));
  body_left_ -= size;
  return size;
}

// The server keeps its replies to extended-protocol messages until it is told to send them.
void Link::flush_server() {
  const Ledger& ledger = backend_.ledger;
  if (ledger.empty() || !ledger.open() ||
      std::exchange(progress_.flushed, ledger.count()) == ledger.count())
    return;
  wire::write_empty(backend_.outbox, wire::front::kFlush);
}

bool Link::must_wait(char type) {
  const Ledger& ledger = backend_.ledger;
  if (head_.listener == Listener::kAsked) return true;
  if (ledger.empty()) {
    progress_.hold = Hold::kNone;
    progress_.copy = Copy::kNone;
    return false;
  }
  // A ROLLBACK behind a Sync would end the block that a failed prefix leaves, and run on.
  if (progress_.prefix_pending && ledger.awaits_ready()) return true;
  if (group_.extended && is_simple(type)) return true;  // Until it is known whether it is skipped.
  return progress_.copy == Copy::kAwaited || head_.check != Check::kNone ||
         ledger.size() >= kMostEntries || progress_.hold == Hold::kNextGroup ||
         (progress_.hold == Hold::kNextMessage && type != wire::front::kSync);
}

Link::Step Link::take(const wire::Frame& frame, std::string_view input) {
  using namespace wire::front;
  if (progress_.copy == Copy::kReading) return take_during_copy(frame);
  if (frame.type == kTerminate) {
    if (progress_.copy == Copy::kAwaited && !backend_.ledger.empty()) return Step::kWait;
    phase_ = Phase::kTerminated;
    return Step::kStop;
  }
  if (!progress_.started) start(frame, input);
  if (must_wait(frame.type)) return Step::kWait;
  if (is_copy_message(frame.type)) return Step::kDropped;  // As the server would, after an error.
  if (frame.type == kSync) return take_sync();
  if (backend_.ledger.skipping()) return take_while_skipping(frame);

  if (is_simple(frame.type)) group_.extended = false;  // All of the client's have succeeded.
  Step step = Step::kForwarded;
  switch (frame.type) {
    case kQuery:
      return take_query(frame);
    case kFunctionCall:
      return take_function_call(frame);
    case kFlush:
      backend_.outbox.append(frame.bytes);
      return Step::kForwarded;
    case kParse:
      step = take_parse(frame);
      break;
    case kBind:
      step = take_bind(frame);
      break;
    case kDescribe:
      step = take_describe(frame);
      break;
    case kExecute:
      step = take_execute(frame);
      break;
    default:
      step = take_close(frame);
      break;
  }
  group_.extended |= step == Step::kForwarded || step == Step::kDropped;
  return step;
}

Link::Step Link::take_while_skipping(const wire::Frame& frame) {
  first_ = {};
  if (frame.type != wire::front::kQuery && frame.type != wire::front::kFunctionCall) {
    group_.extended = true;
  } else if (!group_.extended) {
    take_sync();  // What failed was the pooler's, and the client will send no Sync.
  }
  return Step::kDropped;
}

Link::Step Link::take_during_copy(const wire::Frame& frame) {
  if (frame.type == wire::front::kSync) ++progress_.parked_syncs;
  if (frame.type == wire::front::kSync || frame.type == wire::front::kFlush) return Step::kDropped;
  if (!is_copy_message(frame.type)) {
    return fail({"08P01", fmt::format("unexpected message type 0x{:02X} during COPY from stdin",
                                      frame.type)});
  }
  if (frame.type != wire::front::kCopyData) {
    progress_.copy = Copy::kAwaited;
    progress_.flushed = 0;
  }
  backend_.outbox.append(frame.bytes);
  return Step::kForwarded;
}

// Writes what must precede the client's first message.
void Link::start(const wire::Frame& frame, std::string_view input) {
  progress_.started = true;
  const bool deferred = client_->status != wire::Status::kIdle;
  const Request request = read_request(input);
  const catalog::Verdict* first = classify(request, first_, *client_, *context_);
  if (request.form == Request::Form::kOther) {
    first_ = {};
    const auto parse = frame.type == wire::front::kParse ? read_parse(frame.body()) : std::nullopt;
    const auto text = frame.type == wire::front::kQuery ? read_query(frame.body()) : std::nullopt;
    if (parse || text) {
      first = &context_->classify(first_, parse ? parse->text : *text, client_->report->dialect());
    }
  }
  const bool lone = first != nullptr && request.form != Request::Form::kOther && !deferred &&
                    pooled() && first->analysis.commands.size() == 1 &&
                    sole_verb(*first) != sql::Verb::kBegin;
  answer_.lone_read = lone && request.runs() && first->standby_safe;

  const bool reads_channels =
      first != nullptr && (first->effects & sql::effect::kReadsChannels) != 0;
  const bool show_channels = pooled() && client_->listens() &&
                             (reads_channels || (!lone && context_->lore->reads_channels));
  progress_.shows_channels = show_channels;
  if (show_channels) traces_.effects |= sql::effect::kListen;  // The probe then unlistens.
  const Arrival arrival{client_->settings,
                        {client_->id, ++client_->visits},
                        client_,
                        SequenceKeeper::discards_first(scene(), first, lone),
                        show_channels};
  progress_.prefix_pending = write_prefix(backend_, arrival, *context_);
  progress_.prefix_end = backend_.ledger.count();
  if (deferred) write_deferred(first);
  // A session must find no statement but its own, and nobody may find our unnamed portal.
  if (!pooled()) {
    backend_.close_statement("", {.receiver = Receiver::kBehalf});
    backend_.close_pooler_statements(Receiver::kBehalf);
  }
  if (deferred && !request.runs()) {
    wire::write_close(backend_.outbox, wire::Target::kPortal, "");
    backend_.ledger.push({Kind::kClose, Receiver::kBehalf});
  }
}

// BEGIN goes with no Sync, so that if it fails the statement behind it cannot commit on its own.
void Link::write_deferred(const catalog::Verdict* first) {
  Deferred& deferred = client_->own().deferred;
  if (client_->status == wire::Status::kFailed) {
    backend_.run(Own::kBegin, Receiver::kNobody);
    backend_.provoke_error({.receiver = Receiver::kNobody});
    backend_.sync(Receiver::kNobody);
    deferred.locals.clear();
  } else if (deferred.begin.empty()) {
    backend_.run(Own::kBegin, Receiver::kBehalf);
  } else {
    backend_.run_once(deferred.begin, {.receiver = Receiver::kBehalf});
  }
  // set_config is quicker, but takes the snapshot that a SET TRANSACTION must precede.
  const sql::Verb next = first == nullptr ? sql::Verb::kOther : sole_verb(*first);
  const bool takes_snapshot =
      next == sql::Verb::kRead || next == sql::Verb::kWrite || next == sql::Verb::kSetConfig;
  for (const Setting& local : deferred.locals) {
    const std::string& value = local.value.value_or("");
    if (takes_snapshot) {
      backend_.run(Own::kSetLocal, Receiver::kBehalf, {local.name, value});
    } else {
      backend_.run_once(set_statement(local.name, value, true), {.receiver = Receiver::kBehalf});
    }
    traces_.note_local(local.name, *client_, *context_);
    traces_.note_value(local.name, {sql::Operand::Kind::kLiteral, value});
    traces_.literal_settings.note_assigned(local.name);
    environment_.note_setting(local.name, {sql::Operand::Kind::kLiteral, value}, *context_);
  }
  deferred.begin.clear();
  deferred.locals.clear();
  group_.opens = true;
}

}  // namespace pgbraid::session
