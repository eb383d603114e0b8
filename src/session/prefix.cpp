#include "pgbraid/session/prefix.h"

#include <fmt/format.h>

#include <array>
#include <random>

#include "pgbraid/session/text_only.h"
#include "pgbraid/sql/quote.h"
#include "pgbraid/sql/words.h"

namespace pgbraid::session {
namespace {

using stats::Count;

// Writes the set_config calls that turn one set of settings into another.
//
// A role may not be allowed what the login role is, and a change of session authorization clears
// the role. So both are reset first, and set again last, in that order.
class SettingsChange {
 public:
  SettingsChange(Backend& backend, const Settings& to, bool local)
      : backend_(backend), base_(backend.defaults->base()), to_(to), local_(local) {}

  // `from` lies over the base, or with null there is nothing at all, not even the base.
  void write(const Settings* from) {
    from_ = from;
    if (from == nullptr) {
      for (const Setting& setting : base_.all()) {
        if (to_.find(setting.name) == nullptr) change(setting.name);
      }
    } else {
      for (const Setting& setting : from->all()) {
        if (setting.value && to_.find(setting.name) == nullptr) change(setting.name);
      }
    }
    for (const Setting& setting : to_.all()) {
      const Setting* before = from == nullptr ? nullptr : from->find(setting.name);
      if (before == nullptr || *before != setting) change(setting.name);
    }
    flush();
    if (!identity_dropped_ && from != nullptr) return;
    for (const auto name : {kSessionAuthorization, kRole}) {
      if (const auto value = wanted(name)) set(name, value);
    }
  }

 private:
  [[nodiscard]] wire::Value wanted(std::string_view name) const {
    const auto value = to_.value(name);
    return value ? value : base_.value(name);
  }

  void change(std::string_view name) {
    // A batch has timeouts of its own, and its reads use no temporary table.
    if (local_ && !is_custom(name) && (name == kTempBuffers || name.ends_with("_timeout"))) return;
    if (backend_.defaults->is_privileged_base(name) && !to_.value(name)) {
      backend_.reuse.require_close("a privileged setting from its login could not be put back");
      return;
    }
    // Anyone may set most settings. One that is not listed may be an extension's, for superusers.
    const Access access = backend_.defaults->access(name);
    if (is_identity(name) || access == Access::kSuperuser ||
        (access == Access::kUnlisted && backend_.defaults->superuser())) {
      drop_identity();
    }
    if (!is_identity(name)) set(name, wanted(name));
  }

  void drop_identity() {
    if (std::exchange(identity_dropped_, true) || from_ == nullptr) return;
    const auto has = [this](std::string_view name) {
      return from_->value(name) || base_.value(name);
    };
    if (has(kSessionAuthorization)) set(kSessionAuthorization, std::nullopt);
    if (has(kSessionAuthorization) || has(kRole)) set(kRole, std::nullopt);
  }

  // A batch may change a tenant and a user for each of its reads, so those go two to a statement.
  void set(std::string_view name, wire::Value value) {
    if (!local_ || !is_custom(name)) {
      flush();
      backend_.run(local_ ? Own::kSetLocal : Own::kSet, Receiver::kPrefix, {name, value});
    } else if (const auto first = std::exchange(unsent_, {})) {
      backend_.run(Own::kSetLocalPair, Receiver::kPrefix,
                   {first->first, first->second, name, value});
    } else {
      unsent_ = {name, value};
    }
  }

  void flush() {
    if (const auto last = std::exchange(unsent_, {}))
      backend_.run(Own::kSetLocal, Receiver::kPrefix, {last->first, last->second});
  }

