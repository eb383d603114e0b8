#include "pgbraid/exec/local_reply.h"

namespace pgbraid::exec {

using namespace session;

namespace {

bool has_room_for(const Parse& parse, const ClientSession& client, const Options& options) {
  return parse.name.empty() ||
         (!client.statement(parse.name) && !lacks_room(client, 1, parse.text.size(), options));
}

// A Parse that has succeeded before is acknowledged, and parsed afresh at its first Bind. Without
// that, a client which prepares while its own other connections hold every backend would hang.
// Its parameters keep the types that the server gave them then.
bool answer_prepare(const Parse& parse, Buffer& out, ClientSession& client, Context& context) {
  if (parse.name.empty() || client.status == wire::Status::kFailed ||
      !has_room_for(parse, client, context.options))
    return false;
  const auto known = context.known_parse(parse.text, parse.types, client);
  if (!known) return false;
  const StatementRef statement =
      context.make_statement(parse.name, parse.text, parse.types, client);
  statement->types = known->types;
  statement->parse_key = {};
  client.put(parse.name, statement);
  wire::write_empty(out, wire::back::kParseComplete);
  wire::write_ready(out, client.status);
  context.counters->add(stats::Count::kClientParses);
  context.counters->add(stats::Count::kLocalParses);
  return true;
}

// The statement keeps the types that its client is told, and fails with 0A000 if its columns turn
// out to differ, just as if it had been prepared when a server gave this description.
bool describe_as_known(Statement& statement, const KnownParses::Known& known, Buffer& out) {
  const auto& [parameters, row] = known.description;
  if (!statement.describe(parameters, row, known.database)) return false;
  wire::Writer(out, wire::back::kParameterDescription).bytes(parameters);
  wire::Writer(out, row.empty() ? wire::back::kNoData : wire::back::kRowDescription).bytes(row);
  return true;
}

// Whether a step that more messages follow, with no Sync, can be answered by itself. It must leave
// a transaction block open, since a later error would undo whatever it did outside one.
bool may_answer_ahead(const catalog::Verdict& verdict, const ClientSession& client) {
  const sql::Verb verb = sole_verb(verdict);
  if (client.status == wire::Status::kIdle) return verb == sql::Verb::kBegin;
  return verb == sql::Verb::kSet || verb == sql::Verb::kSetConfig ||
         verb == sql::Verb::kSavepoint || verb == sql::Verb::kRelease;
}

// Such a Parse must stay with its Bind, or the two could not be answered as one step.
bool starts_unnamed_execution(const wire::Frame& frame, std::string_view input) {
  return frame.type == wire::front::kParse && frame.body().starts_with('\0') &&
         input.substr(frame.bytes.size()).starts_with(wire::front::kBind);
}

bool ends_transaction(const catalog::Verdict& verdict) {
  const sql::Verb verb = sole_verb(verdict);
  return verb != sql::Verb::kRead && verb != sql::Verb::kWrite && verb != sql::Verb::kSet &&
         verb != sql::Verb::kSetConfig && verb != sql::Verb::kShow;
}

}  // namespace

bool only_prepares(std::string_view input, const ClientSession& client, const Context& context) {
  using namespace wire::front;
  wire::Frame frame = wire::peek_frame(input);
  if (frame.type != kParse || client.mode == Mode::kSession ||
      client.status == wire::Status::kFailed)
    return false;
  std::optional<Parse> parse;
  while (frame.whole() &&
         (frame.type == kParse || frame.type == kClose || frame.type == kDescribe)) {
    if (frame.type == kDescribe) {
      const auto subject = read_subject(frame.body());
      if (!parse || !subject || subject->target != wire::ObjectKind::kStatement ||
          subject->name != parse->name || !context.known_parse(parse->text, parse->types, client)) {
        return false;
      }
    }
    parse = frame.type == kParse ? read_parse(frame.body()) : std::nullopt;
    input.remove_prefix(frame.size);
    frame = wire::peek_frame(input);
  }
  return frame.whole() && (frame.type == kSync || frame.type == kFlush);
}

LocalReply::Served LocalReply::serve(Buffer& in, Buffer& out, ClientSession& client,
                                     Context& context, DeferralPolicy policy,
                                     request::Request& request) {
  if (body_left_ > 0) {
    const auto size = static_cast<std::uint32_t>(std::min<std::size_t>(body_left_, in.size()));
    in.consume(size);
    body_left_ -= size;
    if (size > 0) return {Next::kHandled};
  }
  const wire::Frame frame = wire::peek_frame(in.view());
  const auto needed = bytes_needed(frame, context.options);
  if (!needed) return {Next::kMalformed};
  if (frame.state != wire::Frame::State::kNoHeader && skipping_ &&
      frame.type != wire::front::kSync && frame.type != wire::front::kTerminate) {
    drop(in, frame);
    return {Next::kHandled};
  }
  if (in.size() < *needed) return {Next::kNeedInput, *needed};
  if (frame.type == wire::front::kTerminate) return {Next::kTerminate};
  if (!policy.keeps_backend && (trusts_parses_ || !starts_unnamed_execution(frame, in.view())) &&
      answer_message(frame, out, client, context, policy)) {
    drop(in, frame);
    return {Next::kHandled};
  }

  trusts_parses_ = false;
  request.read(in.view(), client, context);
  const catalog::Verdict* verdict = request.verdict();
  if (policy.keeps_backend) return {Next::kNeedBackend};
  if (verdict == nullptr)
    return policy.busy ? serve_start(in, out, client, context, policy, request)
                       : Served{Next::kNeedBackend};

  const request::Step& step = request.steps().front();
  if (request.runs() && answer_statement(step, out, client, context, policy)) {
    wire::write_ready(out, client.status);
    request.apply_parses(client, context);
    in.consume(request.size());
    return {Next::kCompleted};
  }
  if (!request.runs() && policy.no_backend_free &&
      answer_prepare(step.parse, out, client, context)) {
    in.consume(request.size());
    return {Next::kHandled};
  }
  if (client.status != wire::Status::kFailed || ends_transaction(*verdict))
    return {Next::kNeedBackend};
  refuse(
      in, out, client,
      {"25P02", "current transaction is aborted, commands ignored until end of transaction block"});
  return {Next::kHandled};
}

// Deals with the start of a request of several statements, so that the rest may join a batch.
LocalReply::Served LocalReply::serve_start(Buffer& in, Buffer& out, ClientSession& client,
                                           Context& context, DeferralPolicy policy,
                                           const request::Request& request) {
  if (request.form() != request::Request::Form::kMessages || request.leading_size() == 0)
    return {Next::kNeedBackend};
  // A server would send nothing either before a Sync or a Flush.
  if (request.may_become_pipeline()) return {Next::kNeedInput, in.size() + 1};
  const request::Step& step = request.steps().front();
  if (!may_answer_ahead(*step.verdict, client) ||
      !answer_statement(step, out, client, context, policy))
    return {Next::kNeedBackend};
  request.apply_parses(client, context);
  in.consume(request.leading_size());
  return {.next = Next::kHandled, .ran_first_step = true};
}

void LocalReply::drop(Buffer& in, const wire::Frame& frame) {
  body_left_ = static_cast<std::uint32_t>(frame.size - frame.bytes.size());
  in.consume(frame.bytes.size());
}

// Answers a message that means the same whatever follows it.
bool LocalReply::answer_message(const wire::Frame& frame, Buffer& out, ClientSession& client,
                                Context& context, DeferralPolicy policy) {
  using namespace wire::front;
  // Drivers describe a statement before they run it, and that must not choose queue or shard.
  const bool unrouted = policy.awaits_tenant && client.status == wire::Status::kInTransaction;
  const auto known = std::move(known_);
  switch (frame.type) {
    case kSync:
      skipping_ = trusts_parses_ = false;
      wire::write_ready(out, client.status);
      return true;
    case kFlush:
      trusts_parses_ = false;
      return true;
    case kCopyData:
    case kCopyDone:
    case kCopyFail:
      return true;
    case kClose: {
      const auto subject = read_subject(frame.body());
      if (!subject) return false;
      if (subject->target == wire::ObjectKind::kStatement) {
        subject->name.empty() ? context.replace_unnamed(client, {}) : client.put(subject->name, {});
      }
      wire::write_empty(out, wire::back::kCloseComplete);
      return true;
    }
    case kParse: {
      const auto parse = unrouted || trusts_parses_ ? read_parse(frame.body()) : std::nullopt;
      if (!parse || !has_room_for(*parse, client, context.options)) return false;
      StatementRef statement =
          context.make_statement(parse->name, parse->text, parse->types, client);
      context.classify(*statement);
      if (!trusts_parses_ && !describe_deferrable(*statement, nullptr)) return false;
      if (trusts_parses_) context.counters->add(stats::Count::kLocalParses);
      known_ = context.known_parse(parse->text, parse->types, client);
      if (known_) {
        statement->types = known_->types;
        statement->parse_key = {};
      } else if (const auto horizon = context.facts->parses.horizon(); horizon && trusts_parses_) {
        statement->unseen = {statement->types, *horizon};
      }
      parse->name.empty() ? context.replace_unnamed(client, statement)
                          : client.put(parse->name, statement);
      wire::write_empty(out, wire::back::kParseComplete);
      return true;
    }
    case kDescribe: {
      const auto subject = unrouted || trusts_parses_ ? read_subject(frame.body()) : std::nullopt;
      if (!subject || subject->target != wire::ObjectKind::kStatement) return false;
      const StatementRef& statement = client.statement(subject->name);
      if (trusts_parses_ && known && statement) return describe_as_known(*statement, *known, out);
      return statement && statement->classified.verdict && describe_deferrable(*statement, &out);
    }
    default:
      return false;
  }
}

void LocalReply::refuse_taken(Buffer& out, ClientSession& client, const wire::Error& error,
                              bool ended) {
  wire::write_error(out, wire::Severity::kError, error);
  if (client.status != wire::Status::kIdle) client.status = wire::Status::kFailed;
  skipping_ = !ended;
  if (ended) wire::write_ready(out, client.status);
}

void LocalReply::refuse(Buffer& in, Buffer& out, ClientSession& client, const wire::Error& error) {
  const wire::Frame frame = wire::peek_frame(in.view());
  refuse_taken(out, client, error,
               frame.type == wire::front::kQuery || frame.type == wire::front::kFunctionCall);
  // A Parse of the unnamed statement drops the old one even if it fails.
  const bool parses_unnamed = frame.type == wire::front::kParse && frame.body().starts_with('\0');
  if (frame.type == wire::front::kQuery || parses_unnamed) client.unnamed.reset();
  drop(in, frame);
}

}  // namespace pgbraid::exec
