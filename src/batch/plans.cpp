#include "pgbraid/batch/plans.h"

#include <algorithm>

#include "pgbraid/sql/lexer.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::batch {
namespace {

using session::Kind;
using session::Receiver;

// A string gets its value when it is parsed, and that of 'now' or 'today' does not last.
bool has_strings(std::string_view text, sql::Dialect dialect) {
  sql::Lexer lexer(text, dialect);
  for (sql::Token token = lexer.next(); token.kind != sql::Token::Kind::kEnd;
       token = lexer.next()) {
    if (token.kind == sql::Token::Kind::kString) return true;
  }
  return false;
}

}  // namespace

void Plans::begin(std::uint64_t picture) {
  ++batch_;
  answers_ = {};
  if (picture != picture_ || backend_.wipes() != wipes_) distrust();
  picture_ = picture;
  wipes_ = backend_.wipes();
}

void Plans::distrust() {
  for (Slot& slot : slots_) slot.meaning.reset();
}

std::string_view Plans::place(Digest key, const session::Parse& parse,
                              const catalog::Verdict& verdict, sql::Dialect dialect) {
  const auto index = slot_for(key);
  if (!index) {
    parse_as("", parse);
    return "";
  }
  Slot& slot = slots_[*index];
  const std::string_view name = session::batch_statement_name(*index);
  if (std::exchange(slot.batch, batch_) == batch_) return name;
  if (slot.meaning) {
    ask_meaning(*index, "", parse, verdict);
    return name;
  }
  backend_.close_statement(name, {.receiver = Receiver::kBehalf});
  if (verdict.plan_keeps && !has_strings(parse.text, dialect)) {
    ask_meaning(*index, name, parse, verdict);
  } else {
    parse_as(name, parse);
  }
  return name;
}

// Many texts never come again, so one gets a slot only when it is seen a second time.
std::optional<std::size_t> Plans::slot_for(Digest key) {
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

void Plans::parse_as(std::string_view name, const session::Parse& parse) {
  wire::write_parse(backend_.outbox, name, parse.text, parse.types);
  backend_.ledger.push({Kind::kParse, Receiver::kBehalf});
}

// The names come first: if a table appears before the Parse, the next batch finds a difference.
void Plans::ask_meaning(std::size_t slot, std::string_view name, const session::Parse& parse,
                        const catalog::Verdict& verdict) {
  for (const std::string& relation : verdict.relations)
    backend_.run(session::Own::kFindRelation, Receiver::kPooler, {relation});
  parse_as(name, parse);
  wire::write_describe(backend_.outbox, wire::Target::kStatement, name);
  backend_.ledger.push({Kind::kDescribeStatement, Receiver::kPooler, session::Duty::kNone,
                        static_cast<std::uint32_t>(slot)});
}

void Plans::on_reply(const wire::Frame& reply) {
  using namespace wire::back;
  if (reply.type == kDataRow || reply.type == kParameterDescription ||
      reply.type == kRowDescription) {
    answers_ = chain(answers_, reply.bytes);
  }
}

bool Plans::on_success(const session::Entry& entry) {
  if (entry.kind != Kind::kDescribeStatement) return true;
  const Digest answers = std::exchange(answers_, {});
  std::optional<Digest>& meaning = slots_[entry.tag].meaning;
  if (!meaning) meaning = answers;
  return *meaning == answers;
}

}  // namespace pgbraid::batch
