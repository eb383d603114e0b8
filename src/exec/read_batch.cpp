#include "pgbraid/exec/read_batch.h"

#include <algorithm>
#include <span>

#include "pgbraid/base/assert.h"
#include "pgbraid/session/prefix.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {
namespace {

using namespace std::chrono_literals;
using session::Kind;
using session::Own;
using session::Receiver;
using stats::Count;

// A read waits this long for a lock, or runs this long, before it is sent again singly.
constexpr std::string_view kLockTimeout = "2";
constexpr std::string_view kStatementTimeout = "50";
constexpr Duration kLeastClientTimeout = 50ms;
// A read waits for all the others, so a batch is closed once it is forecast to take this long.
constexpr Duration kMostCost = 2ms;
constexpr Duration kMostSpareCost = 300us;
constexpr std::size_t kMostReads = 128;
constexpr std::size_t kLargestReply = std::size_t{64} << 10;

void add_once(std::vector<Digest>& shapes, Digest shape) {
  if (std::ranges::find(shapes, shape) == shapes.end()) shapes.push_back(shape);
}

// From a row of Own::kReadClock.
Duration time_in_transaction(std::string_view row) {
  wire::Reader reader(row);
  reader.uint16();
  const auto microseconds = [&reader] {
    std::uint64_t value = 0;
    for (const char byte : reader.value().value_or(""))
      value = value << 8U | static_cast<unsigned char>(byte);
    return value;
  };
  const std::uint64_t start = microseconds();
  // The server's clock may have been set back.
  constexpr std::uint64_t kLongest = 1'000'000;
  return std::chrono::microseconds(std::min(microseconds() - start, kLongest));
}

}  // namespace

bool can_batch(const request::Request& request, const session::ClientSession& client,
               const session::Defaults& defaults) {
  if (!request.batchable() || client.status != wire::Status::kIdle) return false;
  for (const request::Step& step : request.steps()) {
    if (session::has_user_type(step.types()) ||
        (step.named != nullptr &&
         (!step.named->drift(*client.report, *client.settings, defaults.values()).empty() ||
          (step.named->unseen && session::Arguments(step.bound, step.named->unseen->declared_types)
                                     .has_untyped_binary())))) {
      return false;
    }
  }
  const Duration timeout = session::timeout_of(&session::EnforcedSettings::statement_timeout,
                                               *client.settings, defaults);
  return session::is_read_committed(*client.settings, defaults) &&
         (timeout == Duration::zero() || timeout >= kLeastClientTimeout);
}

void ReadBatch::begin(session::Context& context, ShapeHistory& history, Time now) {
  PGBRAID_ASSERT(backend_.at_rest());
  context_ = &context;
  history_ = &history;
  began_ = now;
  reads_.clear();
  run_.shapes.clear();
  run_.generic.clear();
  run_.generic_reads = run_.other_reads = 0;
  run_.forecast = run_.on_server = {};
  statements_.begin(history, context.snapshot_version(), now);
  described_ = 0;
  current_ = told_ = request_size_ = 0;
  broken_ = reply_begun_ = false;
  given_up_.reset();
}

void ReadBatch::open(const session::ClientSession& first) {
  // Each member's settings are applied for the transaction alone, over whatever the session has.
  const session::BackendState& state = backend_.state;
  const session::SettingsRef base = backend_.reuse.needs_scrub() ? first.settings : state.settings;
  prefix_pending_ = session::write_prefix(backend_, {base}, *context_);
  settings_ = state.settings.get();
  backend_.state.batched = true;
  backend_.run(Own::kBeginReadOnly, Receiver::kPrefix);
  backend_.run(Own::kLimitBatch, Receiver::kPrefix, {kLockTimeout, kStatementTimeout});
}

