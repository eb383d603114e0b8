// The part of Link that passes on replies and ends the visit.

#include "pgbraid/session/link.h"

#include "pgbraid/session/namesakes.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::session {
namespace {

// Whether an error says in what it arose, as one does that COPY raised while reading.
bool has_context(std::string_view error_body) {
  using namespace std::string_view_literals;
  return error_body.find("\0W"sv) != std::string_view::npos;
}

}  // namespace

void Link::begin(Client& client, Context& context, LinkHost& host, Terms terms, Classified first) {
  client_ = &client;
  context_ = &context;
  host_ = &host;
  terms_ = terms;
  first_ = std::move(first);
  phase_ = Phase::kServing;
  environment_.reset(context.environment(*client.settings));
}

void Link::abandon() {
  // With no probe, nothing is known of what the visit left.
  if (phase_ != Phase::kOver) {
    Residue& residue = backend_.residue;
    residue.dirty = true;
    residue.known_values.reset();
    if (traces_.unknown || traces_.has(sql::effect::kTemp))
      backend_.note_temp_use(traces_.temp_buffers);
    backend_.spoilt |= !quiet() || progress_.prefix_pending ||
                       traces_.has(sql::effect::kSeed | sql::effect::kImmovable) ||
                       (pooled() && traces_.ran_code && traces_.has(sql::effect::kPrepared));
  }
  client_ = nullptr;
  host_ = nullptr;
  phase_ = Phase::kOver;
  progress_ = {};
  head_ = {};
  answer_ = {};
  group_ = {};
  unnamed_portal_.reset();
  if (!portals_.empty()) portals_.clear();
  traces_.clear();
  sequences_.begin();
}

Link::Step Link::fail(wire::Error error) {
  if (phase_ != Phase::kFailed) failure_ = std::move(error);
  phase_ = Phase::kFailed;
  return Step::kStop;
}

std::optional<bool> Link::interrupted() const {
  if (!progress_.prefix_pending || failure_.code != "57014" || body_left_ > 0) return std::nullopt;
  return progress_.unanswered > 0;
}

Result<void, Breakdown> Link::hear(Buffer& in) {
  auto heard = backend_.hear(in, *this);
  if (heard) advance();
  return heard;
}

void Link::on_rows(const Entry& /*entry*/, std::string_view bytes) {
  if (!answer_.muted && phase_ != Phase::kFailed) host_->send(bytes);
}

void Link::on_reply(const Entry* entry, const wire::Frame& reply) {
  using namespace wire::back;
  if (phase_ == Phase::kFailed) return;
  if (reply.type == kNotificationResponse) {
    // Otherwise the shared listener has it too.
    if (!pooled()) host_->send_notification(reply.body());
    return;
  }
  if (entry == nullptr) return host_->send(reply.bytes);

  const bool error = reply.type == kErrorResponse;
  switch (entry->receiver) {
    case Receiver::kClient:
      return error ? pass_on_error(*entry, reply) : pass_on(*entry, reply);
    case Receiver::kBehalf:
      if (error) pass_on_error(*entry, reply);
      if (entry->duty == Duty::kShowSetting && reply.type == kDataRow)
        traces_.literal_settings.on_row(*entry, reply.body(), client_->report);
      return;
    case Receiver::kPrefix:
      if (error) {
        wire::Error cause = wire::read_error(reply.body());
        cause.hint = "The session's settings could not be applied to a server connection.";
        fail(std::move(cause));
      }
      return;
    case Receiver::kPooler:
      return probe_.on_reply(*entry, reply);
    case Receiver::kNobody:
      if (entry->duty == Duty::kSequences) sequences_.on_reply(scene(), reply);
      return;
  }
}

