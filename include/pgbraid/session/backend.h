#pragma once

#include <bitset>
#include <initializer_list>
#include <string>
#include <vector>

#include "pgbraid/base/name_table.h"
#include "pgbraid/base/result.h"
#include "pgbraid/session/client_session.h"
#include "pgbraid/session/copies.h"
#include "pgbraid/session/defaults.h"
#include "pgbraid/session/ledger.h"
#include "pgbraid/session/own_sql.h"
#include "pgbraid/session/reuse.h"
#include "pgbraid/session/tripwire.h"
#include "pgbraid/wire/messages.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::catalog {
struct TypeMap;
}

namespace pgbraid::session {

// Takes a backend's replies. It is the executor that is using the backend at the time.
class ReplyConsumer {
 public:
  // Rows and COPY data for a Receiver::kClient entry. The run may begin or end inside a message.
  virtual void on_rows(const Entry& entry, std::string_view bytes) = 0;
  // Any other reply but ParameterStatus. `entry` is null for one that nothing asked for.
  // Must send nothing.
  virtual void on_reply(const Entry* entry, const wire::Frame& reply) = 0;
  // The entry has left the ledger. After an error the newest comes first, the failed one last.
  virtual void on_outcome(Entry& entry, Outcome outcome) = 0;

  // These two are called only while Backend::type_map is set. The first says that rows must come
  // whole, through on_reply(). The second sees each whole reply first, and returns false to leave
  // it and all behind it unread for now.
  [[nodiscard]] virtual bool wants_whole_rows() const { return false; }
  [[nodiscard]] virtual bool preview(const Entry& /*entry*/, const wire::Frame& /*reply*/) {
    return true;
  }

 protected:
  ~ReplyConsumer() = default;
};

// Why a backend cannot be used any more.
struct BackendFailure {
  std::string why;
  std::string last_words;  // The server's FATAL message, whole, if it sent one.
};

// What earlier visits may have left on a backend.
struct BackendState {
  VisitId last_visit;
  SettingsRef settings = Settings::none();  // Beyond the pool's base.
  bool base_lost = false;                   // The settings of Defaults::base() need putting back.
  bool batched = false;                     // It may hold the statements that batches keep.
  bool has_temp_schema = false;  // A probe has seen that; the schema outlasts its objects.
  // Once a temporary table has been used, the server refuses any other value of temp_buffers.
  // Nothing before that; empty if it is not known which value that is.
  std::optional<std::string> fixed_temp_buffers;
  std::optional<Digest> plans;      // The environment under which functions may have cached plans.
  std::uint32_t plan_discards = 0;  // Each makes the server read every statement's text again.
  std::uint64_t unnamed = 0;  // The serial of the last client's unnamed statement, if it is here.
  // Statements that may exist under a client's own name, and the serial of each that is sure to.
  NameTable<std::uint64_t> named_statements;

  // Whose lastval() and currval() the backend would give.
  enum class Marks : std::uint8_t { kNone, kOneClient, kMixed };
  Marks marks = Marks::kNone;
  VisitId marked_by;
  bool holds_cached_values = false;  // Discarding the marks would leave gaps in a sequence.
  std::optional<SequenceValues> known_values = SequenceValues{};  // Nothing if some were not read.
};

// One server connection as the protocol sees it. Every message that expects an answer is written
// to `outbox` together with its ledger entry.
class Backend {
 public:
  using Values = std::initializer_list<wire::Value>;

  Buffer outbox;
  Ledger ledger;
  Copies copies;
  BackendState state;
  Report report;
  DefaultsRef defaults;
  Digest database;  // Equal for backends on which an OID stands for the same object.
  const catalog::TypeMap* type_map = nullptr;  // Set while its client knows other ids for types.
  wire::Status status = wire::Status::kIdle;   // As of the last ReadyForQuery.
  Reuse reuse;
  Tripwire tripwire{*this};

  // Equal for backends of one run of one server, as far as the server tells.
  [[nodiscard]] Digest server() const;

