#include "pgbraid/request/request.h"

#include <algorithm>

#include "pgbraid/base/assert.h"
#include "pgbraid/request/completion.h"

namespace pgbraid::request {
namespace {

using namespace std::string_view_literals;

// A pipeline goes into a batch with no further check, so routing must have seen all of it: four
// messages for each read, and the Sync.
constexpr std::size_t kMostPipelineSteps = (Request::kMostMessages - 1) / 4;

// Takes a whole message of that type from the front of `rest`, and gives its body.
std::optional<std::string_view> take(std::string_view& rest, char type) {
  if (!rest.starts_with(type)) return std::nullopt;
  const wire::Frame frame = wire::peek_frame(rest);
  if (!frame.whole() || frame.size > session::kLargestWholeData) return std::nullopt;
  rest.remove_prefix(frame.size);
  return frame.body();
}

bool take_sync(std::string_view& rest) { return take(rest, wire::front::kSync) == ""sv; }

bool take_flush(std::string_view& rest) { return take(rest, wire::front::kFlush) == ""sv; }

// Whether the next message has yet to arrive, and may be small enough to be part of a step.
bool is_cut_short(std::string_view rest) {
  const wire::Frame frame = wire::peek_frame(rest);
  return frame.state == wire::Frame::State::kNoHeader ||
         (frame.state != wire::Frame::State::kBadLength && !frame.whole() &&
          frame.size <= session::kLargestWholeData);
}

// Takes the Parse if there is one. Returns false if it is malformed.
bool take_parse(std::string_view& rest, Step& step) {
  const auto body = take(rest, wire::front::kParse);
  const auto parse = body ? session::read_parse(*body) : std::nullopt;
  step.parses = parse.has_value();
  if (parse) step.parse = *parse;
  return step.parses || !body;
}

// Takes a Bind of the unnamed portal, any Describe of it, and its Execute.
bool take_execution(std::string_view& rest, Step& step) {
  const auto body = take(rest, wire::front::kBind);
  const auto bind = body ? session::read_bind(*body) : std::nullopt;
  if (!bind || !bind->portal.empty() || !step.parse.name.empty() ||
      step.parses != bind->statement.empty()) {
    return false;
  }
  step.parse.name = bind->statement;
  step.bound = bind->rest;
  const auto described = take(rest, wire::front::kDescribe);
  step.describes = described.has_value();
  if (described && described != "P\0"sv) return false;
  const std::string_view execute = take(rest, wire::front::kExecute).value_or("");
  if (execute.size() != 1 + sizeof step.row_limit || execute.front() != '\0') return false;
  step.row_limit = wire::read_int32(&execute[1]);
  return true;
}

void classify_step(Step& step, const session::ClientSession& client, session::Context& context) {
  if (step.has_text()) {
    step.verdict = &context.classify(step.classified, step.parse.text, client.report->dialect());
    return;
  }
  if (step.named == nullptr) step.named = client.statement(step.parse.name).get();
  if (step.named != nullptr && !step.named->from_sql) step.verdict = &context.classify(*step.named);
}

bool is_batchable(const Step& step) { return step.verdict != nullptr && step.verdict->batchable; }

}  // namespace

void Request::read(std::string_view input, const session::ClientSession& client,
                   session::Context& context) {
  input_ = input;
  size_ = leading_size_ = 0;
  synced_ = true;
  may_become_pipeline_ = false;
  form_ = Form::kMessages;
  steps_.clear();
  if (client.mode == session::Mode::kSession) return;  // Each of its messages is simply relayed.
  if (!input.starts_with(wire::front::kQuery)) form_ = read_extended(client, context);
  if (form_ == Form::kMessages) read_first_text(client, context);
}

Request::Form Request::read_extended(const session::ClientSession& client,
                                     session::Context& context) {
  const std::size_t largest =
      std::min(context.options.max_statement_size, context.options.max_packet_size);
  std::string_view rest = input_;
  while (steps_.size() < kMostPipelineSteps) {
    const std::size_t before = rest.size();
    const bool first = steps_.empty();
    Step& step = steps_.emplace_back();
    if (!take_parse(rest, step)) break;
    const bool prepares = first && step.parses && take_sync(rest);
    if (!prepares && !take_execution(rest, step)) {
      may_become_pipeline_ = !first && is_cut_short(rest);
      break;
    }
    classify_step(step, client, context);
    if (first && step.verdict != nullptr) leading_size_ = before - rest.size();
    const bool flushed = !prepares && take_flush(rest);
    const bool last = prepares || take_sync(rest);
    size_ = input_.size() - rest.size();
    if (first && last) return prepares ? Form::kPrepare : Form::kExecute;
    if (!is_batchable(step) || before - rest.size() > largest ||
        client.status == wire::Status::kFailed)
      break;
    if (last || flushed) {
      synced_ = last;
      return Form::kPipeline;
    }
  }
  return Form::kMessages;
}

void Request::read_first_text(const session::ClientSession& client, session::Context& context) {
  size_ = 0;
  const bool classified = leading_size_ > 0;
  steps_.resize(classified ? 1 : 0);
  const wire::Frame frame = wire::peek_frame(input_);
  if (classified || !frame.whole()) return;

  const auto text =
      frame.type == wire::front::kQuery ? session::read_query(frame.body()) : std::nullopt;
  const auto parse =
      frame.type == wire::front::kParse ? session::read_parse(frame.body()) : std::nullopt;
  if (!text && !parse) return;
  Step& step = steps_.emplace_back();
  step.simple = text.has_value();
  step.parses = !step.simple;
  step.parse = text ? session::Parse{"", *text} : *parse;
  classify_step(step, client, context);
  if (text && frame.size <= session::kLargestWholeData && context.options.simple_queries) {
    form_ = Form::kQuery;
    size_ = frame.size;
  }
}

void Request::refresh(std::string_view input, const session::ClientSession& client,
                      session::Context& context) {
  if (form_ == Form::kMessages && input.size() != input_.size())
    return read(input, client, context);
  if (input.data() != input_.data()) follow_move(input);
  input_ = input;
  for (Step& step : steps_) classify_step(step, client, context);
}

// The same bytes now stand at the front of `input`.
void Request::follow_move(std::string_view input) {
  for (Step& step : steps_) {
    for (std::string_view* view :
         {&step.parse.name, &step.parse.text, &step.parse.types, &step.bound}) {
      const auto offset =
          view->empty() ? 0 : static_cast<std::size_t>(view->data() - input_.data());
      PGBRAID_ASSERT(offset <= input.size() && view->size() <= input.size() - offset);
      *view = input.substr(offset, view->size());
    }
  }
}

bool Request::batchable() const {
  return (runs() || form_ == Form::kPipeline) && std::ranges::all_of(steps_, is_batchable);
}

bool Request::watched() const {
  return std::ranges::all_of(
      steps_, [](const Step& step) { return step.verdict != nullptr && step.verdict->watched; });
}

std::optional<Digest> Request::shape() const {
  if (form_ == Form::kPipeline) {
    Digest shape;
    for (const Step& step : steps_) shape = extend_shape(shape, step.verdict->shape);
    return shape;
  }
  const catalog::Verdict* text = runs() ? first_verdict() : nullptr;
  if (text == nullptr || session::sole_verb(*text) == sql::Verb::kBegin) return std::nullopt;
  return text->shape;
}

// A simple query destroys the unnamed statement.
void Request::apply_parses(session::ClientSession& client, session::Context& context) const {
  for (const Step& step : steps_) {
    if (!step.has_text()) continue;
    session::StatementRef statement;
    if (step.parses) {
      statement =
          context.make_statement(step.parse.name, step.parse.text, step.parse.types, client);
      statement->classified = step.classified;
    }
    if (step.parse.name.empty()) {
      context.replace_unnamed(client, std::move(statement));
    } else {
      client.put(step.parse.name, std::move(statement));
    }
  }
}

}  // namespace pgbraid::request