void Link::pass_on(const Entry& entry, const wire::Frame& reply) {
  using namespace wire::back;
  if (reply.type == kReadyForQuery) return;  // See on_ready_for_client().
  bool shown = !answer_.muted;
  progress_.may_have_portal |= reply.type == kPortalSuspended;
  if (reply.type == kCommandComplete) {
    progress_.parked_syncs = 0;
    if (entry.duty == Duty::kScript) {
      shown = shown && script_.next_is_clients();
      script_.on_complete(scene());
    }
  } else if (reply.type == kCopyInResponse) {
    // Anything sent behind it has been read as COPY data.
    if (backend_.ledger.size() > 1) {
      fail({"08P01", "the server started a COPY that the pooler did not expect"});
      return;
    }
    progress_.copy = Copy::kReading;
  }
  if (shown) host_->send(reply.bytes);
}

void Link::pass_on_error(const Entry& entry, const wire::Frame& reply) {
  answer_.failed = true;
  // The server ignores a Sync only while it reads. If it never did, each is answered.
  if (!has_context(reply.body())) progress_.owed_syncs += progress_.parked_syncs;
  progress_.parked_syncs = 0;
  if (progress_.copy == Copy::kReading) progress_.copy = Copy::kAwaited;
  if (answer_.muted) return;

  if (entry.duty == Duty::kRefusal) {
    wire::write_error(host_->output(), wire::Severity::kError, refusal_);
  } else if (answer_.timed_out && wire::read_error(reply.body()).code == "57014") {
    wire::write_error(host_->output(), wire::Severity::kError, statement_timed_out());
  } else if (entry.kind == Kind::kBind && entry.statement && pooled()) {
    const std::string body = with_client_name(reply.body(), entry.statement->name);
    // Something has deallocated the copy unseen, and perhaps others.
    backend_.spoilt |= body != reply.body() && wire::read_error(body).code == "26000";
    wire::Writer(host_->output(), reply.type).bytes(body);
  } else {
    host_->send(reply.bytes);
  }
}

void Link::on_fate(Entry& entry, Fate fate) {
  if (phase_ == Phase::kFailed && entry.duty != Duty::kName) {
    // After an interrupted prefix the client goes on, as if its request had begun and failed.
    if (entry.duty == Duty::kUnnamed ||
        (entry.kind == Kind::kQuery && entry.receiver == Receiver::kClient))
      context_->replace_unnamed(*client_, {});
    return;
  }
  const bool done = fate == Fate::kSucceeded;
  if (ends_group(entry.kind) && entry.receiver == Receiver::kClient) {
    --progress_.unanswered;
    if (done && entry.kind == Kind::kQuery && client_->unnamed)
      context_->replace_unnamed(*client_, {});
    if (done) on_ready_for_client();
    // Something of the pooler's failed ahead of it, and the client will send no Sync.
    if (!done && entry.tag != 0) ++progress_.owed_syncs;
    if (!done && entry.tag == 0) group_.extended = true;
    return;
  }
  if (!done && entry.receiver == Receiver::kPooler) probe_.on_unanswered();
  switch (entry.duty) {
    case Duty::kEndPrefix:
      progress_.prefix_pending = false;
      break;
    case Duty::kUnnamed:
      if (fate != Fate::kSkipped) {
        context_->replace_unnamed(*client_, done ? std::move(entry.statement) : nullptr);
      }
      break;
    case Duty::kName:
      if (!done)
        client_->put((entry.statement ? entry.statement : entry.previous)->name, entry.previous);
      break;
    case Duty::kDescribe:
      if (done) entry.statement->described_in = context_->picture_version();
      if (done && entry.tag != 0) context_->lore->note_parsed(entry.statement->parse_key);
      if (fate != Fate::kChangedShape || entry.receiver != Receiver::kBehalf) break;
      if (head_.check == Check::kAwaited) head_.check = Check::kFailed;
      if (answer_.lone_read && !std::exchange(answer_.muted, true)) {
        wire::write_error(host_->output(), wire::Severity::kError, changed_result_type());
      }
      break;
    default:
      break;
  }
}

