#include "pgbraid/exec/forwarder.h"

#include "pgbraid/base/assert.h"
#include "pgbraid/session/limits.h"
#include "pgbraid/session/statement_names.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {

using namespace session;

namespace {

using Hold = SendGate::Hold;

// A FunctionCall may reach any function. Those for large objects leave nothing in the session.
const catalog::Verdict& verdict_on_call(std::int32_t oid) {
  static const catalog::Verdict kLargeObject{.kind = catalog::Class::kInert, .runs_code = false};
  static const catalog::Verdict kAnyFunction{.kind = catalog::Class::kUnknown};
  const bool large_object = (oid >= 952 && oid <= 958) || oid == 715 || oid == 964 || oid == 1004 ||
                            (oid >= 3170 && oid <= 3172);
  return large_object ? kLargeObject : kAnyFunction;
}

// Whether it is inert only on the word of the catalog snapshot.
bool rests_on_catalog(const catalog::Verdict& verdict) {
  using sql::Verb;
  const Verb verb = sole_verb(verdict);
  if (verb == Verb::kRead || verb == Verb::kWrite) return true;
  return verb != Verb::kBegin && verb != Verb::kSet && verb != Verb::kSetConfig &&
         verb != Verb::kShow && verb != Verb::kSavepoint && verb != Verb::kRelease &&
         !sql::may_undo_settings(verb);
}

bool has_bound_assignment(const catalog::Verdict& verdict) {
  const auto& commands = verdict.analysis.commands;
  return commands.size() == 1 && !commands.front().assignments.empty();
}

}  // namespace

void Forwarder::begin(RelayHost& host, bool guarded, Classified first) {
  host_ = &host;
  PGBRAID_ASSERT(!guard_.active());
  if (guarded) guard_.begin(host);
  sent.clear();
  front_ = std::move(first);
}

void Forwarder::clear() {
  group = {};
  portals.clear();
  next_message();
  guard_.end();
  listens = {};
}