std::size_t ReadBatch::add(BatchMember& member, const session::ClientSession& client,
                           const request::Request& request, Duration cost) {
  const std::optional<Digest> shape = request.shape();
  PGBRAID_ASSERT(shape && request.batchable());
  if (reads_.empty()) open(client);
  if (settings_->id() != client.settings->id()) {
    session::write_local_changes(backend_, *settings_, *client.settings);
    settings_ = client.settings.get();
  }
  run_.forecast += cost;
  add_once(run_.shapes, *shape);
  for (const request::Step& step : request.steps()) {
    Read& read = reads_.emplace_back(Read{nullptr, *shape, step.simple, step.parses});
    const bool generic = write_read(client, step, read);
    ++(generic ? run_.generic_reads : run_.other_reads);
    if (generic) add_once(run_.generic, step.verdict->shape);
  }
  reads_.back().member = &member;
  reads_.back().last = true;
  return reads_.size() - 1;
}

// A simple query goes in the extended protocol too, or the server would flush after each.
bool ReadBatch::write_read(const session::ClientSession& client, const request::Step& step,
                           Read& read) {
  const Digest environment = context_->environment(*client.settings);
  Digest key;
  std::string_view name;
  bool generic = false;
  if (step.has_text()) {
    session::Parse parse = step.parse;
    if (step.simple) {
      sql::parameterize(parse.text, client.report->dialect(), query_);
      parse = {"", query_.text, query_.types};
    }
    key = chain(chain(environment, parse.text), parse.types);
    const BatchStatements::Placed placed =
        statements_.place(key, parse, *step.verdict, client.report->dialect());
    name = placed.name;
    generic = placed.generic;
  } else {
    name = find_copy(client, *step.named, environment);
    key = digest(name);
  }
  {
    wire::Writer bind(backend_.outbox, wire::front::kBind);
    bind.byte('\0').string(name);
    if (step.simple) {
      bind.int16(0).int16(query_.values.size());
      for (const std::string_view value : query_.values) bind.value(value);
      bind.int16(0);
    } else {
      bind.bytes(step.bound);
    }
  }
  backend_.ledger.push({Kind::kBind, Receiver::kClient});
  if (step.simple || step.describes)
    read.description = describe_once(key, step.arguments().result_formats());
  wire::write_execute(backend_.outbox, "");
  backend_.ledger.push({Kind::kExecute, Receiver::kClient});
  return generic;
}

std::string_view ReadBatch::find_copy(const session::ClientSession& client,
                                      const session::Statement& statement, Digest environment) {
  context_->counters->add(Count::kBinds);
  if (const std::string* copy = backend_.copies.find(statement, environment)) return *copy;
  context_->counters->add(Count::kServerParses);
  return name_ = backend_.prepare_copy(client.statement(statement.name), environment,
                                       {.receiver = Receiver::kClientOnError},
                                       context_->options.max_copies);
}

std::size_t ReadBatch::describe_once(Digest statement, std::string_view formats) {
  for (std::size_t index = 0; index < described_; ++index) {
    if (descriptions_[index].statement == statement && descriptions_[index].formats == formats)
      return index;
  }
  if (described_ == descriptions_.size()) descriptions_.emplace_back();
  descriptions_[described_].statement = statement;
  descriptions_[described_].formats = formats;
  wire::write_describe(backend_.outbox, wire::ObjectKind::kPortal, "");
  backend_.ledger.push({Kind::kDescribePortal, Receiver::kClient, session::Purpose::kNone,
                        static_cast<std::uint32_t>(described_)});
  return described_++;
}

bool ReadBatch::full(bool spare) const {
  return run_.forecast >= (spare ? kMostSpareCost : kMostCost) || reads_.size() >= kMostReads;
}

Duration ReadBatch::seal() {
  backend_.run(Own::kReadClock, Receiver::kDiscard);
  backend_.run(Own::kCommit, Receiver::kPrefix);
  backend_.sync(Receiver::kPooler);
  backend_.state.unnamed = 0;
  context_->counters->record_batch(reads_.size());
  return history_->patience(run_.forecast);
}

Result<void, session::BackendFailure> ReadBatch::read_replies(Buffer& in, Time now) {
  now_ = now;
  auto read = backend_.read_replies(in, *this);
  tell_members();
  return read;
}

void ReadBatch::give_up(Count cause) {
  given_up_ = given_up_.value_or(cause);
  tell_members();
}

