#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "pgbraid/base/buffer.h"
#include "pgbraid/base/result.h"

// The messages of a logical replication stream with version 1 of pgoutput's protocol, reduced to
// what says which rows have changed. All views point into the message.
namespace pgbraid::cache {

using Lsn = std::uint64_t;
using Oid = std::uint32_t;

namespace pgoutput {

struct Keepalive {
  Lsn position = 0;  // Every transaction that committed before it has been sent.
  bool wants_reply = false;
};

struct Begin {
  std::uint32_t xid = 0;
};

struct Commit {
  Lsn end = 0;
};

// It comes before the first change to a table, and again if the table's definition changes.
struct Relation {
  struct Column {
    std::string_view name;
    bool in_identity = false;  // It is part of the replica identity.
  };

  Oid oid = 0;
  std::vector<Column> columns;
};

// The columns of a row, which have been checked to be well formed.
class Tuple {
 public:
  struct Value {
    enum class Kind : std::uint8_t { kText, kNull, kNotSent };

    Kind kind = Kind::kNotSent;
    std::string_view text = {};
  };

  explicit Tuple(std::string_view columns) : columns_(columns) {}
  [[nodiscard]] Value at(std::size_t index) const;

 private:
  std::string_view columns_;
};

struct RowChange {
  enum class Kind : std::uint8_t { kInsert, kUpdate, kDelete };

  Kind kind = Kind::kInsert;
  Oid relation = 0;
  // Only the replica identity's columns are true here. An update that leaves them alone has none.
  std::optional<Tuple> before = {};
  std::optional<Tuple> after = {};
};

struct Truncate {
  std::vector<Oid> relations;
};

struct Irrelevant {};  // It changes no row.

using Message = std::variant<Keepalive, Begin, Commit, Relation, RowChange, Truncate, Irrelevant>;

// Reads the body of one CopyData message. Anything unknown is an error, as it may stand for a
// change.
[[nodiscard]] Result<Message> read(std::string_view copy_data);

// Writes a standby status update. The server may drop the WAL before `flushed`; zero promises
// nothing.
void write_status(Buffer& out, Lsn received, Lsn flushed, bool wants_reply);

}  // namespace pgoutput
}  // namespace pgbraid::cache