void Link::on_ready_for_client() {
  const wire::Status status = backend_.status;
  const bool failed = std::exchange(answer_, {}).failed;
  if (status != wire::Status::kIdle && client_->mode == Mode::kStatement) {
    fail({"08P01", "transaction blocks not allowed in statement pooling mode"});
    return;
  }
  client_->status = status;
  if (status == wire::Status::kIdle && backend_.at_rest() && !portals_.empty()) portals_.clear();
  if (progress_.unanswered == 0) progress_.may_commit = false;
  traces_.literal_settings.on_ready(progress_.unanswered == 0 && !group_.extended);
  host_->on_ready({status, failed, traces_.effects});
  if (!backend_.report.same_as(*client_->report)) {
    auto news = write_news(host_->output(), *client_->report, backend_.report);
    for (Report::Item& item : news) {
      std::erase_if(traces_.reported, [&item](const auto& old) { return old.first == item.first; });
      if (traces_.ran_code) traces_.reported.push_back(std::move(item));
    }
    client_->report = std::make_shared<const Report>(backend_.report);
  }
  const bool last =
      status == wire::Status::kIdle && progress_.unanswered == 0 && progress_.owed_syncs == 0 &&
      head_.listener == Listener::kUnasked &&
      (phase_ == Phase::kProbing || (phase_ == Phase::kServing && backend_.at_rest()));
  // Only the probe can say whether strange code has run a LISTEN.
  progress_.withheld =
      last && body_left_ == 0 && (needs_listener() || (traces_.strange && pooled()));
  if (!progress_.withheld) write_ready();
}

void Link::write_ready() { wire::write_ready(host_->output(), client_->status); }

// A LISTEN is in force, and the client's own notifications have arrived, before ReadyForQuery.
bool Link::needs_listener() const {
  if (!pooled()) return false;
  if (traces_.has(sql::effect::kListen) || !traces_.unlistened.empty()) return true;
  return client_->listens() && (traces_.unknown || traces_.has(sql::effect::kNotify));
}

bool Link::needs_probe() { return Probe::needed(scene()) || sequences_.wants_to_ask(scene()); }

void Link::ask(bool again) {
  phase_ = Phase::kProbing;
  if (Probe::needed(scene())) probe_.ask(scene(), again);
  if (!again && sequences_.wants_to_ask(scene())) sequences_.ask(scene());
}

void Link::advance() {
  if (!quiet() || !progress_.served || progress_.owed_syncs > 0) return;
  if (backend_.status != wire::Status::kIdle) {
    // A probe sent behind a COMMIT that failed has met the aborted block, and learnt nothing.
    if (phase_ == Phase::kProbing) phase_ = Phase::kServing;
    return;
  }
  if (!pooled()) {
    traces_.effects &= ~(sql::effect::kDdl | sql::effect::kLoginDefaults);
    return;
  }
  // A message that waits for the listener is the start of the client's next transaction.
  if (phase_ == Phase::kServing && head_.listener == Listener::kUnasked) {
    if (needs_probe()) return ask(false);
    conclude();
  } else if (phase_ == Phase::kProbing) {
    if (sequences_.must_ask_again()) return sequences_.ask(scene());
    if (Probe::needed(scene()) && probe_.absorb(scene()) == Probe::Verdict::kAskAgain)
      return ask(true);
    conclude();
  }
}

void Link::conclude() {
  Residue& residue = backend_.residue;
  sequences_.absorb(scene());
  if (traces_.ran_code || traces_.unknown || traces_.has(sql::effect::kAnySetting)) {
    residue.dirty = true;
    const Digest environment = environment_.key();
    residue.plans = residue.plans.value_or(environment) == environment ? environment : Digest{1, 0};
  }
  if (traces_.has(sql::effect::kSeed | sql::effect::kImmovable)) client_->pins |= pin::kForever;
  std::erase_if(traces_.touched,
                [this](const Setting& touched) { return client_->settings->find(touched.name); });
  if (!traces_.touched.empty()) client_->settings = client_->settings->with(traces_.touched);

  phase_ = Phase::kWithholding;
  needs_listener() ? host_->sync_listener({}, false) : listener_ready();
}

void Link::listener_ready() {
  if (phase_ != Phase::kWithholding) {
    head_.listener = Listener::kReady;
    return;
  }
  if (progress_.withheld) write_ready();
  phase_ = Phase::kOver;
}

}  // namespace pgbraid::session