// A member may make any other leave, or even have the backend closed.
void ReadBatch::tell_members() {
  while (told_ < (given_up_ ? reads_.size() : current_)) {
    const bool answered = told_ < current_;
    const Read read = reads_[told_++];
    if (read.member != nullptr && answered)
      read.member->on_batch_reply(replies_.view().substr(0, read.reply_size));
    if (read.member != nullptr && !answered)
      read.member->on_fall_back(given_up_.value_or(Count::kFallbackError));
    replies_.consume(std::min(read.reply_size, replies_.size()));
  }
  if (given_up_) replies_.clear();
}

void ReadBatch::blame_current(Count cause) {
  // What fails after the last read would fail after any.
  if (!std::exchange(broken_, true)) {
    const std::span blamed =
        current_ < reads_.size() ? std::span(&reads_[current_].shape, 1) : std::span(run_.shapes);
    for (const Digest shape : blamed) history_->bar(shape, now_);
  }
  given_up_ = given_up_.value_or(cause);
}

// Adds to the current read's reply, which starts with what a server sends ahead of the rows.
void ReadBatch::gather(std::string_view bytes) {
  if (given_up_) return;
  const std::size_t before = replies_.size();
  if (!std::exchange(reply_begun_, true)) {
    const Read& read = reads_[current_];
    if (read.parses) wire::write_empty(replies_, wire::back::kParseComplete);
    if (!read.simple) wire::write_empty(replies_, wire::back::kBindComplete);
    if (read.description != kNoDescription) replies_.append(descriptions_[read.description].bytes);
  }
  request_size_ += replies_.size() - before + bytes.size();
  request_size_ > kLargestReply ? blame_current(Count::kFallbackOverflow) : replies_.append(bytes);
}

void ReadBatch::on_rows(const session::Entry& /*entry*/, std::string_view bytes) { gather(bytes); }

void ReadBatch::on_reply(const session::Entry* entry, const wire::Frame& reply) {
  if (entry == nullptr || reply.type == wire::back::kNotificationResponse) return;
  if (reply.type == wire::back::kErrorResponse) {
    const std::string code = wire::read_error(reply.body()).code;
    if (prefix_pending_ || code == "26000")
      backend_.reuse.require_close("a batch's own statement failed");
    blame_current(code == "57014" || code == "55P03" ? Count::kFallbackTimeout
                                                     : Count::kFallbackError);
  } else if (reply.type == wire::back::kNoticeResponse && entry->receiver != Receiver::kPrefix &&
             entry->kind != Kind::kExecute) {
    // It is about a Parse or a plan that several members share, and each would have had its own.
    blame_current(Count::kFallbackError);
  } else if (entry->receiver == Receiver::kDiscard && reply.type == wire::back::kDataRow) {
    run_.on_server = time_in_transaction(reply.body());
  } else if (entry->receiver == Receiver::kPooler) {
    statements_.on_reply(reply);
  } else if (entry->receiver == Receiver::kClient) {
    if (entry->kind == Kind::kDescribePortal) descriptions_[entry->tag].bytes = reply.bytes;
    if (entry->kind == Kind::kExecute) gather(reply.bytes);
  }
}

void ReadBatch::end_read() {
  if (given_up_) return;
  Read& read = reads_[current_++];
  reply_begun_ = false;
  if (read.last) read.reply_size = std::exchange(request_size_, 0);
}

void ReadBatch::on_outcome(session::Entry& entry, session::Outcome outcome) {
  if (outcome == session::Outcome::kChangedShape) blame_current(Count::kFallbackChangedShape);
  if (outcome != session::Outcome::kSucceeded) return;
  if (entry.purpose == session::Purpose::kEndPrefix) prefix_pending_ = false;
  if (entry.kind == Kind::kExecute && entry.receiver == Receiver::kClient) {
    end_read();
  } else if (entry.receiver == Receiver::kPooler && !statements_.on_success(entry)) {
    broken_ = true;  // No read is to blame.
    given_up_ = given_up_.value_or(Count::kFallbackChangedShape);
  } else if (entry.kind == Kind::kSync) {
    if (backend_.status != wire::Status::kIdle)
      backend_.query("ROLLBACK", {.receiver = Receiver::kDiscard});
    // A kept plan may be what failed or was slow.
    broken_ ? statements_.distrust() : history_->ran_together(run_, now_ - began_, now_);
  }
}

}  // namespace pgbraid::exec