  Backend& backend_;
  const Settings& base_;
  const Settings& to_;
  const Settings* from_ = nullptr;
  bool local_;
  bool identity_dropped_ = false;
  std::optional<std::pair<std::string_view, wire::Value>> unsent_;
};

// Closes the statements that stand under a name which means something else to this visitor.
void close_foreign_statements(Backend& backend, const ClientSession* client) {
  auto& literals = backend.state.named_statements;
  for (auto literal = literals.begin(); literal != literals.end();) {
    const Statement* own = client == nullptr ? nullptr : client->statement(literal->first).get();
    if (own != nullptr && own->serial == literal->second) {
      ++literal;
      continue;
    }
    backend.close_statement(literal->first, {.receiver = Receiver::kPrefix});
    literals.erase(literal++);
  }
}

void write_scrub(Backend& backend) {
  const ServerSupport support = backend.defaults->support();
  const auto run = [&backend](Own step) { backend.run(step, Receiver::kPrefix); };
  const auto has_identity = [](const Settings& settings) {
    return settings.value(kRole) || settings.value(kSessionAuthorization);
  };
  const bool light = backend.reuse.light_scrub_suffices();
  if (!light) {
    backend.suspend_timeouts(Receiver::kPrefix);  // Dropping temporary tables may take long.
    run(Own::kCloseAll);
  }
  if (!light || has_identity(*backend.state.settings) || has_identity(backend.defaults->base())) {
    run(Own::kResetAuthorization);
    run(Own::kResetRole);
  }
  run(Own::kResetAll);
  if (!light && support.has(Feature::kChannels)) run(Own::kUnlistenAll);
  if (!light) run(Own::kDiscardTemp);
  if (!support.has(Feature::kUnlock)) return;
  // Nothing resets a seed, and with a known one the next client's random() would be known too.
  thread_local std::mt19937_64 random(std::uint64_t{std::random_device{}()} << 32 |
                                      std::random_device{}());
  fmt::memory_buffer seed;
  fmt::format_to(std::back_inserter(seed), "{}", std::uniform_real_distribution(-1.0, 1.0)(random));
  backend.run(Own::kUnlockAndReseed, Receiver::kPrefix,
              {std::string_view(seed.data(), seed.size())});
}

}  // namespace

bool write_prefix(Backend& backend, const PrefixTarget& target, Context& context) {
  BackendState& state = backend.state;
  const VisitId before = std::exchange(state.last_visit, target.visit);
  // Only a client that has been nowhere else since may find what it left.
  const bool continues = target.client != nullptr && before.client == target.visit.client &&
                         before.number + 1 == target.visit.number;
  if (before.client != target.visit.client) state.unnamed = 0;
  if (!backend.defaults->support().has(Feature::kOwnSql)) {
    close_foreign_statements(backend, target.client);
    return write_plain_settings(backend, target.settings);
  }

  const bool discard_plans = state.plans && !continues && target.client != nullptr &&
                             *state.plans != context.environment(*target.settings);
  // The tripwire's plan is discarded with the others.
  const bool scrub = (backend.reuse.needs_scrub() && !continues) || (target.check && discard_plans);
  const bool check = target.check && !scrub;
  const bool from_nothing = scrub || (state.base_lost && !backend.defaults->base().all().empty());
  const bool replay = from_nothing || state.settings->id() != target.settings->id();
  const bool close_literals =
      state.named_statements.size() > (continues ? target.client->statement_count() : 0);
  if (!replay && !discard_plans && !close_literals && !target.discard_sequences &&
      !target.show_channels && !check) {
    return false;
  }

  backend.run(Own::kBeginReadCommitted, Receiver::kPrefix);
  if (close_literals) close_foreign_statements(backend, target.client);
  if (scrub) {
    write_scrub(backend);
    backend.reuse.note_scrubbed();
    backend.tripwire.note_scrubbed();
    context.counters->add(Count::kScrubs);
  }
  if (target.discard_sequences) {
    backend.run(Own::kDiscardSequences, Receiver::kPrefix);
    backend.forget_sequences();
  }
  if (discard_plans) {
    backend.run(Own::kDiscardPlans, Receiver::kPrefix);
    state.plans.reset();
    ++state.plan_discards;
    backend.tripwire.disarm();
    // They may have been parsed under settings that are no longer their client's.
    for (auto& [name, serial] : state.named_statements) serial = 0;
    state.unnamed = 0;
  }
  if (replay) {
    SettingsChange(backend, *target.settings, false)
        .write(from_nothing ? nullptr : state.settings.get());
    if (!scrub || !target.settings->all().empty()) context.counters->add(Count::kReplays);
    state.settings = target.settings;
    state.base_lost = false;
  }
  if (target.show_channels) {
    for (const std::string& channel : target.client->extras->channels) {
      backend.run_once("LISTEN " + sql::quote_identifier(channel), {.receiver = Receiver::kPrefix});
    }
  }
  // It comes last, so that a scrub makes up for all that its failure undoes.
  if (check && target.check) backend.tripwire.check(*target.check, *state.settings, context);
  backend.run(Own::kCommit, Receiver::kPrefix, {}, Purpose::kEndPrefix);
  return true;
}

void write_local_changes(Backend& backend, const Settings& from, const Settings& to) {
  SettingsChange(backend, to, true).write(&from);
}

// BEGIN goes with no Sync, so that if it fails the statement behind it cannot commit on its own.
void write_deferred(Backend& backend, const Deferred& transaction, bool failed, bool selects_next) {
  const Entry entry{.receiver = failed ? Receiver::kDiscard : Receiver::kClientOnError};
  transaction.begin.empty() ? backend.run(Own::kBegin, entry.receiver)
                            : backend.run_once(transaction.begin, entry);

  std::span<const Setting> locals = transaction.locals();
  const auto write_locals = [&](std::size_t until) {
    while (transaction.locals().size() - locals.size() < until) {
      const Setting& local = locals.front();
      locals = locals.subspan(1);
      // set_config is quicker, but takes the snapshot that a SET TRANSACTION must precede.
      if ((selects_next || transaction.has_snapshot) && !transaction.has_unchecked_setting &&
          backend.defaults->support().has(Feature::kOwnSql)) {
        backend.run(Own::kSetLocal, entry.receiver, {local.name, local.value});
      } else {
        backend.run_once(set_statement(local.name, local.value.value_or(""), true), entry);
      }
    }
  };
  for (const Deferred::Savepoint& savepoint : transaction.savepoints()) {
    write_locals(savepoint.locals);
    backend.run_once("SAVEPOINT " + sql::quote_identifier(savepoint.name), entry);
  }
  write_locals(transaction.locals().size());
  if (transaction.has_snapshot && !selects_next) backend.run(Own::kTakeSnapshot, entry.receiver);
  if (!failed) return;
  backend.provoke_error(entry);
  backend.sync(Receiver::kDiscard);
}

std::string set_statement(std::string_view name, std::string_view value, bool local,
                          Quoting quoting) {
  const bool plain = quoting == Quoting::kPlain;
  const auto quote = [plain](std::string_view bytes) {
    const std::string quoted = quote_server_bytes(bytes);
    return quoted.substr(plain && quoted.find('\\') == std::string::npos ? 1 : 0);
  };
  std::string values = quote(value);
  // SET takes each item of these lists as a value of its own, and quotes it again.
  if (name == kSearchPath || name == "temp_tablespaces" || name.ends_with("_preload_libraries")) {
    if (const auto items = sql::split_identifier_list(value); items && !items->empty()) {
      values.clear();
      for (const std::string& item : *items) {
        values.append(values.empty() ? "" : ", ").append(quote(item));
      }
    }
  }
  return fmt::format("SET {}{} TO {}", local ? "LOCAL " : "",
                     plain && std::ranges::all_of(name, sql::is_word_byte)
                         ? std::string(name)
                         : sql::quote_identifier(name),
                     values);
}

std::vector<std::string> restorations(const sql::Command& command, const Settings& baseline,
                                      const Settings& base) {
  std::vector<std::string> statements;
  const auto restore = [&](std::string_view name, bool local) {
    const auto value = baseline.value(name) ? baseline.value(name) : base.value(name);
    if (value) statements.push_back(set_statement(name, *value, local));
  };
  const auto restore_identity = [&](bool local) {
    restore(kSessionAuthorization, local);
    restore(kRole, local);
  };

  if (command.verb == sql::Verb::kResetAll || command.verb == sql::Verb::kDiscardAll) {
    const SettingsRef all = base.with(baseline.all());
    for (const Setting& setting : all->all()) {
      if (!is_identity(setting.name)) restore(setting.name, false);
    }
    if (command.verb == sql::Verb::kDiscardAll) restore_identity(false);
    // DISCARD ALL commits at once, so no later failure may undo these.
    if (command.verb == sql::Verb::kDiscardAll && !statements.empty()) {
      statements.insert(statements.begin(), "BEGIN");
      statements.emplace_back("COMMIT");
    }
  }
  for (const sql::Assignment& assignment : command.assignments) {
    if (assignment.value.kind != sql::Operand::Kind::kDefault) continue;
    if (assignment.name.text == kSessionAuthorization) {
      restore_identity(assignment.local);
    } else {
      restore(assignment.name.text, assignment.local);
    }
  }
  return statements;
}

}  // namespace pgbraid::session
