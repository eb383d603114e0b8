#include "pgbraid/session/backend.h"

#include "pgbraid/wire/writer.h"

namespace pgbraid::session {

namespace {

// Who hears of the messages that only lead up to one that `receiver` wants.
Receiver quietly(Receiver receiver) {
  return receiver == Receiver::kClient ? Receiver::kBehalf : receiver;
}

}  // namespace

void Backend::prepare_own(Own statement, Receiver receiver) {
  const auto index = static_cast<std::uint32_t>(statement);
  if (own_ready_[index]) return;
  own_ready_[index] = own_made_[index] = true;
  close_statement(name_of(statement), {.receiver = receiver});
  wire::write_parse(outbox, name_of(statement), text_of(statement));
  ledger.push({Kind::kParse, receiver, Duty::kOwnParse, index});
}

void Backend::run(Own statement, Receiver receiver, Values values, Duty duty) {
  const auto index = static_cast<std::uint32_t>(statement);
  const std::string_view name = name_of(statement);
  const Receiver quiet = quietly(receiver);
  prepare_own(statement, quiet);
  {
    constexpr std::string_view kAllBinary{"\0\1\0\1", 4};
    wire::Writer bind(outbox, wire::front::kBind);
    bind.byte('\0').string(name).bytes(kAllBinary).int16(values.size());
    for (const wire::Value& value : values) bind.value(value);
    bind.bytes(kAllBinary);
  }
  ledger.push({Kind::kBind, quiet});
  wire::write_execute(outbox, "");
  ledger.push({Kind::kExecute, receiver, duty, index});
}

// These are utility statements: they need no planning, so they are done within any timeout, and
// they take no snapshot.
void Backend::suspend_timeouts(Receiver receiver) {
  run(Own::kSuspendStatementTimeout, receiver);
  if (defaults->access(kTransactionTimeout) == Access::kAnyone)
    run(Own::kSuspendTransactionTimeout, receiver);
}

void Backend::note_temp_use(const std::optional<std::string>& assigned) {
  const std::string_view held = residue.settings->value(kTempBuffers)
                                    .value_or(defaults->values().value(kTempBuffers).value_or(""));
  const std::string_view value = assigned ? *assigned : held;
  residue.fixed_temp_buffers = accepts_temp_buffers(value) ? value : std::string_view();
}

void Backend::run_once(std::string_view text, Entry execute) {
  const Receiver quiet = quietly(execute.receiver);
  const std::uint32_t id = copies.fresh_id();
  const std::string name = copy_name(id);
  wire::write_parse(outbox, name, text);
  ledger.push({Kind::kParse, quiet});
  wire::write_bind(outbox, name, name);
  ledger.push({Kind::kBind, quiet});
  wire::write_execute(outbox, name);
  execute.kind = Kind::kExecute;
  ledger.push(std::move(execute));
  wire::write_close(outbox, wire::Target::kPortal, name);
  ledger.push({Kind::kClose, quiet});
  close_statement(name, {.receiver = quiet, .duty = Duty::kCloseCopy, .tag = id});
}

void Backend::query(std::string_view text, Entry entry) {
  wire::write_query(outbox, text);
  entry.kind = Kind::kQuery;
  ledger.push(std::move(entry));
  residue.unnamed = 0;  // A simple query destroys the unnamed statement.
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
  wire::write_close(outbox, wire::Target::kStatement, name);
  entry.kind = Kind::kClose;
  ledger.push(std::move(entry));
}

std::string Backend::prepare_copy(const StatementRef& statement, Digest environment, Entry parse,
                                  std::size_t max_copies) {
  const Receiver quiet = quietly(parse.receiver);
  // Every probe starts with this one, and so finds out if a function has deallocated them all.
  if (status != wire::Status::kFailed && !ledger.awaits_ready()) prepare_own(Own::kProbe, quiet);
  const std::uint32_t id = copies.add_pending(*statement, environment);
  while (const auto unwanted = copies.take_unwanted(max_copies)) {
    close_statement(copy_name(*unwanted),
                    {.receiver = quiet, .duty = Duty::kCloseCopy, .tag = *unwanted});
  }
  std::string name = copy_name(id);
  wire::write_parse(outbox, name, statement->text, statement->types_on(database));
  parse.kind = Kind::kParse;
  ledger.push(std::move(parse));
  describe(statement, name, quiet, id);
  return name;
}

void Backend::describe(const StatementRef& statement, std::string_view name, Receiver receiver,
                       std::uint32_t copy) {
  wire::write_describe(outbox, wire::Target::kStatement, name);
  ledger.push({Kind::kDescribeStatement, receiver, Duty::kDescribe, copy, statement});
}

void Backend::close_pooler_statements(Receiver receiver) {
  for (std::size_t index = 0; index < own_made_.size(); ++index) {
    if (own_made_[index]) close_statement(name_of(static_cast<Own>(index)), {.receiver = receiver});
  }
  for (std::size_t slot = 0; residue.batched && slot < kBatchStatements; ++slot)
    close_statement(batch_statement_name(slot), {.receiver = receiver});
  while (const auto copy = copies.take_unwanted(0))
    close_statement(copy_name(*copy), {.receiver = receiver});
  forget_pooler_statements();
}

void Backend::forget_pooler_statements() {
  copies.forget();
  own_made_.reset();
  residue.batched = false;
  doubt_own_statements();
}

void Backend::forget_statements() {
  forget_pooler_statements();
  residue.literals.clear();
}

void Backend::forget_sequences() {
  residue.marks = Residue::Marks::kNone;
  residue.holds_cached_values = false;
  residue.known_values.emplace();
}

void Backend::forget_session() {
  forget_statements();
  forget_sequences();
  residue.settings = Settings::none();
  residue.base_lost = true;
  residue.dirty = false;
  residue.plans.reset();
}

}  // namespace pgbraid::session
