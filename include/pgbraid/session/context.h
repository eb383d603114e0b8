#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "pgbraid/catalog/classifier.h"
#include "pgbraid/session/accepted_settings.h"
#include "pgbraid/session/client_session.h"
#include "pgbraid/session/code_survey.h"
#include "pgbraid/session/known_parses.h"
#include "pgbraid/session/known_support.h"
#include "pgbraid/stats/counters.h"

namespace pgbraid::session {

struct Options {
  bool pin_temp_objects = true;
  bool simple_queries = true;
  std::size_t max_copies = 200;
  std::size_t max_statements = 0;  // These three are per client; 0 is no limit.
  std::size_t max_settings = 0;
  std::size_t max_channels = 0;
  std::size_t max_query_statements = 0;
  std::size_t max_statement_size = SIZE_MAX;
  std::size_t max_packet_size = SIZE_MAX;
  Duration longest_replica_lag{};
  bool hostile_clients = false;  // A client may try to take over the statements that others run.
};

// What a pool's workers have learnt together.
struct PoolFacts {
  KnownParses parses;
  KnownSupport support;

  std::atomic<bool> reads_lastval{false};  // Or currval.
  std::atomic<bool> reads_currval{false};
  std::atomic<int> sequence_saves{0};       // Stops counting once past the trial.
  std::atomic<int> fruitless_saves{0};      // Likewise: those after a read that had drawn nothing.
  std::atomic<bool> lacks_plpgsql{false};   // The server has refused to run a DO block.
  std::atomic<bool> reads_channels{false};  // A client has called pg_listening_channels().
  std::atomic<bool> uses_temp{false};       // A client may have used a temporary table.
  // When the last check was sent that found a backend's tripwire quiet, and the last that did not.
  std::atomic<Time> tripwire_quiet_at{};
  std::atomic<Time> tripwire_fired_at{};
};

// The Statement::parse_key of a Parse under these settings.
[[nodiscard]] Digest parse_key(std::string_view text, std::string_view types,
                               const Settings& settings);

// What kind of custom setting a name has proved to be.
enum class Custom : std::uint8_t {
  kPlaceholder,  // Any value is accepted.
  kExtension,    // Anyone may set it, but values are checked.
};

// What sessions of one pool on one worker share.
struct Context {
  Options options;
  catalog::Classifier* classifier = nullptr;
  stats::Counters* counters = nullptr;
  PoolFacts* facts = nullptr;
  // The latest snapshot, and whether it may be relied on at this moment.
  std::shared_ptr<const catalog::Snapshot> snapshot;
  bool snapshot_current = false;
  std::uint64_t catalog_changes = 0;  // While it may not: how much DDL has been seen.
  Time snapshot_since;                // When this worker first had it.
  Time snapshot_confirmed_at;         // When the last check that found it true began.
  Time now;                           // As of the last time that the above were brought up to date.
  // The owner clears these two. The first is set when a text names something that the snapshot
  // lacks.
  bool snapshot_doubted = false;
  bool tripwire_needs_check =
      false;  // One has fired, or can only be proven by a check of the catalog.

  NameTable<Custom> customs;
  CodeSurvey survey;
  AcceptedSettings accepted_settings;
  // For the shapes that one transaction ran: the sequences that it was seen to advance.
  absl::flat_hash_map<Digest, std::vector<std::uint32_t>> sequences_of;

  [[nodiscard]] std::uint64_t snapshot_version() const {
    return snapshot_current ? snapshot->version() : 0;
  }
  // Classifies `text` unless `memo` holds its verdict under the present snapshot.
  const catalog::Verdict& classify(Classified& memo, std::string_view text, sql::Dialect dialect);
  const catalog::Verdict& classify(Statement& statement) {
    return classify(statement.classified, statement.text, statement.dialect);
  }

  [[nodiscard]] bool folds_settings() const { return !snapshot || snapshot->folds_settings(); }
  [[nodiscard]] Digest environment(const Settings& settings) const {
    return settings.environment(folds_settings());
  }
  [[nodiscard]] bool is_placeholder(std::string_view name) const;
  void learn_custom(std::string_view name, Custom kind);

  // Remembers how a server in that database has described a statement, until the catalog changes.
  void note_parsed(const Statement& statement, const Description& description,
                   Digest database) const;
  // What a server would make of this Parse, if one has been seen to accept it; else null.
  [[nodiscard]] std::shared_ptr<const KnownParses::Known> known_parse(
      std::string_view text, std::string_view types, const ClientSession& client) const;

  // A blank statement, and a way to hand one back, so that unnamed statements allocate nothing.
  [[nodiscard]] StatementRef make_statement(std::string_view name, std::string_view text,
                                            std::string_view types, ClientSession& client);
  void replace_unnamed(ClientSession& client, StatementRef statement);

 private:
  std::vector<StatementRef> spare_statements_;
};

}  // namespace pgbraid::session
