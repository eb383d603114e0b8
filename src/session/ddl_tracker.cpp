#include "pgbraid/session/ddl_tracker.h"

#include "pgbraid/sql/references.h"
#include "pgbraid/wire/messages.h"

namespace pgbraid::session {

void DdlTracker::add(const sql::Redefinitions& redefinitions) {
  if (!redefined_) redefined_ = std::make_unique<sql::Redefinitions>();
  redefined_->add(redefinitions);
}

// The message may be in any language. IF NOT EXISTS has the code of the error that it avoids, and
// IF EXISTS has none, so it is known by the routine that reports it.
void DdlTracker::on_notice(std::string_view body) {
  if (!redefined_) return;
  const wire::Error notice = wire::read_error(body);
  if ((sql::is_among(notice.code, "42P06 42P07 42701 42710") &&
       notice.routine != "exec_stmt_raise") ||
      sql::is_among(notice.routine, "DropErrorMsgNonExistent does_not_exist_skipping")) {
    ++skipped_;
  }
}

const sql::Redefinitions* DdlTracker::redefined() const {
  const bool all_skipped = redefined_ && !other_notices_ && skipped_ >= redefined_->actions;
  return all_skipped ? nullptr : redefined_.get();
}

}  // namespace pgbraid::session
