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
// The server plans this many runs of a statement for their own values before it may go generic.
constexpr int kCustomRuns = 5;

// Whether the Parse settles something that may change with no sign in the answers: the value of a
// string such as 'now', a collation, the field in (x).f, or "= NULL" by transform_null_equals.
bool settles_more(std::string_view text, sql::Dialect dialect) {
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

}  // namespace

void BatchStatements::begin(const ShapeHistory& history, std::uint64_t snapshot, Time now) {
  history_ = &history;
  now_ = now;
  ++batch_;
  answers_ = {};
  if (snapshot != snapshot_ || backend_.wipes() != wipes_) distrust();
  snapshot_ = snapshot;
  wipes_ = backend_.wipes();
}

void BatchStatements::distrust() {
  for (Slot& slot : slots_) slot.meaning.reset();
}

BatchStatements::Placed BatchStatements::place(Digest key, const session::Parse& parse,
                                               const catalog::Verdict& verdict,
                                               sql::Dialect dialect) {
  const auto index = slot_for(key);
  if (!index) {
    parse_as("", parse);
    return {""};
  }
  Slot& slot = slots_[*index];
  if (slot.batch == 0) {
    const bool typed = parse.types.find_first_not_of('\0') != std::string_view::npos;
    slot.computes = sql::computes_with_parameters(parse.text, dialect, typed);
  }
  if (std::exchange(slot.batch, batch_) != batch_) {
    slot.custom_plans = slot.computes || verdict.reads_partitions ||
                        history_->needs_custom_plans(verdict.shape, now_);
    const bool kept = slot.meaning && !slot.custom_plans && now_ - slot.parsed_at < kLifetime;
    kept ? ask_meaning(*index, "", parse, verdict) : renew(*index, parse, verdict, dialect);
  } else if (slot.custom_plans && slot.runs == kCustomRuns) {
    renew(*index, parse, verdict, dialect);
  }
  return {session::batch_statement_name(*index), ++slot.runs > kCustomRuns};
}

void BatchStatements::renew(std::size_t index, const session::Parse& parse,
                            const catalog::Verdict& verdict, sql::Dialect dialect) {
  Slot& slot = slots_[index];
  slot.parsed_at = now_;
  slot.runs = 0;
  slot.meaning.reset();
  const std::string_view name = session::batch_statement_name(index);
  backend_.close_statement(name, {.receiver = Receiver::kClientOnError});
  const bool keep = verdict.plan_keeps && !slot.custom_plans && !settles_more(parse.text, dialect);
  keep ? ask_meaning(index, name, parse, verdict) : parse_as(name, parse);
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

void BatchStatements::parse_as(std::string_view name, const session::Parse& parse) {
  wire::write_parse(backend_.outbox, name, parse.text, parse.types);
  backend_.ledger.push({Kind::kParse, Receiver::kClientOnError});
}

// The names come first: if a table appears before the Parse, the next batch finds a difference.
void BatchStatements::ask_meaning(std::size_t slot, std::string_view name,
                                  const session::Parse& parse, const catalog::Verdict& verdict) {
  for (const std::string& relation : verdict.relations)
    backend_.run(session::Own::kFindRelation, Receiver::kPooler, {relation});
  parse_as(name, parse);
  wire::write_describe(backend_.outbox, wire::ObjectKind::kStatement, name);
  backend_.ledger.push({Kind::kDescribeStatement, Receiver::kPooler, session::Purpose::kNone,
                        static_cast<std::uint32_t>(slot)});
}

void BatchStatements::on_reply(const wire::Frame& reply) {
  using namespace wire::back;
  if (reply.type == kDataRow || reply.type == kParameterDescription ||
      reply.type == kRowDescription) {
    answers_ = chain(answers_, reply.bytes);
  }
}

bool BatchStatements::on_success(const session::Entry& entry) {
  if (entry.kind != Kind::kDescribeStatement) return true;
  const Digest answers = std::exchange(answers_, {});
  std::optional<Digest>& meaning = slots_[entry.tag].meaning;
  if (!meaning) meaning = answers;
  return *meaning == answers;
}

}  // namespace pgbraid::exec
