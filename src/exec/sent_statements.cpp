#include "pgbraid/exec/sent_statements.h"

namespace pgbraid::exec {

bool is_preamble(const catalog::Verdict* verdict) {
  using sql::Verb;
  const Verb verb = verdict == nullptr ? Verb::kOther : session::sole_verb(*verdict);
  return verb == Verb::kBegin || verb == Verb::kSet || verb == Verb::kSetConfig ||
         verb == Verb::kSavepoint;
}

void SentStatements::append(Statement statement) {
  if (counted_ == sent_.size() || counted_ >= kMostKept) {
    sent_.erase(sent_.begin(), sent_.begin() + static_cast<std::ptrdiff_t>(counted_));
    answered_ -= std::exchange(counted_, 0);
  }
  sent_.push_back(std::move(statement));
}

void SentStatements::bind_named(std::string_view portal, const session::VerdictRef& verdict) {
  constexpr std::size_t kMostPortals = 8;
  if (named_.size() == kMostPortals) named_.pop_back();
  named_.emplace(named_.begin(), session::significant(portal), verdict);
}

session::VerdictRef SentStatements::find_named(std::string_view portal) const {
  for (const auto& [name, verdict] : named_) {
    if (name == session::significant(portal)) return verdict;
  }
  return nullptr;
}

// The server holds its results back until the request ends, so a BEGIN may look unanswered for as
// long as the statement behind it runs.
const catalog::Verdict* SentStatements::current() const {
  if (!any_sent_) return nullptr;
  std::size_t place = std::min(answered_, sent_.size() - 1);
  while (place + 1 < sent_.size() && is_preamble(sent_[place].verdict.get())) ++place;
  return sent_[place].verdict.get();
}

}  // namespace pgbraid::exec