Forwarder::Step Forwarder::forward(const wire::Frame& frame) {
  using namespace wire::front;
  PGBRAID_ASSERT(!backend_.ledger.skipping());
  Step step = Step::kForwarded;
  switch (frame.type) {
    case kQuery:
    case kFunctionCall:
      group.extended = false;  // The gate has waited until all of those had succeeded.
      return frame.type == kQuery ? take_query(frame) : take_function_call(frame);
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
  group.extended |= step == Step::kForwarded || step == Step::kDropped;
  return step;
}

Forwarder::Step Forwarder::pass(const wire::Frame& frame, Entry entry) {
  backend_.outbox.append(frame.bytes);
  backend_.ledger.push(std::move(entry));
  return Step::kForwarded;
}

void Forwarder::send_sync() {
  placer_.describe_unbound(Receiver::kClientOnError);
  backend_.sync(Receiver::kClient);
  end_group();
}

void Forwarder::end_group() {
  check_order(nullptr);
  visit().effects.literal_settings.note_group_end();
  if (backend_.status == wire::Status::kIdle && !group.opens) tracker_.note_transaction_end();
  group.ended = true;
}

// The entry for a message that is answered with a ReadyForQuery of its own. Its tag is 1 if only
// the pooler's messages stand ahead of it, so that no Sync of the client's will follow their
// failure.
Entry Forwarder::simple_entry(Kind kind) {
  if (group.executed && backend_.report.value("server_version") >= "18")
    backend_.reuse.require_close("the server may report idle with an Execute's transaction open");
  const bool follows_others = backend_.ledger.open();
  if (follows_others) gate_.hold(Hold::kNextGroup);
  // Behind anything but the prefix it may be skipped while the visit goes on.
  group.unpredictable |= follows_others && !gate_.sent_only_prefix(backend_.ledger);
  return {kind, Receiver::kClient, Purpose::kNone, follows_others && !group.extended ? 1U : 0U};
}

Forwarder::Step Forwarder::take_query(const wire::Frame& frame) {
  const auto text = read_query(frame.body());
  if (!text) return Step::kMalformed;
  if (awaits_literal_settings(*text)) return Step::kWait;
  const Visit now = visit();
  const catalog::Verdict& verdict = now.context.classify(front_, *text, now.dialect());
  std::optional<std::string> rewritten;
  if (types_.active() && verdict.looks_up_types) {
    if (const auto obstacle =
            obstacle_of(types_.lookup_text(*text, now.dialect(), rewritten), true))
      return *obstacle;
  }
  Arguments arguments;
  if (const auto obstacle = admit(verdict, *text, arguments, true)) return *obstacle;
  if (verdict.runs_code && now.pooled() && now.client.statement_count() > 0 &&
      !CommandHooks::changes_statements(verdict)) {
    place_mentioned(now, *text);
  }
  if (!rewritten) rewritten = tracker_.with_sequence_values(*text, verdict);
  note_statement(verdict, *text, arguments);
  note_commands(verdict);
  sent.on_query(front_.verdict);
  send_query(rewritten ? *rewritten : *text);
  end_group();
  return Step::kForwarded;
}

void Forwarder::send_query(std::string_view text) {
  const VerdictRef& verdict = front_.verdict;
  const Visit now = visit();
  if (!CommandHooks::needed(*verdict, now) && guard_.later_checks().items.empty())
    return backend_.query(text, simple_entry(Kind::kQuery));
  gate_.hold(Hold::kNextGroup);
  if (sole_verb(*verdict) != sql::Verb::kDiscardAll) {
    Entry entry = simple_entry(Kind::kQuery);
    entry.purpose = Purpose::kCommandHooks;
    return backend_.query(hooks.begin_query(verdict, text, guard_.later_checks(), now),
                          std::move(entry));
  }
  // DISCARD ALL cannot share a query with its follow-ups, but it can share a Sync.
  hooks.begin_command(verdict);
  backend_.run_once(text, {.receiver = Receiver::kClient, .purpose = Purpose::kCommandHooks});
  for (const auto& follow_up : CommandHooks::follow_ups(verdict->analysis.commands.front(), now))
    backend_.run_once(follow_up, {.receiver = Receiver::kClientOnError});
  backend_.sync(Receiver::kClient);
  now.context.replace_unnamed(now.client, {});
}

Forwarder::Step Forwarder::take_function_call(const wire::Frame& frame) {
  wire::Reader reader(frame.body());
  const catalog::Verdict& verdict = verdict_on_call(reader.int32());
  if (!reader.ok()) return Step::kMalformed;
  Arguments arguments;
  if (const auto obstacle = admit(verdict, "", arguments, true)) return *obstacle;
  note_statement(verdict, "", arguments);
  if (frame.whole() && verdict.kind == catalog::Class::kUnknown && visit().pooled()) {
    // If the function is set_config, its first argument is a setting's name.
    reader.bytes(reader.uint16() * std::size_t{2});
    const wire::Value name = reader.uint16() == 3 ? reader.value() : std::nullopt;
    if (name && is_custom(*name) && name->find('\0') == std::string_view::npos)
      visit().effects.watch(lower_case(*name));
  }
  group.unpredictable = true;
  pass(frame, simple_entry(Kind::kFunctionCall));
  end_group();
  return Step::kForwarded;
}

Forwarder::Step Forwarder::take_parse(const wire::Frame& frame) {
  const auto parse = read_parse(frame.body());
  if (!parse) return Step::kMalformed;
  const bool named = !parse->name.empty();
  if (named && backend_.ledger.has_doubtful_changes()) return Step::kWait;
  if (awaits_literal_settings(parse->text)) return Step::kWait;
  const Visit now = visit();
  const catalog::Verdict& verdict = now.context.classify(front_, parse->text, now.dialect());
  if (const auto obstacle = obstacle_of(placer_.place_target(verdict))) return *obstacle;
  if (types_.active()) {
    if (const auto obstacle = obstacle_of(types_.admit_types(parse->types))) return *obstacle;
  }
  note_reliance(verdict);  // A Parse can run a domain's check.
  StatementRef previous = named ? now.client.statement(parse->name) : nullptr;
  if (previous && previous->unseen && previous->unseen->rejected) previous.reset();
  if (named && !previous && now.pooled()) {
    if (auto error = lacks_room(now.client, 1, parse->text.size(), now.context.options))
      return refuse(std::move(*error), false);
  }

  tracker_.note_parse(verdict, parse->text);
  StatementRef statement =
      now.context.make_statement(parse->name, parse->text, parse->types, now.client);
  statement->classified = std::move(front_);
  if (now.effects.literal_settings.changed()) {
    statement->parsed_under = now.effects.literal_settings.in_force(now.client.report);
    statement->dialect = now.dialect();
  }
  if (!named) {
    backend_.state.unnamed = statement->serial;
    group.unnamed = statement;
    group.unnamed_described = false;
    return pass_parse(
        frame, *parse,
        {Kind::kParse, Receiver::kClient, Purpose::kUnnamed, 0, std::move(statement)});
  }
  if (previous && now.pooled()) {  // The server gives the error for a name that is in use.
    mirror_existence(now, parse->name);
    return pass(frame, {Kind::kParse, Receiver::kClient});
  }
  now.client.put(parse->name, statement);
  Entry entry{Kind::kParse, Receiver::kClient, Purpose::kName, 0, statement, previous};
  if (!now.pooled()) return pass_parse(frame, *parse, std::move(entry));
  now.context.counters->add(stats::Count::kClientParses);
  now.context.counters->add(stats::Count::kServerParses);
  backend_.prepare_copy(statement, tracker_.environment_for(verdict), std::move(entry),
                        now.context.options.max_copies);
  return Step::kForwarded;
}

Forwarder::Step Forwarder::pass_parse(const wire::Frame& frame, const Parse& parse, Entry entry) {
  if (!types_.active()) return pass(frame, std::move(entry));
  wire::write_parse(backend_.outbox, parse.name, parse.text,
                    backend_.parameter_types(*entry.statement));
  backend_.ledger.push(std::move(entry));
  return Step::kForwarded;
}

Forwarder::Obstacle Forwarder::translate_bind(const wire::Frame& frame, Statement& statement,
                                              std::string_view bound,
                                              std::optional<std::string>& text,
                                              std::optional<std::string>& values) {
  if (!frame.whole() || Arguments(bound, "").any_binary_result()) types_.note_binary_results();
  if (const auto obstacle = obstacle_of(types_.admit_types(statement.types))) return obstacle;
  if (!statement.classified.verdict->looks_up_types) return std::nullopt;
  if (const auto obstacle =
          obstacle_of(types_.lookup_text(statement.text, statement.dialect, text)))
    return obstacle;
  if (frame.whole()) return obstacle_of(types_.lookup_values(statement, bound, values));
  const std::size_t limit = visit().context.options.max_statement_size;
  if (frame.size <= limit) return Step::kNeedWhole;
  return refuse(
      past_limit("bytes in the values of a look-up of types", "max_statement_size", limit), false);
}

Forwarder::Step Forwarder::take_bind(const wire::Frame& frame) {
  const auto bind = read_bind(frame.body());
  if (!bind) return Step::kMalformed;
  const Visit now = visit();
  const Options& options = now.context.options;
  if (options.max_statements > 0 && portals.size() >= options.max_statements)
    return refuse(past_limit("portals", "max_client_statements", options.max_statements), false);
  const StatementRef* found = placer_.look_up(bind->statement);
  if (found == nullptr) return Step::kWait;
  const StatementRef statement = *found;
  const catalog::Verdict* verdict = statement ? &now.context.classify(*statement) : nullptr;
  Arguments arguments(bind->rest, statement ? std::string_view(statement->types) : "");

  std::optional<std::string> rewritten;
  std::optional<std::string> values;
  if (verdict != nullptr) {
    if (types_.active()) {
      if (const auto obstacle = translate_bind(frame, *statement, bind->rest, rewritten, values))
        return *obstacle;
    }
    if (!frame.whole() && has_bound_assignment(*verdict) &&
        frame.size <= options.max_statement_size)
      return Step::kNeedWhole;
    if (const auto obstacle = admit(*verdict, statement->text, arguments, false)) return *obstacle;
    if (frame.whole() && !rewritten)
      rewritten = tracker_.with_sequence_values(statement->text, *verdict);
  }
  // A rewritten text is parsed for this one Bind, and closed right after it.
  std::string name;
  const std::uint32_t temporary = rewritten ? backend_.copies.fresh_id() : 0;
  if (rewritten) {
    name = copy_name(temporary);
    wire::write_parse(backend_.outbox, name, *rewritten, backend_.parameter_types(*statement));
    backend_.ledger.push({Kind::kParse, Receiver::kClientOnError});
  } else if (const auto obstacle = obstacle_of(placer_.place(statement, bind->statement, name))) {
    return *obstacle;
  }
  if (statement && now.pooled()) placer_.settle_parameter_types(statement, bind->rest);
  guard_.on_bind();
  wire::Writer(backend_.outbox, frame.type)
      .string(bind->portal)
      .string(name)
      .bytes(values ? *values : bind->rest)
      .followed_by(frame.size - frame.bytes.size());
  backend_.ledger.push({Kind::kBind, Receiver::kClient, Purpose::kNone, 0, statement});
  if (rewritten) {
    backend_.close_statement(
        name,
        {.receiver = Receiver::kClientOnError, .purpose = Purpose::kCloseCopy, .tag = temporary});
  }

  if (!bind->statement.empty() && now.pooled()) now.context.counters->add(stats::Count::kBinds);
  group.bound = true;
  if (verdict == nullptr) {
    portals.bind(bind->portal, nullptr);
    return Step::kForwarded;
  }
  note_statement(*verdict, statement->text, arguments);
  now.effects.ran_code |= has_user_type(statement->types);
  portals.bind(bind->portal, statement->classified.verdict);
  sent.on_bind(bind->portal, statement->classified.verdict);
  return Step::kForwarded;
}

Forwarder::Step Forwarder::take_describe(const wire::Frame& frame) {
  const auto subject = read_subject(frame.body());
  if (!subject) return Step::kMalformed;
  if (subject->target == wire::ObjectKind::kPortal)
    return pass(frame, {Kind::kDescribePortal, Receiver::kClient});
  const StatementRef* found = placer_.look_up(subject->name);
  if (found == nullptr) return Step::kWait;
  const StatementRef statement = *found;
  if (statement) {
    const catalog::Verdict& verdict = visit().context.classify(*statement);
    if (const auto obstacle = obstacle_of(placer_.place_target(verdict))) return *obstacle;
    if (types_.active()) {
      if (const auto obstacle = obstacle_of(types_.admit_types(statement->types))) return *obstacle;
    }
    tracker_.note_parse(verdict, statement->text);
  }
  std::string name;
  if (const auto obstacle = obstacle_of(placer_.place(statement, subject->name, name)))
    return *obstacle;
  // A named statement's description was recorded when it was copied. The unnamed statement's is
  // recorded only now, if its client asks for it.
  if (statement) statement->unseen.reset();  // The client is about to learn the types.
  if (statement && statement->name.empty() && visit().pooled()) {
    if (statement == group.unnamed && !std::exchange(group.unnamed_described, true))
      statement->parse_key = parse_key(statement->text, statement->types, *visit().client.settings);
    backend_.describe(statement, name, Receiver::kClient);
  } else {
    wire::write_describe(backend_.outbox, wire::ObjectKind::kStatement, name);
    backend_.ledger.push({Kind::kDescribeStatement, Receiver::kClient});
  }
  return Step::kForwarded;
}

Forwarder::Step Forwarder::take_execute(const wire::Frame& frame) {
  const auto execute = read_execute(frame.body());
  if (!execute) return Step::kMalformed;
  const VerdictRef verdict = portals.find(execute->portal);
  portals.on_execute(execute->portal);
  check_order(verdict.get());
  sent.on_execute(execute->portal, execute->row_limit);
  if (verdict) {
    note_commands(*verdict);
  } else {
    ++group.statements;
  }
  group.executed = backend_.status == wire::Status::kIdle && !group.opens && !group.closes;
  if (types_.active()) types_.describe_ahead(execute->portal, verdict.get());
  if (!verdict || !CommandHooks::needed(*verdict, visit())) {
    pass(frame, {Kind::kExecute, Receiver::kClient});
    if (gate_.copy.state() == CopyIn::State::kNone) guard_.after_execute();
    return Step::kForwarded;
  }

  const bool hooked = CommandHooks::changes_statements(*verdict);
  if (hooked) {
    hooks.begin_command(verdict);
    gate_.hold(Hold::kNextMessage);
  }
  pass(frame,
       {Kind::kExecute, Receiver::kClient, hooked ? Purpose::kCommandHooks : Purpose::kNone});
  for (const auto& follow_up :
       CommandHooks::follow_ups(verdict->analysis.commands.front(), visit()))
    backend_.run_once(follow_up, {.receiver = Receiver::kClientOnError});
  return Step::kForwarded;
}

Forwarder::Step Forwarder::take_close(const wire::Frame& frame) {
  const auto subject = read_subject(frame.body());
  if (!subject) return Step::kMalformed;
  Entry entry{Kind::kClose, Receiver::kClient};
  if (subject->target == wire::ObjectKind::kPortal) {
    portals.close(subject->name);
  } else if (subject->name.empty()) {
    // A later Bind must not find the client's old statement before this is confirmed.
    entry.purpose = Purpose::kUnnamed;
    group.unnamed.reset();
    backend_.state.unnamed = 0;
    gate_.hold(Hold::kNextMessage);
  } else if (backend_.ledger.has_doubtful_changes()) {
    return Step::kWait;
  } else {
    // The server closes what stands under that name, if anything does. Copies are shared, and stay.
    entry.previous = visit().client.statement(subject->name);
    if (entry.previous) entry.purpose = Purpose::kName;
    visit().client.put(subject->name, nullptr);
    auto& named = backend_.state.named_statements;
    if (const auto found = named.find(significant(subject->name)); found != named.end())
      found->second = 0;
    if (subject->name.starts_with(own_prefix()))
      backend_.reuse.require_close("a client closed a statement of the pooler's");
  }
  return pass(frame, std::move(entry));
}

// Does all that must come before a statement runs. `simple` says that a ReadyForQuery follows it
// without a Sync.
Forwarder::Obstacle Forwarder::admit(const catalog::Verdict& verdict, std::string_view text,
                                     Arguments& arguments, bool simple) {
  const Visit now = visit();
  if (verdict.analysis.unread) {
    return refuse({"54000", "too many statements in one query (max_query_statements is " +
                                std::to_string(now.context.options.max_query_statements) + ")"},
                  simple);
  }
  if (types_.active()) {
    if (const auto obstacle =
            obstacle_of(types_.admit_executed(verdict, now.client, now.context), simple))
      return obstacle;
  }
  check_order(nullptr);
  if (guard_.active()) {
    const GuardGate::Status status = guard_.admit(verdict, text, arguments, simple);
    if (status == GuardGate::Status::kRefused) return refuse(guard_.error(), simple);
    if (status == GuardGate::Status::kWait) return Step::kWait;
  }
  if (!now.pooled() || is_ordinary(verdict)) return std::nullopt;
  if (auto error = exceeded_limit(now, verdict)) return refuse(std::move(*error), simple);
  if (auto error = listens.refuse(verdict, now)) return refuse(std::move(*error), simple);
  if (SequenceKeeper::must_discard(now, verdict)) {
    // An Execute may stand ahead of a simple query only inside a transaction block.
    if (simple && backend_.ledger.awaits_ready()) return Step::kWait;
    backend_.run_once("DISCARD SEQUENCES", {.receiver = Receiver::kClientOnError});
    backend_.forget_sequences();
  }
  if (listens.must_wait(verdict, now, *host_)) return Step::kWait;
  return obstacle_of(placer_.place_named_in_sql(verdict, simple), simple);
}

Forwarder::Obstacle Forwarder::obstacle_of(Readiness readiness, bool simple) {
  if (readiness == Readiness::kColumnsChanged) return refuse(changed_result_type(), simple);
  return readiness == Readiness::kWait ? Obstacle(Step::kWait) : std::nullopt;
}

Forwarder::Obstacle Forwarder::obstacle_of(TypeGate::Status status, bool simple) {
  if (status == TypeGate::Status::kFailed) return refuse(types_.error(), simple);
  return status == TypeGate::Status::kWait ? Obstacle(Step::kWait) : std::nullopt;
}

// In session mode the pooler reads texts only for a guard.
bool Forwarder::awaits_literal_settings(std::string_view text) {
  return (visit().pooled() || guard_.active()) && placer_.awaits_literal_settings(text);
}

// The server is made to fail in the statement's place, so that it aborts the transaction itself.
Forwarder::Step Forwarder::refuse(wire::Error error, bool simple) {
  filter_.set_refusal(std::move(error));
  backend_.provoke_error({.receiver = Receiver::kClient, .purpose = Purpose::kRefusal});
  gate_.hold(Hold::kNextMessage);
  group.unpredictable = true;
  if (simple) send_sync();
  return Step::kDropped;
}

void Forwarder::note_reliance(const catalog::Verdict& verdict) {
  const Visit now = visit();
  if (rests_on_catalog(verdict))
    backend_.tripwire.note_use(now.client.id, verdict.watched, now.context);
}

// What the statement may do to the session, at its Query or Bind.
void Forwarder::note_statement(const catalog::Verdict& verdict, std::string_view text,
                               Arguments& arguments) {
  group.writes = std::max(group.writes, writes_of(verdict));
  note_reliance(verdict);
  if (is_ordinary(verdict) && verdict.kind == catalog::Class::kInert && !verdict.caches_settings)
    return;
  if (!verdict.analysis.needs_unused_database.empty())
    host_->vacate_database(verdict.analysis.needs_unused_database);
  group.stateful |= tracker_.note_statement(verdict, text, arguments);
  listens.note_statement(verdict, visit());
}

// What the text does to the transaction and to the protocol, at its Query or Execute.
void Forwarder::note_commands(const catalog::Verdict& verdict) {
  if (group.add(verdict)) gate_.copy.await_server();
  if (is_ordinary(verdict) && verdict.reached_settings.empty()) return;
  Arguments unknown;
  visit().effects.literal_settings.note(verdict, unknown);
  group.unpredictable |=
      gate_.copy.state() != CopyIn::State::kNone || CommandHooks::changes_statements(verdict);
}

// The host judges a statement at its Bind, on the assumption that its Execute comes next.
void Forwarder::check_order(const catalog::Verdict* executed) {
  if (!portals.keeps_order(executed) && guard_.active()) host_->on_out_of_order();
}

}  // namespace pgbraid::exec