  // Takes replies from the front of `in` and hands them to the consumer.
  [[nodiscard]] Result<void, BackendFailure> read_replies(Buffer& in, ReplyConsumer& consumer);
  // The answer to the last entry with Purpose::kDescribe that had one.
  [[nodiscard]] const Description& last_description() const { return description_; }
  // Whether the bytes read so far end inside a row.
  [[nodiscard]] bool mid_row() const { return row_left_ > 0; }
  // Nothing is outstanding and no transaction is open.
  [[nodiscard]] bool at_rest() const {
    return ledger.empty() && !ledger.open() && status == wire::Status::kIdle;
  }

  // Whether it can be given this value of temp_buffers.
  [[nodiscard]] bool accepts_temp_buffers(std::string_view value) const {
    const auto& fixed = state.fixed_temp_buffers;
    return !fixed || (!fixed->empty() && *fixed == value);
  }
  // A visit may have used a temporary table. `assigned` is its SessionEffects::temp_buffers.
  void note_temp_use(const std::optional<std::string>& assigned);

  // Turns off, until the open transaction ends, the timeouts that are meant for clients' work.
  void suspend_timeouts(Receiver receiver);
  // Runs one of the pooler's statements in the unnamed portal. Its Execute has `statement` as tag.
  void run(Own statement, Receiver receiver, Values values = {}, Purpose purpose = Purpose::kNone);
  void run(Own statement, Values values, Entry execute);
  // The same for a statement that is already prepared under this name.
  void run_prepared(std::string_view name, Values values, Entry execute);
  // Runs a text with no parameters, touching neither the unnamed statement nor the unnamed portal.
  void run_once(std::string_view text, Entry execute);
  // Assigns a setting by a statement that is parsed for this one use, so that no code can have put
  // another in its place to read the value.
  void set_privately(const Setting& setting, bool local, Receiver receiver);
  void query(std::string_view text, Entry entry);
  void sync(Receiver receiver);
  // Sends a message that is sure to fail, and so to abort any transaction.
  void provoke_error(Entry entry);
  void close_statement(std::string_view name, Entry entry);

  // The types to parse the statement with here. The result is valid until the next call.
  [[nodiscard]] std::string_view parameter_types(const Statement& statement);
  // Parses and describes a new copy, and closes those that no longer fit. Returns its name.
  std::string prepare_copy(const StatementRef& statement, Digest environment, Entry parse,
                           std::size_t max_copies);
  void describe(const StatementRef& statement, std::string_view name, Receiver receiver,
                std::uint32_t copy = 0);

  // Closes every statement that the pooler has prepared here, for itself or as a copy.
  void close_pooler_statements(Receiver receiver);
  // The server has dropped every prepared statement.
  void forget_statements();
  // The server has run DISCARD ALL.
  void forget_session();
  void forget_sequences();
  // Makes the pooler's statements be parsed again at their next use, in case they are gone.
  void doubt_own_statements() {
    own_ready_.reset();
    ++wipes_;
  }
  // How often that has been done.
  [[nodiscard]] std::uint64_t wipes() const { return wipes_; }
  // The same for only those that assign settings.
  void doubt_setters();

 private:
  void prepare_own(Own statement, Receiver receiver);
  void forget_pooler_statements();
  std::size_t take_rows(std::string_view bytes);
  Result<void, BackendFailure> take_reply(const wire::Frame& reply, ReplyConsumer& consumer);
  void conclude(const wire::Frame& reply, bool failed, ReplyConsumer& consumer);
  void settle(const Entry& entry, Outcome outcome);

  std::bitset<static_cast<std::size_t>(Own::kEnd)> own_ready_;
  std::bitset<static_cast<std::size_t>(Own::kEnd)> own_made_;  // Those that may exist.
  std::uint64_t wipes_ = 0;
  std::size_t row_left_ = 0;
  Description description_;
  std::string translated_types_;
  std::vector<Entry> skipped_;
};

}  // namespace pgbraid::session
