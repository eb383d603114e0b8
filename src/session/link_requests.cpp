// The part of Link that turns each of the client's messages into the server's.

#include <fmt/format.h>

#include "pgbraid/session/link.h"
#include "pgbraid/session/namesakes.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::session {
namespace {

// A client that pipelines without pause gives its backend up after this many requests.
constexpr std::size_t kMostGroupsPerVisit = 1024;

// A FunctionCall may reach any function. Those for large objects leave nothing in the session.
const catalog::Verdict& verdict_on_call(std::int32_t oid) {
  static const catalog::Verdict kLargeObject{.kind = catalog::Class::kInert, .runs_code = false};
  static const catalog::Verdict kAnyFunction{.kind = catalog::Class::kUnknown};
  const bool large_object = (oid >= 952 && oid <= 958) || oid == 715 || oid == 964 || oid == 1004 ||
                            (oid >= 3170 && oid <= 3172);
  return large_object ? kLargeObject : kAnyFunction;
}

// Whether there is more to an Execute of it than passing the message on.
bool needs_attention(const catalog::Verdict& verdict) {
  const sql::Verb verb = sole_verb(verdict);
  return (verb != sql::Verb::kRead && verb != sql::Verb::kWrite) ||
         !verdict.analysis.commands.front().assignments.empty();
}

// Whether executing it changes settings, or what a rollback would do to them.
bool steers_settings(const catalog::Verdict& verdict) {
  const sql::Verb verb = sole_verb(verdict);
  return sql::may_undo_settings(verb) || verb == sql::Verb::kSavepoint ||
         verb == sql::Verb::kResetAll || verb == sql::Verb::kDiscardAll ||
         verb == sql::Verb::kSet || verb == sql::Verb::kSetConfig;
}

bool has_bound_assignment(const catalog::Verdict& verdict) {
  const auto& commands = verdict.analysis.commands;
  return commands.size() == 1 && !commands.front().assignments.empty();
}

}  // namespace

Link::Step Link::forward(const wire::Frame& frame, Entry entry) {
  backend_.outbox.append(frame.bytes);
  backend_.ledger.push(std::move(entry));
  return Step::kForwarded;
}

// The entry for a message that is answered with a ReadyForQuery of its own.
Entry Link::simple_entry(Kind kind) {
  // PostgreSQL 18 goes on to report idle with that Execute's transaction still open.
  backend_.spoilt |= group_.executed && backend_.report.value("server_version") >= "18";
  // If the pooler's messages ahead of it fail, a Sync must be the next thing sent.
  const bool behind_ours = backend_.ledger.open() && !group_.extended;
  if (backend_.ledger.open()) progress_.hold = Hold::kNextGroup;
  // Behind anything but the prefix it may be skipped, and the visit go on.
  group_.unpredictable |= backend_.ledger.open() && backend_.ledger.count() != progress_.prefix_end;
  return {kind, Receiver::kClient, Duty::kNone, behind_ours ? 1U : 0U};
}

Link::Step Link::take_query(const wire::Frame& frame) {
  const auto text = read_query(frame.body());
  if (!text) return fail(malformed(frame.type));
  if (!context_->options.simple_queries) return fail({"08P01", "PQexec disallowed"});
  if (awaits_literal_settings(*text)) return Step::kWait;
  const catalog::Verdict& verdict = context_->classify(first_, *text, scene().dialect());
  Arguments arguments;
  if (const auto step = admit(verdict, arguments, true)) return *step;

  if (verdict.runs_code && pooled() && client_->statement_count() > 0 &&
      !Script::changes_statements(verdict)) {
    place_mentioned(scene(), *text);
  }
  const VerdictRef held = std::exchange(first_, {}).verdict;
  const auto rewritten = sequences_.rewrite(scene(), *text, verdict);
  note_statement(verdict, arguments);
  note_commands(verdict);
  send_query(rewritten ? *rewritten : *text, held);
  end_group();
  return Step::kForwarded;
}

