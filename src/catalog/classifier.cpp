#include "pgbraid/catalog/classifier.h"

#include <algorithm>
#include <utility>

#include "judge.h"
#include "pgbraid/sql/shape_text.h"

namespace pgbraid::catalog {
namespace {

// The size limit of each of the cache's two generations.
constexpr std::size_t kGenerationBytes = std::size_t{4} << 20U;
constexpr std::size_t kEntryBytes = 512;

// A verdict that depends on literals is cached only when its text comes a second time.
bool seen_lately(Digest text) {
  thread_local std::vector<std::uint32_t> seen(std::size_t{1} << 15U);
  const auto mark = static_cast<std::uint32_t>(text.high);
  return std::exchange(seen[text.low % seen.size()], mark) == mark;
}

// Roughly the memory that a verdict holds.
std::size_t weight_of(const Verdict& verdict) {
  std::size_t bytes = (verdict.reached_settings.size() + verdict.relations.size() +
                       verdict.reads.size() + verdict.writes.size() + verdict.tables.size() +
                       (verdict.redefinitions ? verdict.redefinitions->names.size() : 0)) *
                      2 * sizeof(std::string);
  bytes += verdict.shape_text.size();
  bytes += verdict.read_by_code.size() * 2 * sizeof(std::string);
  for (const sql::Command& command : verdict.analysis.commands) {
    bytes += sizeof command + command.body.size() + command.modes.size();
    for (const std::string& type : command.parameter_types)
      bytes += sizeof(std::string) + type.size();
    for (const sql::Assignment& assignment : command.assignments) {
      bytes += sizeof assignment + assignment.name.text.size() + assignment.value.text.size();
    }
  }
  for (const sql::SequenceRead& read : verdict.analysis.sequence_reads) {
    bytes += sizeof read + read.argument.size();
  }
  return bytes;
}

}  // namespace

const std::shared_ptr<const Verdict>* Classifier::recall(Digest key) {
  if (const auto found = recent_.find(key); found != recent_.end()) return &found->second;
  auto old = older_.extract(key);
  if (old.empty()) return nullptr;
  remember(key, std::move(old.mapped()));
  return &recent_.find(key)->second;
}

void Classifier::remember(Digest key, std::shared_ptr<const Verdict> verdict) {
  const std::size_t bytes = kEntryBytes + (verdict != nullptr ? weight_of(*verdict) : 0);
  if (bytes > kGenerationBytes / 8) return;
  const Time now = Clock::now();
  if (recent_bytes_ + bytes > kGenerationBytes || now - recent_since_ >= generation_) {
    recent_since_ = now;
    older_ = std::exchange(recent_, {});
    by_shape_.clear();
    recent_bytes_ = 0;
  }
  recent_bytes_ += bytes;
  recent_[key] = std::move(verdict);
}

std::shared_ptr<const Verdict> Classifier::classify(std::string_view text, sql::Dialect dialect,
                                                    const Snapshot* snapshot, bool current) {
  const std::uint64_t version = snapshot != nullptr ? snapshot->version() : 0;
  if (version != snapshot_version_) {
    *this = Classifier(generation_);
    snapshot_version_ = version;
  }
  const auto text_key = [&] {
    const auto encoding = static_cast<std::uint64_t>(dialect.encoding);
    return chain({current ? 0U : 1U, 2 * encoding + (dialect.standard_strings ? 1 : 0)}, text);
  };
  // A text with parameters tends to come again just as it is, and then needs no lexing.
  const bool recurs = text.find('$') != std::string_view::npos;
  Digest exact = recurs ? text_key() : Digest{};
  if (const auto* const by_text = recurs ? recall(exact) : nullptr) return *by_text;

  const auto key_of = [current](Digest id) { return Digest{id.low + (current ? 0 : 1), id.high}; };
  const Digest key = key_of(sql::shape_key(text, dialect));
  const auto* const by_shape = recall(key);
  if (by_shape != nullptr && *by_shape != nullptr) {
    auto verdict = *by_shape;
    if (recurs && seen_lately(exact)) remember(exact, verdict);
    return verdict;
  }
  const bool shape_known = by_shape != nullptr;

  if (!recurs) exact = text_key();
  if (const auto* const by_text = recall(exact)) return *by_text;

  // The quick key misses a text that differs from a known one in its blanks or its case.
  const Digest shape = sql::shape_of(text, dialect);
  const auto alike = by_shape_.find(key_of(shape));
  if (auto verdict = alike != by_shape_.end() ? alike->second.lock() : nullptr) {
    remember(key, verdict);
    return verdict;
  }

  auto verdict = std::make_shared<Verdict>(judge(text, dialect, snapshot, current));
  verdict->shape = shape;
  sql::ShapeText shown = sql::shape_text(text, dialect);
  verdict->query_id = (shown.hides_word ? stable_digest(shown.text) : shape).low;
  verdict->shape_text = std::move(shown.text);
  if (verdict->analysis.literal_bound && !shape_known) remember(key, nullptr);
  if (!verdict->analysis.literal_bound) {
    remember(key, verdict);
    if (recent_.contains(key)) by_shape_[key_of(shape)] = verdict;
  } else if (seen_lately(exact)) {
    remember(exact, verdict);
  }
  return verdict;
}

}  // namespace pgbraid::catalog
