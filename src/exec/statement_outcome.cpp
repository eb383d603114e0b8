#include "pgbraid/exec/statement_outcome.h"

namespace pgbraid::exec {

using namespace session;

namespace {

void settle_description(Statement& statement, Outcome outcome, VisitTracker& tracker,
                        bool translated) {
  const auto [client, backend, context, effects] = tracker.visit();
  const bool done = outcome == Outcome::kSucceeded;
  if (done) statement.described_in = context.snapshot_version();
  if (statement.unseen)
    statement.unseen->rejected = statement.shape == Statement::Shape::kUndescribed;
  if (outcome == Outcome::kChangedShape) context.facts->parses.forget();
  // A later description may be of a text that was parsed with the types of the first.
  if (done && statement.parse_key != Digest{} && !statement.from_sql &&
      tracker.resolves_names_as_usual() && !(translated && has_user_type(statement.types))) {
    context.note_parsed(statement, backend.last_description(), backend.database);
  }
  statement.parse_key = {};
}

}  // namespace

void settle_statement(Entry& entry, Outcome outcome, VisitTracker& tracker, bool translated) {
  const Visit visit = tracker.visit();
  const bool done = outcome == Outcome::kSucceeded;
  switch (entry.purpose) {
    case Purpose::kUnnamed:
      if (outcome != Outcome::kSkipped)
        visit.context.replace_unnamed(visit.client, done ? std::move(entry.statement) : nullptr);
      break;
    case Purpose::kName:
      if (!done) undo_statement(entry, visit.client);
      break;
    case Purpose::kTypesCheck:
      if (done) entry.statement->unseen.reset();
      break;
    case Purpose::kDescribe:
      settle_description(*entry.statement, outcome, tracker, translated);
      break;
    default:
      break;
  }
}

void undo_statement(const Entry& entry, ClientSession& client) {
  if (entry.purpose == Purpose::kName)
    client.put((entry.statement ? entry.statement : entry.previous)->name, entry.previous);
}

}  // namespace pgbraid::exec