void Link::send_query(std::string_view text, const VerdictRef& verdict) {
  if (!Script::needed(*verdict, scene())) return backend_.query(text, simple_entry(Kind::kQuery));

  progress_.hold = Hold::kNextGroup;
  if (sole_verb(*verdict) != sql::Verb::kDiscardAll) {
    Entry entry = simple_entry(Kind::kQuery);
    entry.duty = Duty::kScript;
    return backend_.query(script_.begin_query(verdict, text, scene()), std::move(entry));
  }
  // DISCARD ALL cannot share a query with its follow-ups, but it can share a Sync.
  script_.begin_command(verdict);
  backend_.run_once(text, {.receiver = Receiver::kClient, .duty = Duty::kScript});
  for (const auto& follow_up : Script::follow_ups(verdict->analysis.commands.front(), scene())) {
    backend_.run_once(follow_up, {.receiver = Receiver::kBehalf});
  }
  backend_.sync(Receiver::kClient);
  context_->replace_unnamed(*client_, {});
}

Link::Step Link::take_function_call(const wire::Frame& frame) {
  wire::Reader reader(frame.body());
  const catalog::Verdict& verdict = verdict_on_call(reader.int32());
  if (!reader.ok()) return fail(malformed(frame.type));
  Arguments arguments;
  if (const auto step = admit(verdict, arguments, true)) return *step;
  note_statement(verdict, arguments);
  if (frame.whole() && verdict.kind == catalog::Class::kUnknown && pooled()) {
    // If it is set_config, its first argument is a setting's name.
    reader.bytes(reader.uint16() * std::size_t{2});
    const wire::Value name = reader.uint16() == 3 ? reader.value() : std::nullopt;
    if (name && is_custom(*name) && name->find('\0') == std::string_view::npos)
      traces_.watch(lower_case(*name));
  }
  group_.unpredictable = true;
  forward(frame, simple_entry(Kind::kFunctionCall));
  end_group();
  return Step::kForwarded;
}

// Whether the text must wait until the settings under which the server will read it are known.
bool Link::awaits_literal_settings(std::string_view text) {
  LiteralSettings& settings = traces_.literal_settings;
  if (settings.known() || (!pooled() && !terms_.guarded) || !depends_on_literal_settings(text))
    return false;
  // A ReadyForQuery that is due brings the values with it.
  if (!backend_.ledger.awaits_ready()) settings.ask(backend_);
  return true;
}

// The host judges a statement at its Bind, on the assumption that its Execute comes next.
void Link::check_execute_order(bool in_order) {
  progress_.awaits_execute = false;
  if (!in_order && terms_.guarded) host_->on_out_of_order();
}

// An EXECUTE takes its columns from the statement that it names, when it is parsed or described.
std::optional<Link::Step> Link::place_target(const catalog::Verdict& verdict) {
  if (!pooled() || sole_verb(verdict) != sql::Verb::kExecute) return std::nullopt;
  if (backend_.ledger.has_doubtful_changes()) return Step::kWait;
  return await_check(place_executed(scene(), verdict), false);
}

Link::Step Link::take_parse(const wire::Frame& frame) {
  const auto parse = read_parse(frame.body());
  if (!parse) return fail(malformed(frame.type));
  const bool named = !parse->name.empty();
  if (named && backend_.ledger.has_doubtful_changes()) return Step::kWait;
  if (awaits_literal_settings(parse->text)) return Step::kWait;
  const catalog::Verdict& verdict = context_->classify(first_, parse->text, scene().dialect());
  if (const auto step = place_target(verdict)) return *step;
  const StatementRef previous = named ? client_->statement(parse->name) : nullptr;
  if (named && !previous && pooled()) {
    if (auto error = lacks_room(*client_, 1, parse->text.size(), context_->options))
      return refuse(std::move(*error), false);
  }

  StatementRef statement =
      context_->make_statement(parse->name, parse->text, parse->types, *client_);
  statement->classified = std::exchange(first_, {});
  if (traces_.literal_settings.changed()) {
    statement->parsed_under = traces_.literal_settings.in_force(client_->report);
    statement->dialect = scene().dialect();
  }
  if (!named) {
    backend_.residue.unnamed = statement->serial;
    group_.unnamed = statement;
    return forward(frame,
                   {Kind::kParse, Receiver::kClient, Duty::kUnnamed, 0, std::move(statement)});
  }
  if (previous && pooled()) {
    mirror_existence(scene(), parse->name);
    return forward(frame, {Kind::kParse, Receiver::kClient});
  }
  client_->put(parse->name, statement);
  Entry entry{Kind::kParse, Receiver::kClient, Duty::kName, 0, statement, previous};
  if (!pooled()) return forward(frame, std::move(entry));
  context_->counters->add(stats::Count::kClientParses);
  context_->counters->add(stats::Count::kServerParses);
  backend_.prepare_copy(statement, environment_.key_for(verdict), std::move(entry),
                        context_->options.max_copies);
  return Step::kForwarded;
}

