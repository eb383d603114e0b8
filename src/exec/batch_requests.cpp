#include "pgbraid/exec/batch_requests.h"

#include <algorithm>

#include "pgbraid/base/assert.h"
#include "pgbraid/session/prefix.h"
#include "pgbraid/sql/transaction_use.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {
namespace {

using session::Kind;
using session::Own;
using session::Receiver;
using session::Tripwire;
using stats::Count;

// No batch lets a statement run for longer.
constexpr Duration kLeastClientTimeout = std::chrono::milliseconds(50);
constexpr std::size_t kLargestReply = std::size_t{64} << 10;
constexpr std::size_t kLargestLoneReply = std::size_t{1} << 20;

void add_once(std::vector<Digest>& shapes, Digest shape) {
  if (std::ranges::find(shapes, shape) == shapes.end()) shapes.push_back(shape);
}

bool is_empty_update(std::string_view message) {
  using namespace std::string_view_literals;
  return message.starts_with(wire::back::kCommandComplete) && message.ends_with("UPDATE 0\0"sv);
}

std::string_view first_value(std::string_view row) {
  wire::Reader reader(row);
  reader.uint16();
  return reader.value().value_or("");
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

bool fits_in_batch(const request::Request& request, const session::ClientSession& client,
                   const session::Defaults& defaults) {
  for (const request::Step& step : request.steps()) {
    if (session::has_user_type(step.types())) return false;
    const session::Statement* named = step.named;
    if (named == nullptr) continue;
    if (!named->drift(*client.report, *client.settings, defaults.values()).empty() ||
        (named->unseen &&
         session::Arguments(step.bound, named->unseen->declared_types).has_untyped_binary())) {
      return false;
    }
  }
  const Duration timeout = session::timeout_of(&session::EnforcedSettings::statement_timeout,
                                               *client.settings_in_force(), defaults);
  const bool by_default = session::is_read_committed(*client.settings, defaults);
  const session::Deferred* transaction = client.deferred();
  return defaults.support().has(session::Feature::kOwnSql) &&
         (transaction != nullptr ? transaction->is_read_committed(by_default) : by_default) &&
         (timeout == Duration::zero() || timeout >= kLeastClientTimeout);
}

bool may_name_the_present(const request::Request& request) {
  return std::ranges::any_of(request.steps(), [](const request::Step& step) {
    return sql::may_name_the_present(step.text()) || sql::may_name_the_present(step.bound);
  });
}

void BatchRequests::begin(session::Context& context, ShapeHistory& history, Opening opening) {
  PGBRAID_ASSERT(backend_.at_rest());
  context_ = &context;
  history_ = &history;
  opening_ = opening;
  began_ = context.now;
  has_tripwire_ = backend_.tripwire.proven(context);
  steps_.clear();
  run_.clear();
  run_.writes = opening.begin != Own::kBeginReadOnly;
  statements_.begin(history, has_tripwire_, context.now);
  at_savepoint_.reset();
  described_ = answered_ = passed_ = request_begin_ = 0;
  broken_ = reply_begun_ = false;
  stopped_.reset();
  failure_.reset();
  if (opening.lone_read) explanation_ = {};
  replies_.clear();
}

// Each member's settings are applied for the transaction alone, over whatever the session has.
void BatchRequests::open(const session::SettingsRef& first) {
  // The check at the end covers those who came before, too.
  std::ignore = backend_.tripwire.hand_over_to(Tripwire::kSeveralClients, *context_);
  const session::SettingsRef base =
      backend_.reuse.needs_scrub() || opening_.lone_read ? first : backend_.state.settings;
  prefix_pending_ = session::write_prefix(backend_, {base}, *context_);
  in_force_ = backend_.state.settings;
  backend_.state.batched = true;
  backend_.run(opening_.begin, Receiver::kPrefix);
  backend_.run(Own::kLimitBatch, Receiver::kPrefix,
               {opening_.lock_timeout, opening_.statement_timeout});
}

void BatchRequests::put_in_force(const session::SettingsRef& settings) {
  if (in_force_->id() == settings->id()) return;
  session::write_local_changes(backend_, *in_force_, *settings);
  in_force_ = settings;
}

std::size_t BatchRequests::add(BatchMember& member, const session::ClientSession& client,
                               const request::Request& request, Duration cost) {
  const std::optional<Digest> shape = request.shape();
  PGBRAID_ASSERT(shape.has_value());
  if (steps_.empty()) open(client.settings);
  const bool watched = has_tripwire_ && request.watched();
  backend_.tripwire.note_use(Tripwire::kSeveralClients, watched, *context_);
  if (!watched && !at_savepoint_) {
    backend_.run(Own::kSavepoint, Receiver::kPrefix);
    at_savepoint_ = in_force_;
  }
  put_in_force(client.settings_in_force());
  run_.forecast += cost;
  add_once(run_.shapes, *shape);
  for (const request::Step& sent : request.steps()) {
    Step& step = steps_.emplace_back(
        Step{nullptr, *shape, sent.simple, sent.parses, sent.verdict->changes_rows});
    write_step(client, sent, step);
    ++(step.generic ? run_.generic_runs : run_.other_runs);
    if (step.generic) add_once(run_.generic, sent.verdict->shape);
  }
  if (!watched) {
    backend_.run(Own::kRollBackToSavepoint, Receiver::kPrefix);
    in_force_ = at_savepoint_;
  }
  steps_.back().member = &member;
  steps_.back().last = true;
  return steps_.size() - 1;
}

// A simple query goes in the extended protocol too, or the server would flush after each.
void BatchRequests::write_step(const session::ClientSession& client, const request::Step& sent,
                               Step& step) {
  const Digest environment = context_->environment(*in_force_);
  const sql::Dialect dialect = client.report->dialect();
  Digest key;
  BatchStatements::Placed placed;
  if (opening_.explains) write_explanation(sent);
  if (sent.has_text() && opening_.lone_read) {
    query_.values.clear();
    wire::write_parse(backend_.outbox, "", sent.parse.text, sent.parse.types);
    backend_.ledger.push({Kind::kParse, Receiver::kClientOnError});
  } else if (sent.has_text()) {
    session::Parse parse = sent.parse;
    if (sent.simple) {
      sql::parameterize(parse.text, dialect, query_);
      parse = {"", query_.text, query_.types};
    }
    key = chain(chain(environment, parse.text), parse.types);
    if (sent.simple) ++key.high;  // A client's own parameters need none of the checks of ours.
    placed = statements_.place(key, {parse, *sent.verdict, dialect, sent.simple});
  } else {
    placed.name = find_copy(client, *sent.named, environment);
    key = digest(placed.name);
  }
  {
    wire::Writer bind(backend_.outbox, wire::front::kBind);
    bind.byte('\0').string(placed.name);
    if (sent.simple) {
      bind.int16(0).int16(query_.values.size());
      for (const std::string_view value : query_.values) bind.value(value);
      bind.int16(0);
    } else {
      bind.bytes(sent.bound);
    }
  }
  backend_.ledger.push({Kind::kBind, Receiver::kClient});
  if (sent.simple || sent.describes)
    step.description = describe_once(key, sent.arguments().result_formats());
  wire::Writer(backend_.outbox, wire::front::kExecute).byte('\0').int32(sent.row_limit);
  backend_.ledger.push({Kind::kExecute, Receiver::kClient});
  step.generic = placed.generic;
}

void BatchRequests::write_explanation(const request::Step& sent) {
  backend_.run(Own::kReadRights, Receiver::kDiscard, {}, session::Purpose::kRights);
  wire::write_parse(backend_.outbox, "",
                    std::string("EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) ").append(sent.text()),
                    sent.types());
  backend_.ledger.push({Kind::kParse, Receiver::kDiscard});
  {
    // It takes the read's own values, and asks for its row as text.
    const std::size_t formats = 2 + sent.arguments().result_formats().size();
    const std::string_view values = sent.simple ? std::string_view("\0\0\0\0", 4)
                                                : sent.bound.substr(0, sent.bound.size() - formats);
    wire::Writer(backend_.outbox, wire::front::kBind).byte('\0').byte('\0').bytes(values).int16(0);
  }
  backend_.ledger.push({Kind::kBind, Receiver::kDiscard});
  wire::write_execute(backend_.outbox, "");
  backend_.ledger.push({Kind::kExecute, Receiver::kDiscard, session::Purpose::kPlan});
}

std::string_view BatchRequests::find_copy(const session::ClientSession& client,
                                          const session::Statement& statement, Digest environment) {
  context_->counters->add(Count::kBinds);
  // An old plan may overlook a REVOKE, and a lone read's result goes to others too.
  const std::string* copy =
      opening_.lone_read ? nullptr : backend_.copies.find(statement, environment);
  if (copy != nullptr) return *copy;
  context_->counters->add(Count::kServerParses);
  return name_ = backend_.prepare_copy(client.statement(statement.name), environment,
                                       {.receiver = Receiver::kClientOnError},
                                       context_->options.max_copies);
}

std::size_t BatchRequests::describe_once(Digest statement, std::string_view formats) {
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

void BatchRequests::restore(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const wire::Value value = in_force_->value(name);
    backend_.run(Own::kSetLocal, Receiver::kPrefix,
                 {name, value ? value : backend_.defaults->base().value(name)});
  }
}

void BatchRequests::write_end() {
  backend_.run(Own::kReadClock, Receiver::kDiscard);
  if (has_tripwire_) backend_.tripwire.check(Tripwire::Reaction::kNone, *in_force_, *context_);
  backend_.state.unnamed = 0;
}

void BatchRequests::stop(Count cause) { stopped_ = stopped_.value_or(cause); }

void BatchRequests::blame_current(Count cause) {
  // An error after the last step is no single member's fault, so every shape takes the blame.
  if (!std::exchange(broken_, true)) {
    failure_ = {cause, answered_ < steps_.size() ? std::span(&steps_[answered_].shape, 1)
                                                 : std::span(run_.shapes)};
  }
  stop(cause);
}

// Adds to the current step's reply, which starts with what a server sends ahead of the rows.
void BatchRequests::gather(std::string_view bytes) {
  if (stopped_) return;
  const Step& step = steps_[answered_];
  // With no rows to write, a generic plan may skip an error that a custom plan would raise.
  if (step.generic && step.writes && is_empty_update(bytes))
    return blame_current(Count::kFallbackError);
  // A simple query's write runs, and raises its notices, before its rows are described.
  const bool comes_first =
      step.simple && step.writes && bytes.starts_with(wire::back::kNoticeResponse);
  if (!comes_first && !std::exchange(reply_begun_, true)) {
    if (step.parses) wire::write_empty(replies_, wire::back::kParseComplete);
    if (!step.simple) wire::write_empty(replies_, wire::back::kBindComplete);
    if (step.description != kNoDescription) {
      const std::string& description = descriptions_[step.description].bytes;
      if (!step.simple || !description.starts_with(wire::back::kNoData))
        replies_.append(description);
    }
  }
  const bool too_large = replies_.size() - request_begin_ + bytes.size() >
                         (opening_.lone_read ? kLargestLoneReply : kLargestReply);
  too_large ? blame_current(Count::kFallbackOverflow) : replies_.append(bytes);
}

void BatchRequests::on_reply(const session::Entry* entry, const wire::Frame& reply) {
  if (entry == nullptr || reply.type == wire::back::kNotificationResponse) return;
  if (entry->purpose == session::Purpose::kTripwire) {
    if (backend_.tripwire.answer() == Tripwire::Answer::kFired) stop(Count::kFallbackCatalog);
  } else if (reply.type == wire::back::kErrorResponse) {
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
    if (entry->purpose == session::Purpose::kPlan) {
      explanation_.plan = first_value(reply.body());
    } else if (entry->purpose == session::Purpose::kRights) {
      explanation_.rights = first_value(reply.body());
    } else {
      run_.on_server = time_in_transaction(reply.body());
    }
  } else if (entry->receiver == Receiver::kPooler) {
    statements_.on_reply(reply);
  } else if (entry->receiver == Receiver::kClient) {
    if (entry->kind == Kind::kDescribePortal) descriptions_[entry->tag].bytes = reply.bytes;
    if (entry->kind == Kind::kExecute) gather(reply.bytes);
  }
}

void BatchRequests::end_step() {
  if (stopped_) return;
  Step& step = steps_[answered_++];
  reply_begun_ = false;
  if (!step.last) return;
  step.reply_begin = request_begin_;
  step.reply_end = request_begin_ = replies_.size();
}

void BatchRequests::on_outcome(const session::Entry& entry, session::Outcome outcome) {
  using Finding = BatchStatements::Finding;
  if (outcome == session::Outcome::kChangedShape) blame_current(Count::kFallbackChangedShape);
  if (outcome != session::Outcome::kSucceeded) return;
  if (entry.purpose == session::Purpose::kEndPrefix) prefix_pending_ = false;
  if (entry.kind == Kind::kExecute && entry.receiver == Receiver::kClient) return end_step();
  if (entry.receiver != Receiver::kPooler) return;
  const Finding finding = statements_.on_success(entry);
  if (finding == Finding::kUnsound) blame_current(Count::kFallbackChangedShape);
  if (finding == Finding::kOutdated) {
    broken_ = true;  // No request is to blame.
    stop(Count::kFallbackChangedShape);
  }
}

void BatchRequests::finish(Time now) {
  if (opening_.lone_read) {
    // An EXPLAIN counts as two cheap reads.
    if (!broken_)
      history_->ran_on_server(run_.shapes.front(), run_.on_server / (opening_.explains ? 3 : 1));
    return;
  }
  // A kept plan may be what failed or was slow.
  broken_ ? statements_.distrust() : history_->ran_together(run_, now - began_, now);
}

void BatchRequests::pass_answers(std::string_view notices) {
  while (passed_ < answered_) {
    const Step step = steps_[passed_];
    BatchMember* member = take_member(passed_++);
    if (member == nullptr) continue;
    const auto reply = replies_.view().substr(step.reply_begin, step.reply_end - step.reply_begin);
    notices.empty() ? member->on_batch_reply(reply)
                    : member->on_batch_reply(std::string(notices).append(reply));
  }
  if (stopped_ || passed_ == steps_.size()) replies_.clear();
}

void BatchRequests::send_back_unanswered(std::optional<Count> others) {
  PGBRAID_ASSERT(stopped_.has_value());
  Count cause = stopped_.value_or(Count::kFallbackError);
  for (std::size_t place = answered_; place < steps_.size(); ++place) {
    if (BatchMember* member = take_member(place)) member->on_fall_back(cause);
    if (steps_[place].last) cause = others.value_or(cause);
  }
}

void BatchRequests::send_back_all(Count cause) {
  stop(cause);
  for (std::size_t place = 0; place < steps_.size(); ++place) {
    if (BatchMember* member = take_member(place)) member->on_fall_back(cause);
  }
  replies_.clear();
}

void BatchRequests::report_unknown_outcome() {
  for (std::size_t place = 0; place < steps_.size(); ++place) {
    if (BatchMember* member = take_member(place)) member->on_outcome_unknown();
  }
}

}  // namespace pgbraid::exec
