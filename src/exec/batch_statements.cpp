#include "pgbraid/exec/batch_statements.h"

#include <algorithm>

#include "pgbraid/sql/lexer.h"
#include "pgbraid/sql/parameterize.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::exec {
namespace {

using session::Kind;
using session::Receiver;

constexpr Duration kLifetime = std::chrono::seconds(1);
constexpr Duration kWatchedLifetime = std::chrono::seconds(10);
// The tag of a Describe that looks for an interval parameter. Any other has its slot as tag.
constexpr std::uint32_t kIntervalCheck = UINT32_MAX;
// The server plans this many runs of a statement for their own values before it may go generic.
constexpr int kCustomRuns = 5;

// Whether the Parse settles something that may change with no sign in the answers: the value of a
// string such as 'now', a collation, the field in (x).f, or "= NULL" by transform_null_equals.
bool parse_fixes_more(std::string_view text, sql::Dialect dialect) {
  sql::Lexer lexer(text, dialect);
  sql::Token before;
  for (sql::Token token = lexer.next(); token.kind != sql::Token::Kind::kEnd;
       before = std::exchange(token, lexer.next())) {
    if (token.kind == sql::Token::Kind::kString || token.is("collate") ||
        (before.is(')') && token.is('.')) || (before.is('=') && token.is("null"))) {
      return true;
    }
  }
  return false;
}

bool is_write(const BatchStatements::Text& text) {
  return session::sole_verb(text.verdict) == sql::Verb::kWrite;
}

bool has_interval(std::string_view parameter_description) {
  wire::Reader reader(parameter_description);
  for (int left = reader.uint16(); left > 0; --left) {
    if (reader.int32() == wire::kIntervalOid) return true;
  }
  return false;
}

}  // namespace

void BatchStatements::begin(const ShapeHistory& history, bool has_tripwire, Time now) {
  has_tripwire_ = has_tripwire;
  history_ = &history;
  now_ = now;
  ++batch_;
  answers_ = {};
  if (backend_.wipes() != wipes_) distrust();
  wipes_ = backend_.wipes();
}

void BatchStatements::distrust() {
  for (Slot& slot : slots_) slot.meaning.reset();
}

BatchStatements::Placed BatchStatements::place(Digest key, const Text& text) {
  const auto index = slot_for(key);
  if (!index) {
    parse_as("", text);
    return {""};
  }
  Slot& slot = slots_[*index];
  // No literal that was replaced is computed with. For a write that finds no row, see
  // BatchRequests.
  if (slot.batch == 0 && !text.rewritten) {
    const bool typed = text.parse.types.find_first_not_of('\0') != std::string_view::npos;
    slot.computes = is_write(text)
                        ? sql::has_conflict_parameters(text.parse.text, text.dialect)
                        : sql::computes_with_parameters(text.parse.text, text.dialect, typed);
  }
  if (std::exchange(slot.batch, batch_) != batch_) {
    start_using(*index, text);
  } else if (slot.custom_plans && slot.runs == kCustomRuns) {
    renew(*index, text);
  }
  return {session::batch_statement_name(*index), ++slot.runs > kCustomRuns};
}

// This is the statement's first use in the batch.
void BatchStatements::start_using(std::size_t index, const Text& text) {
  Slot& slot = slots_[index];
  const catalog::Verdict& verdict = text.verdict;
  if (verdict.depends_on_roles && verdict.plan_keeps && !too_many_roles_ &&
      std::exchange(roles_batch_, batch_) != batch_) {
    backend_.run(session::Own::kReadRoles, Receiver::kPooler);
  }
  slot.custom_plans = slot.computes || verdict.reads_partitions ||
                      history_->needs_custom_plans(verdict.shape, now_);
  const bool watched =
      has_tripwire_ && verdict.watched && slot.tripwire_armed_at == backend_.tripwire.armed_at();
  // A write is always watched, so it is parsed again whenever the tripwire has been armed again.
  if (!slot.meaning || slot.custom_plans || !verdict.plan_keeps || slot.basis != verdict.basis ||
      (is_write(text) && !watched) ||
      now_ - slot.parsed_at >= (watched ? kWatchedLifetime : kLifetime)) {
    renew(index, text);
  } else if (!watched) {
    ask_meaning(index, "", text);
  }
}

