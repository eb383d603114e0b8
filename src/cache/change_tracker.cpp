#include "pgbraid/cache/change_tracker.h"

#include <algorithm>

namespace pgbraid::cache {

using namespace pgoutput;

Result<> ChangeTracker::take(const Message& message) {
  if (const auto* keepalive = std::get_if<Keepalive>(&message)) {
    if (!open_) position_ = std::max(position_, keepalive->position);
  } else if (const auto* relation = std::get_if<Relation>(&message)) {
    note_relation(*relation);
  } else if (const auto* begin = std::get_if<Begin>(&message)) {
    if (open_) return fail("the server began a transaction inside another");
    open_ = {begin->xid};
    open_has_ended_ = sampled_ && snapshot_.has_ended(begin->xid);
  } else if (std::holds_alternative<Irrelevant>(message)) {
    return {};
  } else if (!open_) {
    return fail("the server sent a change outside a transaction");
  } else if (const auto* change = std::get_if<RowChange>(&message)) {
    note_row_change(*change);
  } else if (const auto* truncate = std::get_if<Truncate>(&message)) {
    for (const Oid table : truncate->relations) {
      touch(all_rows(table));
      touch(unattributed_rows(table));
    }
  } else {
    position_ = std::max(position_, std::get<Commit>(message).end);
    if (!open_has_ended_ && !open_->scopes.empty()) unconfirmed_.push_back(std::move(*open_));
    open_.reset();
  }
  return {};
}

void ChangeTracker::note_relation(const Relation& relation) {
  const auto column = std::ranges::find(relation.columns, tenant_column_, &Relation::Column::name);
  tenant_columns_.erase(relation.oid);
  if (column == relation.columns.end()) return;
  tenant_columns_[relation.oid] = {static_cast<std::size_t>(column - relation.columns.begin()),
                                   column->in_identity};
}

// Unless the tenant column is in the replica identity, the server does not say whose a row was.
void ChangeTracker::note_row_change(const RowChange& change) {
  touch(all_rows(change.relation));
  const auto column = tenant_columns_.find(change.relation);
  if (column == tenant_columns_.end() ||
      (change.kind != RowChange::Kind::kInsert && !column->second.in_identity)) {
    return touch(unattributed_rows(change.relation));
  }
  if (change.before) touch_tenant(change.relation, *change.before, column->second.index);
  if (change.after) touch_tenant(change.relation, *change.after, column->second.index);
}

void ChangeTracker::touch_tenant(Oid table, const Tuple& row, std::size_t column) {
  const Tuple::Value value = row.at(column);
  if (value.kind == Tuple::Value::Kind::kText) touch(tenant_rows(table, value.text));
  if (value.kind == Tuple::Value::Kind::kNotSent) touch(unattributed_rows(table));
}

void ChangeTracker::touch(Scope scope) {
  log_.stamp(scope, log_.latest() + (open_has_ended_ ? 0 : 1));
  if (open_ && !open_has_ended_) open_->scopes.insert(scope);
}

// The stamps move before the clock does, or a read could be sent in between and seem to have them.
void ChangeTracker::note_sample(TransactionSnapshot snapshot) {
  snapshot_ = std::move(snapshot);
  sampled_ = true;
  const auto has_ended = [this](const Transaction& transaction) {
    if (snapshot_.has_ended(transaction.xid)) return true;
    for (const Scope scope : transaction.scopes) log_.stamp(scope, log_.latest() + 2);
    return false;
  };
  std::erase_if(unconfirmed_, has_ended);
  if (open_) open_has_ended_ = has_ended(*open_);
  log_.advance();
}

}  // namespace pgbraid::cache
