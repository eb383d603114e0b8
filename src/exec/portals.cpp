#include "pgbraid/exec/portals.h"

namespace pgbraid::exec {
namespace {

bool needs_attention(const catalog::Verdict& verdict) {
  const sql::Verb verb = session::sole_verb(verdict);
  return (verb != sql::Verb::kRead && verb != sql::Verb::kWrite) ||
         !verdict.analysis.commands.front().assignments.empty();
}

}  // namespace

bool Portals::steers_settings(const catalog::Verdict& verdict) {
  using sql::Verb;
  const Verb verb = session::sole_verb(verdict);
  return sql::may_undo_settings(verb) || verb == Verb::kSavepoint || verb == Verb::kResetAll ||
         verb == Verb::kDiscardAll || verb == Verb::kSet || verb == Verb::kSetConfig;
}

void Portals::bind(std::string_view portal, const session::VerdictRef& verdict) {
  const bool kept = verdict && needs_attention(*verdict);
  awaits_execute_ = kept && steers_settings(*verdict);
  may_be_open_ |= !portal.empty();
  if (portal.empty()) {
    unnamed_ = kept ? verdict : nullptr;
    unnamed_unrun_ = true;
  } else if (kept) {
    named_[session::significant(portal)] = verdict;
  } else {
    close(portal);
  }
}

session::VerdictRef Portals::find(std::string_view portal) const {
  if (portal.empty()) return unnamed_;
  const auto found = named_.find(session::significant(portal));
  return found == named_.end() ? nullptr : found->second;
}

void Portals::clear() {
  unnamed_.reset();
  end_transaction();
  awaits_execute_ = may_be_open_ = unnamed_unrun_ = false;
}

}  // namespace pgbraid::exec