// The statement that the name will stand for when the server gets there; null if that depends on
// replies that have yet to come.
const StatementRef* Link::look_up(std::string_view name) {
  if (name.empty() && group_.unnamed) return &group_.unnamed;
  const Ledger& ledger = backend_.ledger;
  if (name.empty() ? ledger.awaits_ready() : ledger.has_doubtful_changes()) return nullptr;
  return &client_->statement(name);
}

// Sets `placed` to the name that the server knows the statement by.
std::optional<Link::Step> Link::place(const StatementRef& statement, std::string_view name,
                                      std::string& placed) {
  placed = name;
  if (!pooled() || (statement && statement == group_.unnamed)) return std::nullopt;
  if (head_.check == Check::kFailed) return await_check(false, false);
  if (!statement) {
    mirror_existence(scene(), name);
    return std::nullopt;
  }
  const catalog::Verdict& verdict = context_->classify(*statement);
  // The settings that it would put back for a moment must be known.
  if (awaits_literal_settings(statement->text)) return Step::kWait;
  Placed where = place_statement(scene(), statement, environment_.key_for(verdict));
  placed = std::move(where.name);
  return await_check(where.unverified && !(answer_.lone_read && progress_.unanswered == 0), false);
}

Link::Step Link::take_bind(const wire::Frame& frame) {
  const auto bind = read_bind(frame.body());
  if (!bind) return fail(malformed(frame.type));
  const std::size_t limit = context_->options.max_statements;
  if (limit > 0 && portals_.size() >= limit)
    return refuse(past_limit("portals", "max_client_statements", limit), false);
  const StatementRef* found = look_up(bind->statement);
  if (found == nullptr) return Step::kWait;
  const StatementRef statement = *found;
  const catalog::Verdict* verdict = statement ? &context_->classify(*statement) : nullptr;
  Arguments arguments(bind->rest, statement ? std::string_view(statement->types) : "");
  std::optional<std::string> rewritten;
  if (verdict != nullptr) {
    if (!frame.whole() && has_bound_assignment(*verdict) &&
        frame.size <= context_->options.max_statement_size) {
      return Step::kNeedWhole;
    }
    if (const auto step = admit(*verdict, arguments, false)) return *step;
    if (frame.whole()) rewritten = sequences_.rewrite(scene(), statement->text, *verdict);
  }

  std::string name;
  const std::uint32_t stand_in = rewritten ? backend_.copies.fresh_id() : 0;
  if (rewritten) {
    name = copy_name(stand_in);
    wire::write_parse(backend_.outbox, name, *rewritten, statement->types_on(backend_.database));
    backend_.ledger.push({Kind::kParse, Receiver::kBehalf});
  } else if (const auto step = place(statement, bind->statement, name)) {
    return *step;
  }
  wire::Writer(backend_.outbox, frame.type)
      .string(bind->portal)
      .string(name)
      .bytes(bind->rest)
      .followed_by(frame.size - frame.bytes.size());
  backend_.ledger.push({Kind::kBind, Receiver::kClient, Duty::kNone, 0, statement});
  if (rewritten) {
    backend_.close_statement(
        name, {.receiver = Receiver::kBehalf, .duty = Duty::kCloseCopy, .tag = stand_in});
  }
  if (!bind->statement.empty() && pooled()) context_->counters->add(stats::Count::kBinds);

  group_.bound = true;
  progress_.may_have_portal |= !bind->portal.empty();
  if (verdict != nullptr) {
    note_statement(*verdict, arguments);
    traces_.ran_code |= has_user_type(statement->types);
  }
  const bool attended = verdict != nullptr && needs_attention(*verdict);
  progress_.awaits_execute = attended && steers_settings(*verdict);
  if (bind->portal.empty()) {
    unnamed_portal_ = attended ? statement->classified.verdict : nullptr;
  } else if (attended) {
    portals_[significant(bind->portal)] = statement->classified.verdict;
  } else {
    portals_.erase(significant(bind->portal));
  }
  return Step::kForwarded;
}

