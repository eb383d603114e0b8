#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/catalog/contents.h"

namespace pgbraid::catalog {

using Row = std::vector<std::optional<std::string>>;

class ObjectReader;

// Keeps a copy of one database's catalog up to date, in steps that each cost the server a few
// milliseconds however large the catalog is. It does no I/O.
//
// The catalog is cut into chunks, each a range of OIDs in one source. A pass fingerprints every
// chunk and reads those that have changed. Its steps may run on different backends of one server.
// When it is done, the copy has every object that has not changed since the pass began.
class Scan {
 public:
  Scan();
  Scan(Scan&& other) noexcept;
  Scan& operator=(Scan&& other) noexcept;
  ~Scan();

  // Starts a pass. One that was under way is given up, though what it has read is kept.
  void begin(const std::optional<ShardScope>& shard = std::nullopt);
  [[nodiscard]] bool done() const { return phase_ == Phase::kDone; }
  // The statements of the next step. Run them in order in one transaction, and pass their rows, in
  // text format, to accept().
  [[nodiscard]] std::vector<std::string> next_step();
  // After a failure, begin again.
  [[nodiscard]] Result<> accept(const std::vector<std::vector<Row>>& answers);

  // Whether the copy differs from the one that was last taken. Call these two when done().
  [[nodiscard]] bool changed() const;
  [[nodiscard]] Contents take_contents();
  // The rows that a whole pass fingerprints, and the rows that the latest one did.
  [[nodiscard]] std::size_t catalog_rows() const;
  [[nodiscard]] std::size_t rows_examined() const { return rows_examined_; }

 private:
  enum class Phase : std::uint8_t { kHorizon, kOidCounter, kChunks, kDone };

  struct Chunk {
    enum class Need : std::uint8_t { kNothing, kMeasure, kRead };

    Source source = Source::kSchemas;
    Oid first = 0;
    Oid last = 0;
    Need need = Need::kMeasure;
    std::optional<std::size_t> rows;  // As last measured.
    std::string fingerprint;          // As of the moment when `objects` were read.
    Contents::Chunk objects;
    std::uint64_t identity = 0;  // The sum of the objects' identities.
  };

  [[nodiscard]] Result<> accept_horizon(const std::vector<Row>& rows);
  [[nodiscard]] Result<> accept_oid_counter(const std::vector<Row>& rows);
  [[nodiscard]] Result<> accept_measure(std::size_t index, const std::vector<Row>& rows);
  [[nodiscard]] Result<> accept_objects(Chunk& chunk, const std::vector<Row>& rows);
  void join_small_chunks();
  [[nodiscard]] std::uint64_t identity() const;

  Phase phase_ = Phase::kDone;
  std::vector<Chunk> chunks_;       // By source and range. A source's ranges leave no gap.
  std::vector<std::size_t> asked_;  // The chunks of the step under way, ascending.
  std::unique_ptr<ObjectReader> reader_;
  std::optional<ShardScope> shard_;
  Horizon horizon_;
  // The server's snapshot when this pass began, and when the last whole one did.
  std::string transactions_;
  std::string verified_transactions_;
  std::size_t rows_examined_ = 0;
  // What take_contents() last returned.
  std::uint64_t taken_identity_ = 0;
  Horizon taken_horizon_;
  std::optional<ShardScope> taken_shard_;
};

}  // namespace pgbraid::catalog
