#include "pgbraid/session/backend.h"

#include <fmt/format.h>

#include "pgbraid/catalog/type_map.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::session {

namespace {

// Who gets the replies to the messages that only lead up to one that `receiver` wants.
Receiver quietly(Receiver receiver) {
  return receiver == Receiver::kClient ? Receiver::kClientOnError : receiver;
}

// Messages other than rows are held whole; the server builds none over this size.
constexpr std::size_t kLargestReply = std::size_t{1} << 30;

tl::unexpected<BackendFailure> broken(std::string why) {
  return tl::unexpected<BackendFailure>({std::move(why)});
}

bool streams(const Entry& entry) {
  return entry.receiver == Receiver::kClient &&
         (entry.kind == Kind::kExecute || entry.kind == Kind::kQuery);
}

bool is_status(std::string_view body) {
  return body.size() == 1 && (body[0] == 'I' || body[0] == 'T' || body[0] == 'E');
}

}  // namespace

Digest Backend::server() const {
  const std::string_view fingerprint = defaults->fingerprint();
  return chain(database, fingerprint.substr(0, fingerprint.find('/')));
}

void Backend::prepare_own(Own statement, Receiver receiver) {
  const auto index = static_cast<std::uint32_t>(statement);
  if (own_ready_[index]) return;
  own_ready_[index] = own_made_[index] = true;
  close_statement(name_of(statement), {.receiver = receiver});
  wire::write_parse(outbox, name_of(statement), marked(text_of(statement)));
  ledger.push({Kind::kParse, receiver, Purpose::kOwnParse, index});
}

void Backend::run(Own statement, Receiver receiver, Values values, Purpose purpose) {
  run(statement, values, {.receiver = receiver, .purpose = purpose});
}

void Backend::run(Own statement, Values values, Entry execute) {
  prepare_own(statement, quietly(execute.receiver));
  execute.tag = static_cast<std::uint32_t>(statement);
  run_prepared(name_of(statement), values, std::move(execute));
}

void Backend::run_prepared(std::string_view name, Values values, Entry execute) {
  {
    constexpr std::string_view kAllBinary{"\0\1\0\1", 4};
    wire::Writer bind(outbox, wire::front::kBind);
    bind.byte('\0').string(name).bytes(kAllBinary).int16(values.size());
    for (const wire::Value& value : values) bind.value(value);
    bind.bytes(kAllBinary);
  }
  // The tripwire's statement is analysed again at its Bind, which may then fail.
  ledger.push({Kind::kBind, quietly(execute.receiver),
               execute.purpose == Purpose::kTripwire ? execute.purpose : Purpose::kNone});
  wire::write_execute(outbox, "");
  execute.kind = Kind::kExecute;
  ledger.push(std::move(execute));
}

// These are utility statements: they need no planning, so they are done within any timeout, and
// they take no snapshot.
void Backend::suspend_timeouts(Receiver receiver) {
  run(Own::kSuspendStatementTimeout, receiver);
  if (defaults->access(kTransactionTimeout) == Access::kAnyone)
    run(Own::kSuspendTransactionTimeout, receiver);
}

void Backend::note_temp_use(const std::optional<std::string>& assigned) {
  const std::string_view held = state.settings->value(kTempBuffers)
                                    .value_or(defaults->values().value(kTempBuffers).value_or(""));
  const std::string_view value = assigned ? *assigned : held;
  state.fixed_temp_buffers = accepts_temp_buffers(value) ? value : std::string_view();
}

void Backend::run_once(std::string_view text, Entry execute) {
  const Receiver quiet = quietly(execute.receiver);
  const std::uint32_t id = copies.fresh_id();
  const std::string name = copy_name(id);
  wire::write_parse(outbox, name, execute.receiver == Receiver::kClient ? text : marked(text));
  ledger.push({Kind::kParse, quiet});
  wire::write_bind(outbox, name, name);
  ledger.push({Kind::kBind, quiet});
  wire::write_execute(outbox, name);
  execute.kind = Kind::kExecute;
  ledger.push(std::move(execute));
  wire::write_close(outbox, wire::ObjectKind::kPortal, name);
  ledger.push({Kind::kClose, quiet});
  close_statement(name, {.receiver = quiet, .purpose = Purpose::kCloseCopy, .tag = id});
}

void Backend::set_privately(const Setting& setting, bool local, Receiver receiver) {
  const std::uint32_t id = copies.fresh_id();
  const std::string name = copy_name(id);
  wire::write_parse(outbox, name, text_of(local ? Own::kSetLocal : Own::kSet));
  ledger.push({Kind::kParse, receiver});
  run_prepared(name, {setting.name, setting.value}, {.receiver = receiver});
  close_statement(name, {.receiver = receiver, .purpose = Purpose::kCloseCopy, .tag = id});
}

