#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cursor.h"
#include "pgbraid/sql/references.h"

namespace pgbraid::sql {

// Collects the names, calls and writes in queries and expressions. It follows only as much of the
// grammar as tells a relation or a function from an alias or a keyword.
class Scanner {
 public:
  // kStored is for DDL and function bodies, whose tokens may run later or be no query at all.
  enum class Context : std::uint8_t { kQuery, kStored };

  Scanner(Cursor& cursor, Reading& reading, Command& command, Context context)
      : cursor_(cursor), reading_(reading), command_(command), context_(context) {}

  void scan_statement();
  // From an opening parenthesis through the one that closes it.
  void scan_group();
  // A name with its qualifiers. Returns the last part.
  std::string take_relation();
  void mention(const std::string& name, Uses uses);

  // Whether it met a write, a row lock or SELECT INTO.
  [[nodiscard]] bool writes() const { return writes_; }

 private:
  enum class Clause : std::uint8_t { kStart, kWith, kColumns, kFrom, kJoinCondition, kOther };
  // The role that the grammar gives the next name.
  enum class Expect : std::uint8_t { kAnything, kRelation, kWithQuery, kWritten, kInserted };

  // One level of parentheses or brackets.
  struct Frame {
    Clause clause = Clause::kStart;
    Expect expect = Expect::kAnything;
    bool query = false;        // FROM brings in relations here, unlike in EXTRACT.
    bool using_joins = false;  // So does the next USING, as in DELETE and MERGE.
  };

  // kOverload is a user's function called lastval or currval.
  enum class Function : std::uint8_t { kSetConfig, kLastval, kCurrval, kOverload };

  // A call whose arguments matter, and whose closing parenthesis is still to come.
  struct OpenCall {
    Function function = Function::kSetConfig;
    std::size_t level = 0;     // frames_.size() inside it.
    std::size_t index = 0;     // Into the assignments, or the sequence reads.
    std::size_t argument = 0;  // Which one is being read; for a sequence read, where it starts.
  };

  struct Name {
    std::string last;
    std::size_t begin = 0;
    bool qualified = false;
    bool user_qualified = false;
  };

  void step();
  void open();
  void close();
  void comma();
  void on_operator();
  void on_word();
  void on_clause_word(const std::string& word);
  bool take_write(const std::string& word);
  void on_into();
  void on_name(bool may_be_syntax);
  void on_call(const Name& name);
  void on_argument();
  Name take_dotted_name();
  void enter(Clause clause, Expect expect = Expect::kAnything);

  Cursor& cursor_;
  Reading& reading_;
  Command& command_;
  Context context_;
  std::vector<Frame> frames_{1};  // Never empty.
  std::vector<OpenCall> calls_;
  bool in_sequence_read_ = false;
  bool writes_ = false;
};

}  // namespace pgbraid::sql
