#include "pgbraid/session/ledger.h"

#include <algorithm>

#include "pgbraid/wire/protocol.h"

namespace pgbraid::session {
namespace {

bool changes_statements(const Entry& entry) {
  return entry.purpose == Purpose::kName || entry.purpose == Purpose::kNamedParse ||
         (entry.purpose == Purpose::kDescribe && entry.tag != 0);
}

bool is_result_data(char type) {
  using namespace wire::back;
  return type == kDataRow || type == kCopyData || type == kCopyDone || type == kCopyInResponse ||
         type == kCopyOutResponse;
}

}  // namespace

void Ledger::push(Entry entry) {
  if (size() == ring_.size()) grow();
  ++pushed_;
  if (changes_statements(entry)) last_change_ = pushed_;
  if (ends_group(entry.kind)) {
    sealed_ = pushed_;
    sealed_change_ = last_change_;
    skipping_ = false;
  }
  ring_[(pushed_ - 1) & (ring_.size() - 1)] = std::move(entry);
}

Entry Ledger::pop() { return std::move(ring_[popped_++ & (ring_.size() - 1)]); }

void Ledger::grow() {
  std::vector<Entry> larger(std::max<std::size_t>(16, ring_.size() * 2));
  for (std::uint64_t i = popped_; i < pushed_; ++i) {
    larger[i & (larger.size() - 1)] = std::move(ring_[i & (ring_.size() - 1)]);
  }
  ring_ = std::move(larger);
}

Ledger::Match Ledger::match(char type) const {
  using namespace wire::back;
  if (empty()) return Match::kMismatch;
  const Kind kind = head().kind;
  if (type == kErrorResponse) return ends_group(kind) ? Match::kPart : Match::kError;
  if (type == kReadyForQuery) return ends_group(kind) ? Match::kLast : Match::kMismatch;

  const auto verdict = [](bool last, bool part) {
    if (last) return Match::kLast;
    return part ? Match::kPart : Match::kMismatch;
  };
  const bool completes = type == kCommandComplete || type == kEmptyQueryResponse;
  switch (kind) {
    case Kind::kParse:
      return verdict(type == kParseComplete, false);
    case Kind::kBind:
      return verdict(type == kBindComplete, false);
    case Kind::kClose:
      return verdict(type == kCloseComplete, false);
    case Kind::kDescribeStatement:
      return verdict(type == kRowDescription || type == kNoData, type == kParameterDescription);
    case Kind::kDescribePortal:
      return verdict(type == kRowDescription || type == kNoData, false);
    case Kind::kExecute:
      return verdict(completes || type == kPortalSuspended, is_result_data(type));
    case Kind::kQuery:
      return verdict(false, completes || type == kRowDescription || is_result_data(type));
    case Kind::kFunctionCall:
      return verdict(false, type == kFunctionCallResponse);
    case Kind::kSync:
      break;
  }
  return Match::kMismatch;
}

void Ledger::skip_to_sync(std::vector<Entry>& skipped) {
  while (!empty() && head().kind != Kind::kSync) skipped.push_back(pop());
  std::reverse(skipped.begin(), skipped.end());
  skipping_ = empty();
}

}  // namespace pgbraid::session