void Backend::doubt_setters() {
  for (const Own setter : {Own::kSet, Own::kSetLocal, Own::kSetLocalPair})
    own_ready_.reset(static_cast<std::size_t>(setter));
}

void Backend::query(std::string_view text, Entry entry) {
  // PgBouncer's console takes no comment, and an empty query is not logged as a statement.
  const bool as_it_is =
      entry.receiver == Receiver::kClient || text.empty() || report.from_console();
  as_it_is ? wire::write_query(outbox, text) : wire::write_query(outbox, marked(text));
  entry.kind = Kind::kQuery;
  ledger.push(std::move(entry));
  state.unnamed = 0;  // A simple query destroys the unnamed statement.
}

void Backend::sync(Receiver receiver) {
  wire::write_empty(outbox, wire::front::kSync);
  ledger.push({Kind::kSync, receiver});
}

void Backend::provoke_error(Entry entry) {
  wire::write_execute(outbox, "refused by pgbraid");  // No such portal exists.
  entry.kind = Kind::kExecute;
  ledger.push(std::move(entry));
}

void Backend::close_statement(std::string_view name, Entry entry) {
  wire::write_close(outbox, wire::ObjectKind::kStatement, name);
  entry.kind = Kind::kClose;
  ledger.push(std::move(entry));
}

std::string_view Backend::parameter_types(const Statement& statement) {
  if (!statement.exact_types.empty() && database == statement.described_on)
    return statement.exact_types;
  if (type_map == nullptr) return statement.types;
  constexpr catalog::Oid kNoSuchType = UINT32_MAX;  // The server then gives an error.
  translated_types_ = statement.types;
  for (std::size_t at = 0; at + 4 <= translated_types_.size(); at += 4) {
    const auto id = static_cast<catalog::Oid>(wire::read_int32(&translated_types_[at]));
    catalog::put_oid(&translated_types_[at], type_map->to_shard(id).value_or(kNoSuchType));
  }
  return translated_types_;
}

std::string Backend::prepare_copy(const StatementRef& statement, Digest environment, Entry parse,
                                  std::size_t max_copies) {
  const Receiver quiet = quietly(parse.receiver);
  // Every probe starts with this one, and so finds out if a function has deallocated them all.
  if (status != wire::Status::kFailed && !ledger.awaits_ready() &&
      defaults->support().has(Feature::kOwnSql))
    prepare_own(Own::kProbe, quiet);
  const std::uint32_t id = copies.add_pending(*statement, environment);
  while (const auto unwanted = copies.take_unwanted(max_copies)) {
    close_statement(copy_name(*unwanted),
                    {.receiver = quiet, .purpose = Purpose::kCloseCopy, .tag = *unwanted});
  }
  std::string name = copy_name(id);
  wire::write_parse(outbox, name, statement->text, parameter_types(*statement));
  parse.kind = Kind::kParse;
  ledger.push(std::move(parse));
  describe(statement, name, quiet, id);
  return name;
}

void Backend::describe(const StatementRef& statement, std::string_view name, Receiver receiver,
                       std::uint32_t copy) {
  wire::write_describe(outbox, wire::ObjectKind::kStatement, name);
  ledger.push({Kind::kDescribeStatement, receiver, Purpose::kDescribe, copy, statement});
}

void Backend::close_pooler_statements(Receiver receiver) {
  for (std::size_t index = 0; index < own_made_.size(); ++index) {
    if (own_made_[index]) close_statement(name_of(static_cast<Own>(index)), {.receiver = receiver});
  }
  for (std::size_t slot = 0; state.batched && slot < kBatchStatements; ++slot)
    close_statement(batch_statement_name(slot), {.receiver = receiver});
  tripwire.close(receiver);
  while (const auto copy = copies.take_unwanted(0))
    close_statement(copy_name(*copy), {.receiver = receiver});
  forget_pooler_statements();
}

void Backend::forget_pooler_statements() {
  copies.forget();
  own_made_.reset();
  state.batched = false;
  tripwire.disarm();
  doubt_own_statements();
}

void Backend::forget_statements() {
  forget_pooler_statements();
  state.named_statements.clear();
}

void Backend::forget_sequences() {
  state.marks = BackendState::Marks::kNone;
  state.holds_cached_values = false;
  state.known_values.emplace();
}

void Backend::forget_session() {
  forget_statements();
  forget_sequences();
  state.settings = Settings::none();
  state.base_lost = true;
  reuse.note_scrubbed();
  tripwire.note_scrubbed();
  state.plans.reset();
}