Link::Step Link::take_describe(const wire::Frame& frame) {
  const auto subject = read_subject(frame.body());
  if (!subject) return fail(malformed(frame.type));
  if (subject->target == wire::Target::kPortal) {
    return forward(frame, {Kind::kDescribePortal, Receiver::kClient});
  }
  const StatementRef* found = look_up(subject->name);
  if (found == nullptr) return Step::kWait;
  const StatementRef statement = *found;
  if (statement) {
    const catalog::Verdict& verdict = context_->classify(*statement);
    if (const auto step = place_target(verdict)) return *step;
  }
  std::string name;
  if (const auto step = place(statement, subject->name, name)) return *step;
  // A copy is described when it is made; the unnamed statement only if its client asks.
  if (statement && statement->name.empty() && pooled()) {
    backend_.describe(statement, name, Receiver::kClient);
  } else {
    wire::write_describe(backend_.outbox, wire::Target::kStatement, name);
    backend_.ledger.push({Kind::kDescribeStatement, Receiver::kClient});
  }
  return Step::kForwarded;
}

Link::Step Link::take_execute(const wire::Frame& frame) {
  const auto execute = read_execute(frame.body());
  if (!execute) return fail(malformed(frame.type));
  VerdictRef verdict = unnamed_portal_;
  if (!execute->portal.empty()) {
    const auto portal = portals_.find(significant(execute->portal));
    verdict = portal == portals_.end() ? nullptr : portal->second;
  }
  check_execute_order(progress_.awaits_execute == (verdict && steers_settings(*verdict)));
  if (verdict) {
    note_commands(*verdict);
  } else {
    ++group_.statements;
  }
  group_.executed = backend_.status == wire::Status::kIdle && !group_.opens && !group_.closes;
  if (!verdict || !Script::needed(*verdict, scene())) {
    return forward(frame, {Kind::kExecute, Receiver::kClient});
  }

  const bool scripted = Script::changes_statements(*verdict);
  if (scripted) {
    script_.begin_command(verdict);
    progress_.hold = Hold::kNextMessage;
  }
  forward(frame, {Kind::kExecute, Receiver::kClient, scripted ? Duty::kScript : Duty::kNone});
  for (const auto& follow_up : Script::follow_ups(verdict->analysis.commands.front(), scene())) {
    backend_.run_once(follow_up, {.receiver = Receiver::kBehalf});
  }
  return Step::kForwarded;
}

Link::Step Link::take_close(const wire::Frame& frame) {
  const auto subject = read_subject(frame.body());
  if (!subject) return fail(malformed(frame.type));
  Entry entry{Kind::kClose, Receiver::kClient};
  if (subject->target == wire::Target::kPortal) {
    portals_.erase(significant(subject->name));
  } else if (subject->name.empty()) {
    // A later Bind must not find the client's old statement before this is confirmed.
    entry.duty = Duty::kUnnamed;
    group_.unnamed.reset();
    backend_.residue.unnamed = 0;
    progress_.hold = Hold::kNextMessage;
  } else if (backend_.ledger.has_doubtful_changes()) {
    return Step::kWait;
  } else {
    // The server closes what stands under that name, if anything does. Copies are shared, and stay.
    entry.previous = client_->statement(subject->name);
    if (entry.previous) entry.duty = Duty::kName;
    client_->put(subject->name, nullptr);
    auto& literals = backend_.residue.literals;
    if (const auto literal = literals.find(significant(subject->name)); literal != literals.end())
      literal->second = 0;
    backend_.spoilt |= subject->name.starts_with(own_prefix());
  }
  return forward(frame, std::move(entry));
}

Link::Step Link::take_sync() {
  backend_.sync(Receiver::kClient);
  end_group();
  return Step::kForwarded;
}

// The client's Sync, Query or FunctionCall has just been sent.
void Link::end_group() {
  const Group group = std::exchange(group_, {});
  if (progress_.awaits_execute) check_execute_order(false);
  const bool in_block = group.opens || backend_.status != wire::Status::kIdle;
  progress_.may_commit |= group.writes && (group.closes || !in_block);
  const bool alone = ++progress_.unanswered == 1;
  if (progress_.hold == Hold::kNextMessage || terms_.lockstep) progress_.hold = Hold::kNextGroup;
  if (!pooled()) return;
  if (group.stateful || ++progress_.groups >= kMostGroupsPerVisit)
    progress_.hold = Hold::kNextGroup;

  // If the server is sure to be idle next, the probe rides in the same write.
  const bool ends_idle = !group.opens && (backend_.status == wire::Status::kIdle ||
                                          (group.closes && group.statements == 1));
  if (alone && ends_idle && !group.unpredictable && progress_.owed_syncs == 0 &&
      (!head_.followed || group.stateful) && needs_probe()) {
    ask(false);
  }
}

}  // namespace pgbraid::session
