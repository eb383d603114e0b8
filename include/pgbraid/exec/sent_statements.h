#pragma once

#include <span>
#include <string>
#include <vector>

#include "pgbraid/session/statement.h"

namespace pgbraid::exec {

// The number at the end of a CommandComplete, as in "INSERT 0 5"; zero if there is none. `bytes`
// must end with that message.
[[nodiscard]] inline std::uint64_t rows_in_tag(std::string_view bytes) {
  std::uint64_t rows = 0;
  std::uint64_t unit = 1;
  for (std::size_t end = bytes.size(); end > 1; --end, unit *= 10) {
    const auto digit = static_cast<unsigned>(bytes[end - 2] - '0');
    if (digit > 9) break;
    rows += unit * digit;
  }
  return rows;
}

// The client's statements that a Relay has sent, with their results so far, until they are counted.
//
// Invariant: counted_ <= answered_ <= sent_.size(). The server answers them in order.
class SentStatements {
 public:
  struct Statement {
    session::VerdictRef verdict;  // Null for the Execute of a portal that is not remembered.
    std::uint32_t request = 0;
    // Of an Execute. A simple query, which may have several results, has kSimple.
    std::int32_t row_limit = 0;
    std::uint64_t rows = 0;
  };
  static constexpr std::int32_t kSimple = -1;

  // Some statements of one request, and the place of the one that failed or was cut short.
  struct Finished {
    std::span<const Statement> statements;
    const Statement* failed = nullptr;
  };

  void on_query(const session::VerdictRef& verdict) { add(verdict, kSimple); }
  void on_bind(std::string_view portal, const session::VerdictRef& verdict) {
    if (!portal.empty()) return bind_named(portal, verdict);
    unnamed_ = verdict;
  }
  void on_execute(std::string_view portal, std::int32_t row_limit) {
    if (!portal.empty()) return add(find_named(portal), std::max(row_limit, 0));
    row_limit > 0 ? add(unnamed_, row_limit) : add(std::move(unnamed_), 0);
  }
  void on_request_sent() { ++requests_sent_; }
  void on_request_over() { ++requests_over_; }
  // The server has sent a CommandComplete, an EmptyQueryResponse or a PortalSuspended.
  void on_result(std::uint64_t rows, bool suspended) {
    if (answered_ == sent_.size()) return;
    Statement& statement = sent_[answered_];
    statement.rows += suspended ? static_cast<std::uint64_t>(statement.row_limit) : rows;
    if (statement.row_limit != kSimple) ++answered_;
  }

  // Each of these three gives a statement once. The result is valid until another is sent.

  // Those of the request that is just over, without the ones that the server has skipped.
  [[nodiscard]] Finished take_request(bool failed) {
    std::size_t end = answered_;
    while (end < sent_.size() && static_cast<std::int32_t>(requests_over_ - sent_[end].request) > 0)
      ++end;
    return take(failed ? std::min(end, answered_ + 1) : end, end, failed);
  }
  // Those that have been answered in a request that goes on.
  [[nodiscard]] Finished take_answered() { return take(answered_, answered_, false); }
  // Those that have been begun, when the visit is broken off.
  [[nodiscard]] Finished take_begun() {
    return take(std::min(sent_.size(), answered_ + 1), sent_.size(), answered_ < sent_.size());
  }
  // Whether a long pipeline has piled up so many that take_answered() is due.
  [[nodiscard]] bool many_answered() const { return answered_ - counted_ >= kMostKept; }

  // The statement that the server is at, or else the last one; null if there is none.
  [[nodiscard]] const catalog::Verdict* current() const;
  // Forgets the last visit's, but keeps their storage.
  void clear() {
    counted_ = answered_ = sent_.size();
    requests_over_ = requests_sent_;
    any_sent_ = false;
    if (unnamed_) unnamed_.reset();
    if (!named_.empty()) named_.clear();
  }

 private:
  static constexpr std::size_t kMostKept = 256;

  // Most requests have one statement, which takes the place of the last.
  template <typename Ref>
  void add(Ref&& verdict, std::int32_t row_limit) {
    any_sent_ = true;
    if (counted_ != 1 || sent_.size() != 1)
      return append({std::forward<Ref>(verdict), requests_sent_, row_limit});
    Statement& only = sent_.front();
    only.verdict = std::forward<Ref>(verdict);
    only.request = requests_sent_;
    only.row_limit = row_limit;
    only.rows = counted_ = answered_ = 0;
  }
  void append(Statement statement);
  void bind_named(std::string_view portal, const session::VerdictRef& verdict);
  [[nodiscard]] session::VerdictRef find_named(std::string_view portal) const;
  [[nodiscard]] Finished take(std::size_t end, std::size_t next, bool failed) {
    const std::span<const Statement> taken(sent_.data() + counted_, end - counted_);
    counted_ = answered_ = next;
    return {taken, failed && !taken.empty() ? &taken.back() : nullptr};
  }

  session::VerdictRef unnamed_;  // Of the unnamed portal, while it may have rows left.
  std::vector<std::pair<std::string, session::VerdictRef>> named_;  // The latest few, newest first.
  std::vector<Statement> sent_;
  std::size_t counted_ = 0;
  std::size_t answered_ = 0;
  std::uint32_t requests_sent_ = 0;
  std::uint32_t requests_over_ = 0;
  bool any_sent_ = false;  // In this visit.
};

// Whether it only begins a transaction or sets it up, and so takes the server no time to speak of.
[[nodiscard]] bool is_preamble(const catalog::Verdict* verdict);

}  // namespace pgbraid::exec