Result<void, BackendFailure> Backend::read_replies(Buffer& in, ReplyConsumer& consumer) {
  std::string_view rest = in.view();
  Result<void, BackendFailure> outcome;
  while (outcome && !rest.empty()) {
    if (!ledger.empty() && streams(ledger.head()) &&
        (type_map == nullptr || !consumer.wants_whole_rows())) {
      if (const std::size_t size = take_rows(rest); size > 0) {
        consumer.on_rows(ledger.head(), rest.substr(0, size));
        rest.remove_prefix(size);
      }
    }
    const wire::Frame reply = wire::peek_frame(rest);
    if (reply.state == wire::Frame::State::kBadLength || reply.size > kLargestReply) {
      outcome = broken("the server sent a message with an invalid length");
    } else if (reply.whole()) {
      if (type_map != nullptr && !ledger.empty() && !consumer.preview(ledger.head(), reply)) break;
      rest.remove_prefix(reply.size);
      outcome = take_reply(reply, consumer);
    } else {
      break;
    }
  }
  in.consume(in.size() - rest.size());
  return outcome;
}

// How many bytes at the front are rows. Only their headers are looked at.
std::size_t Backend::take_rows(std::string_view bytes) {
  std::size_t end = row_left_;
  while (end + wire::kHeaderSize <= bytes.size() &&
         (bytes[end] == wire::back::kDataRow || bytes[end] == wire::back::kCopyData)) {
    const std::int32_t length = wire::read_int32(&bytes[end + 1]);
    if (length < 4) break;
    end += static_cast<std::size_t>(length) + 1;
  }
  const std::size_t taken = std::min(end, bytes.size());
  row_left_ = end - taken;
  return taken;
}

Result<void, BackendFailure> Backend::take_reply(const wire::Frame& reply,
                                                 ReplyConsumer& consumer) {
  using namespace wire::back;
  if (reply.type == kParameterStatus) {
    wire::Reader reader(reply.body());
    const auto name = reader.string();
    const auto value = reader.string();
    if (!reader.finished()) return broken("the server sent a malformed ParameterStatus");
    report.set(name, value);
    return {};
  }
  if (reply.type == kNoticeResponse || reply.type == kNotificationResponse) {
    consumer.on_reply(ledger.empty() ? nullptr : &ledger.head(), reply);
    return {};
  }
  if (reply.type == kErrorResponse && (ledger.empty() || wire::is_fatal(reply.body()))) {
    return tl::unexpected<BackendFailure>(
        {wire::read_error(reply.body()).message, std::string(reply.bytes)});
  }

  const Ledger::Match match = ledger.match(reply.type);
  if (match == Ledger::Match::kMismatch) {
    return broken(fmt::format("the server sent an unexpected message of type {}",
                              static_cast<unsigned char>(reply.type)));
  }
  if (ledger.head().purpose == Purpose::kTripwire) tripwire.on_reply(reply);
  if (match == Ledger::Match::kPart) {
    if (reply.type == kParameterDescription) description_.parameters = reply.body();
    consumer.on_reply(&ledger.head(), reply);
    return {};
  }
  if (reply.type == kReadyForQuery) {
    if (!is_status(reply.body())) return broken("the server sent a malformed ReadyForQuery");
    status = static_cast<wire::Status>(reply.body()[0]);
  }
  conclude(reply, match == Ledger::Match::kError, consumer);
  return {};
}

void Backend::conclude(const wire::Frame& reply, bool failed, ReplyConsumer& consumer) {
  Entry entry = ledger.pop();
  consumer.on_reply(&entry, reply);
  Outcome outcome = Outcome::kSucceeded;
  if (failed) {
    outcome = Outcome::kFailed;
    state.unnamed = 0;  // A Parse of it may have failed or been skipped.
    ledger.skip_to_sync(skipped_);
    for (Entry& skipped : skipped_) {
      settle(skipped, Outcome::kSkipped);
      consumer.on_outcome(skipped, Outcome::kSkipped);
    }
    skipped_.clear();
  } else if (entry.purpose == Purpose::kDescribe) {
    description_.row = reply.body();
    if (!entry.statement->describe(description_.parameters, description_.row, database))
      outcome = Outcome::kChangedShape;
  }
  if (entry.purpose != Purpose::kNone) settle(entry, outcome);
  consumer.on_outcome(entry, outcome);
}

// The duties that concern the backend alone. The consumer sees to the rest.
void Backend::settle(const Entry& entry, Outcome outcome) {
  const bool done = outcome == Outcome::kSucceeded;
  if (entry.purpose == Purpose::kOwnParse && !done) own_ready_[entry.tag] = false;
  if (entry.purpose == Purpose::kCloseCopy && !done) copies.return_unwanted(entry.tag);
  if (entry.purpose == Purpose::kNamedParse && !done)
    state.named_statements[entry.statement->name] = 0;
  if (entry.purpose != Purpose::kDescribe) return;
  if (entry.tag != 0) {
    done ? copies.confirm(entry.tag, *entry.statement) : copies.abandon(entry.tag);
  } else if (outcome == Outcome::kChangedShape) {
    const std::string& name = entry.statement->name;
    (name.empty() ? state.unnamed : state.named_statements[name]) = 0;
  }
}

}  // namespace pgbraid::session
