#include "pgbraid/catalog/classifier.h"

#include <algorithm>
#include <utility>

#include "builtins.h"
#include "graph.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::catalog {
namespace {

// The size limit of each of the cache's two generations.
constexpr std::size_t kGenerationBytes = std::size_t{4} << 20U;
constexpr std::size_t kEntryBytes = 512;

constexpr sql::Effects kLastingEffects =
    sql::effect::kSettings | sql::effect::kAnySetting | sql::effect::kLocks | sql::effect::kTemp |
    sql::effect::kCursors | sql::effect::kListen | sql::effect::kPrepared | sql::effect::kSeed |
    sql::effect::kImmovable | sql::effect::kReleases;

// The effects that a standby refuses, or that would tie the client to that standby.
constexpr sql::Effects kPrimaryOnlyEffects =
    ~(sql::effect::kLocalSettings | sql::effect::kSettings);

bool needs_relation(sql::Uses uses) {
  // A WITH query hides a relation of its name from reads only.
  const bool hidden = (uses & sql::use::kWithQuery) != 0 && (uses & sql::use::kWrite) == 0;
  return (uses & sql::use::kRelation) != 0 && !hidden;
}

bool needs_data(std::string_view name, sql::Uses uses) {
  if ((uses & sql::use::kCall) != 0 && is_data_function(name)) return true;
  return needs_relation(uses) && ((uses & sql::use::kWrite) != 0 || !is_schema_catalog(name));
}

bool depends_on_catalog(const sql::References& references) {
  const auto universal = [](const auto& entry) {
    const auto& [name, uses] = entry;
    if ((uses & ~(sql::use::kMaybeCall | sql::use::kCall)) != 0) return false;
    return uses != 0 ? is_universal_function(name) : is_universal_type(name);
  };
  return references.opaque ||
         !std::all_of(references.names.begin(), references.names.end(), universal);
}

bool lacks_names(const sql::References& references, const DependencyGraph& graph) {
  return std::any_of(references.names.begin(), references.names.end(), [&](const auto& entry) {
    const auto& [name, uses] = entry;
    const DependencyGraph::Exists exists = graph.find(NameUse::kName, name).exists;
    if (needs_relation(uses) && exists != DependencyGraph::Exists::kRelation) return true;
    return (uses & sql::use::kCall) != 0 && exists == DependencyGraph::Exists::kNothing &&
           graph.find(NameUse::kCall, name).exists == DependencyGraph::Exists::kNothing;
  });
}

std::vector<std::string> relations_among(const sql::References& references,
                                         const DependencyGraph& graph) {
  std::vector<std::string> relations;
  for (const auto& [name, uses] : references.names) {
    if (graph.find(NameUse::kName, name).exists == DependencyGraph::Exists::kRelation)
      relations.push_back(sql::quote_identifier(name));
  }
  std::sort(relations.begin(), relations.end());
  return relations;
}

ReachableEffects reach_of(const sql::Reading& reading, const Snapshot* snapshot, bool dependent) {
  ReachableEffects reach = own_reach(reading);
  if (snapshot == nullptr) {
    for (const auto& [name, uses] : reading.references.names) {
      if (!dependent && uses != 0) reach.merge(builtin_reach(name));
    }
    return reach;
  }
  const DependencyGraph& graph = snapshot->graph();
  for_each_use(reading.references, [&](NameUse use_kind, const std::string& name) {
    if (dependent || use_kind != NameUse::kAnywhere) reach.merge(graph.find(use_kind, name).reach);
  });
  if (reading.references.opaque) reach.merge(graph.find(NameUse::kEvent).reach);
  if ((reach.effects & sql::effect::kNextval) != 0 && graph.caches_sequences &&
      (reach.traits & (trait::kCachedSequence | trait::kAnySequence)) != 0) {
    reach.effects |= sql::effect::kCachedNextval;
  }
  return reach;
}

Verdict judge(std::string_view text, sql::Dialect dialect, const Snapshot* snapshot, bool current) {
  sql::Reading reading = sql::read_text(text, dialect);
  const sql::References& references = reading.references;
  const bool dependent = depends_on_catalog(references);
  ReachableEffects reach = reach_of(reading, snapshot, dependent);
  const auto has = [&](Traits traits) { return (reach.traits & traits) != 0; };

  Verdict verdict{std::move(reading.analysis)};
  verdict.effects = reach.effects;
  verdict.reached_settings = std::move(reach.settings);
  verdict.reaches_hidden_setting = has(trait::kHiddenSetting);
  verdict.primary_only = has(trait::kPrimaryOnly) || (reach.effects & kPrimaryOnlyEffects) != 0;
  verdict.wrong_on_standby = has(trait::kWrongOnStandby);
  verdict.names_missing =
      snapshot != nullptr && (references.incomplete || lacks_names(references, snapshot->graph()));
  // A snapshot has no temporary objects, though it may have others of the same name.
  if (snapshot == nullptr ? dependent : verdict.names_missing || references.names_temp)
    return verdict;

  verdict.runs_code = has(trait::kOpaque);
  if ((reach.effects & kLastingEffects) != 0) {
    verdict.kind = Class::kStateful;
  } else {
    verdict.kind = verdict.runs_code ? Class::kOpaque : Class::kInert;
  }
  const auto& commands = verdict.analysis.commands;
  const bool pure = verdict.kind == Class::kInert && reach.effects == 0 &&
                    !has(trait::kOwnTransaction) && !commands.empty() &&
                    std::all_of(commands.begin(), commands.end(), [](const sql::Command& command) {
                      return command.verb == sql::Verb::kRead;
                    });
  verdict.batchable = pure && commands.size() == 1;
  verdict.standby_safe = pure && !has(trait::kPrimaryOnly);
  verdict.table_free =
      !has(trait::kOpaque | trait::kUserFunction) &&
      std::none_of(references.names.begin(), references.names.end(),
                   [](const auto& entry) { return needs_data(entry.first, entry.second); });
  if (dependent && !current) {
    verdict.was_standby_safe = verdict.standby_safe;
    verdict.kind = Class::kUnknown;
    verdict.runs_code = true;
    verdict.batchable = verdict.standby_safe = false;
  }
  verdict.reads_partitions = has(trait::kPartitions);
  verdict.plan_keeps = verdict.batchable && snapshot != nullptr && current &&
                       !has(trait::kRowSecurity | trait::kUserFunction);
  if (verdict.plan_keeps) verdict.relations = relations_among(references, snapshot->graph());
  return verdict;
}

// A verdict that depends on literals is cached only when its text comes a second time.
bool seen_lately(Digest text) {
  thread_local std::vector<std::uint32_t> seen(std::size_t{1} << 15U);
  const auto mark = static_cast<std::uint32_t>(text.high);
  return std::exchange(seen[text.low % seen.size()], mark) == mark;
}

// Roughly the memory that a verdict holds.
std::size_t weight_of(const Verdict& verdict) {
  std::size_t bytes =
      (verdict.reached_settings.size() + verdict.relations.size()) * 2 * sizeof(std::string);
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

  const Digest shape = sql::shape_of(text, dialect);
  const Digest key{shape.low + (current ? 0 : 1), shape.high};
  const auto* const by_shape = recall(key);
  if (by_shape != nullptr && *by_shape != nullptr) {
    auto verdict = *by_shape;
    if (recurs && seen_lately(exact)) remember(exact, verdict);
    return verdict;
  }
  const bool shape_known = by_shape != nullptr;

  if (!recurs) exact = text_key();
  if (const auto* const by_text = recall(exact)) return *by_text;

  auto verdict = std::make_shared<Verdict>(judge(text, dialect, snapshot, current));
  verdict->shape = shape;
  if (verdict->analysis.literal_bound && !shape_known) remember(key, nullptr);
  if (!verdict->analysis.literal_bound) {
    remember(key, verdict);
  } else if (seen_lately(exact)) {
    remember(exact, verdict);
  }
  return verdict;
}

}  // namespace pgbraid::catalog
