#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "pgbraid/session/own_sql.h"
#include "pgbraid/wire/messages.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::exec::test {

using namespace session;

inline void require(bool holds, std::string_view invariant) {
  if (!holds) throw std::runtime_error(std::string(invariant));
}

using Values = std::map<std::string, std::string>;

inline constexpr std::string_view kLeaked = " leaked";

// What the backends of one server have in common.
struct ModelHost {
  // If set, it serves only the tenants whose app.tenant ends in this letter.
  std::optional<char> shard = {};
  // A standby has replayed this many of the committed writes.
  std::optional<std::size_t> replayed = {};
  bool migrated = false;  // CREATE FUNCTION abs() has committed.
  int invalidations = 0;  // Such as by ANALYZE, which fires the tripwires and changes nothing.
};

// A PostgreSQL backend that knows the pooler's own statements, transaction control, SET, PREPARE,
// LISTEN and their like, and these, in which the first digit of N names the client:
//
//   SELECT N FROM t            two rows that show N, the settings and the advisory lock
//   ... WHERE id = K           which show K too
//   SELECT N FROM scoped       likewise, but not found while search_path ends in "b"
//   SELECT N FROM missing      fails when parsed
//   SELECT N /0 FROM t         fails when run
//   SELECT N ,sneak() FROM t   also changes a setting that the pooler cannot know of
//   SELECT N ,abs() FROM t     does so too once the next statement has committed, in any backend
//   CREATE FUNCTION abs()
//   INSERT INTO t VALUES (N)   and the same for `scoped`
//   COPY t FROM STDIN          fails on the data "bad"
//
// A client's settings have values that start with "c" and its digit. A statement that meets
// another client's throws, and so does one on the wrong shard, or on a standby that lacks its
// client's writes. The value "bad" is refused. Like the real one, it holds replies back until a
// Flush, a ReadyForQuery or an error.
//
// The pooler may run a statement on what abs() has left for another client, but must then drop the
// result. So that statement does not throw, and its rows and writes end in kLeaked.
//
// To teach it a statement, add its form to check_syntax() and its effect to run(). The answers to
// the pooler's questions about the server are in model_questions.cpp.
class Model {
 public:
  explicit Model(std::vector<std::string>& committed, const Values& startup = {});
  [[nodiscard]] static const Values& defaults();

  void receive(std::string_view bytes);
  [[nodiscard]] bool at_rest() const { return block_ == Block::kNone && !skipping_ && !ran_; }
  [[nodiscard]] const std::set<std::string>& channels() const { return saved_.channels; }
  [[nodiscard]] std::size_t statement_count() const { return statements_.size(); }

  std::string output;
  int cancel_in = 0;              // If positive, the statement that many from now is cancelled.
  std::string column = "before";  // What reads call their result.
  std::shared_ptr<ModelHost> host = std::make_shared<ModelHost>();

 private:
  enum class Block : std::uint8_t { kNone, kOpen, kAborted };
  struct Failure {
    std::string code;
    bool in_copy = false;
  };
  struct State {
    Values session;
    Values local;
    std::set<std::string> channels;
    std::vector<std::string> writes;
    bool migrates = false;
  };
  struct Portal {
    std::string text;
    std::vector<std::optional<std::string>> values = {};
    std::vector<wire::Row> rows = {};
    std::optional<std::string> tag = {};  // Once it has run.
  };

  // model.cpp: the protocol.
  void handle(const wire::Frame& frame);
  void take_copy(const wire::Frame& frame);
  void take_query(std::string_view text);
  void take_extended(char type, std::string_view body);
  void execute(Portal& portal, std::size_t limit);
  void describe(const std::string& text);
  void report(const Failure& failure);
  void ready();
  void flush();
  void end_transaction(bool commits);

  // model_questions.cpp: what the pooler asks about the server and its catalog.
  [[nodiscard]] static bool is_question(std::string_view text);
  [[nodiscard]] std::vector<wire::Row> answer(std::string_view question) const;

  // model_tripwire.cpp
  [[nodiscard]] static bool is_tripwire(std::string_view text);
  void run_tripwire(Portal& portal);

  // model_sql.cpp: the statements.
  static void check_syntax(std::string_view text);
  void analyse(const std::string& text) const;
  [[nodiscard]] std::string column_of(const std::string& text) const;
  [[nodiscard]] const std::string& prepared(const std::string& name) const;
  std::string run(const std::string& text, Portal& portal);
  bool run_own(Own statement, Portal& portal);
  std::string run_utility(const std::string& text);
  void assign(const std::string& name, const std::optional<std::string>& value, bool local);
  [[nodiscard]] std::string setting(const std::string& name) const;
  void check_place(const std::string& number) const;
  [[nodiscard]] std::string show(const std::string& number) const;

  std::vector<std::string>& committed_;
  Values startup_;  // Every name that the session knows, and what RESET gives it.
  State now_;
  State saved_;
  State at_savepoint_;
  std::string tripwire_conditions_;
  int tripwire_analyses_ = 0;
  Block block_ = Block::kNone;
  Values statements_;
  std::map<std::string, Portal> portals_;
  std::string reported_;
  std::string input_;
  Buffer unflushed_;
  bool locked_ = false;
  bool skipping_ = false;
  bool ran_ = false;  // In this transaction.
  bool simple_ = false;
  bool copying_ = false;
};

}  // namespace pgbraid::exec::test