void BatchStatements::renew(std::size_t index, const Text& text) {
  Slot& slot = slots_[index];
  slot.parsed_at = now_;
  slot.basis = text.verdict.basis;
  slot.tripwire_armed_at = backend_.tripwire.armed_at();
  slot.runs = 0;
  slot.meaning.reset();
  const std::string_view name = session::batch_statement_name(index);
  backend_.close_statement(name, {.receiver = Receiver::kClientOnError});
  const bool keep = text.verdict.plan_keeps && !slot.custom_plans &&
                    !(text.verdict.depends_on_roles && too_many_roles_) &&
                    !parse_fixes_more(text.parse.text, text.dialect);
  keep ? ask_meaning(index, name, text) : parse_as(name, text);
}

// Many texts never come again, so one gets a slot only when it is seen a second time.
std::optional<std::size_t> BatchStatements::slot_for(Digest key) {
  if (const auto found = by_key_.find(key); found != by_key_.end()) return found->second;
  const auto mark = static_cast<std::uint32_t>(key.high);
  if (std::exchange(seen_[key.low % seen_.size()], mark) != mark) return std::nullopt;

  if (slots_.size() < session::kBatchStatements) slots_.emplace_back();
  const auto oldest = std::ranges::min_element(slots_, {}, &Slot::batch);
  if (oldest->batch == batch_) return std::nullopt;
  by_key_.erase(oldest->key);
  *oldest = {key};
  return by_key_[key] = static_cast<std::size_t>(oldest - slots_.begin());
}

void BatchStatements::parse_as(std::string_view name, const Text& text) {
  wire::write_parse(backend_.outbox, name, text.parse.text, text.parse.types);
  backend_.ledger.push({Kind::kParse, Receiver::kClientOnError});
  if (text.rewritten && is_write(text)) describe(name, kIntervalCheck);  // See sql::parameterize().
}

// The names come first: if a table appears before the Parse, the next batch finds a difference.
void BatchStatements::ask_meaning(std::size_t slot, std::string_view name, const Text& text) {
  for (const std::string& relation : text.verdict.relations)
    backend_.run(session::Own::kFindRelation, Receiver::kPooler, {relation});
  parse_as(name, text);
  describe(name, static_cast<std::uint32_t>(slot));
}

void BatchStatements::describe(std::string_view name, std::uint32_t tag) {
  wire::write_describe(backend_.outbox, wire::ObjectKind::kStatement, name);
  backend_.ledger.push({Kind::kDescribeStatement, Receiver::kPooler, session::Purpose::kNone, tag});
}

void BatchStatements::on_reply(const wire::Frame& reply) {
  using namespace wire::back;
  if (reply.type == kParameterDescription) has_interval_ = has_interval(reply.body());
  if (reply.type == kDataRow) {
    wire::Reader row(reply.body());
    row.uint16();
    null_answer_ = !row.value();
  }
  if (reply.type == kDataRow || reply.type == kParameterDescription ||
      reply.type == kRowDescription) {
    answers_ = chain(answers_, reply.bytes);
  }
}

BatchStatements::Finding BatchStatements::on_roles() {
  const Digest roles = std::exchange(answers_, {});
  too_many_roles_ = null_answer_;
  const bool changed = std::exchange(roles_, roles).value_or(roles) != roles;
  return changed || too_many_roles_ ? Finding::kOutdated : Finding::kNone;
}

BatchStatements::Finding BatchStatements::on_success(const session::Entry& entry) {
  if (entry.kind == Kind::kExecute &&
      entry.tag == static_cast<std::uint32_t>(session::Own::kReadRoles))
    return on_roles();
  if (entry.kind != Kind::kDescribeStatement) return Finding::kNone;
  const Digest answers = std::exchange(answers_, {});
  if (entry.tag == kIntervalCheck) return has_interval_ ? Finding::kUnsound : Finding::kNone;
  std::optional<Digest>& meaning = slots_[entry.tag].meaning;
  if (!meaning) meaning = answers;
  return *meaning == answers ? Finding::kNone : Finding::kOutdated;
}

}  // namespace pgbraid::exec
