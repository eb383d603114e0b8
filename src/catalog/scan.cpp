#include "pgbraid/catalog/scan.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <limits>

#include "object_reader.h"
#include "pgbraid/base/assert.h"
#include "pgbraid/base/text.h"
#include "sources.h"

namespace pgbraid::catalog {
namespace {

// The work in a step is counted in rows fingerprinted, each of which takes about 0.3 microseconds.
constexpr std::size_t kStepWork = 20'000;
constexpr std::size_t kStatementWork = 400;
constexpr std::size_t kChunkReadWork = 15'000;

// More transactions than this between the last to end and the next to begin are not followed.
constexpr std::uint64_t kMostUnlistedTransactions = 64;

// The OID counter is taken to advance by less than this between two checkpoints.
constexpr Oid kOidsPerCheckpoint = Oid{1} << 24U;

Oid highest_oid(const Horizon& horizon) {
  return std::max({horizon.function, horizon.type, horizon.cast, horizon.constraint});
}

auto malformed() { return fail("a catalog query gave a row of an unexpected form"); }

template <typename Integer>
Integer integer_in(const std::optional<std::string>& cell) {
  return parse_integer<Integer>(cell.value_or("")).value_or(0);
}

// The transactions that a snapshot, printed as xmin:xmax:xip, shows to be under way, in order.
std::vector<std::uint64_t> running_transactions(const std::string& snapshot, std::uint64_t next) {
  const std::vector<std::string> parts =
      absl::StrSplit(snapshot, absl::ByAnyChar(":,"), absl::SkipEmpty());
  std::vector<std::uint64_t> running;
  if (parts.size() < 2) return running;
  for (std::size_t i = 2; i < parts.size(); ++i)
    running.push_back(integer_in<std::uint64_t>(parts[i]));
  const auto xmax = integer_in<std::uint64_t>(parts[1]);
  for (std::uint64_t id = xmax; id < std::min(next, xmax + kMostUnlistedTransactions); ++id)
    running.push_back(id);
  return running;
}

}  // namespace

Scan::Scan() : reader_(std::make_unique<ObjectReader>()) {}

Scan::Scan(Scan&& other) noexcept = default;

Scan& Scan::operator=(Scan&& other) noexcept = default;

Scan::~Scan() = default;

void Scan::begin(const std::optional<ShardScope>& shard) {
  if (chunks_.empty() || shard != shard_) {
    shard_ = shard;
    chunks_.clear();
    verified_transactions_.clear();
    for (std::size_t i = 0; i < kSourceCount; ++i) {
      const auto source = static_cast<Source>(i);
      if (source >= Source::kWrapperTypes && !shard) break;
      if (source == Source::kTenantColumns && shard && shard->tenant_columns.empty()) break;
      chunks_.push_back({source, whole_range(source).first, whole_range(source).last});
    }
  }
  phase_ = Phase::kHorizon;
  rows_examined_ = 0;
}

std::vector<std::string> Scan::next_step() {
  PGBRAID_ASSERT(!done());
  std::vector<std::string> statements{scan_preamble()};
  asked_.clear();
  if (phase_ != Phase::kChunks) {
    statements.push_back(phase_ == Phase::kHorizon ? horizon_query() : oid_counter_query());
    return statements;
  }
  std::size_t work = 0;
  for (std::size_t i = 0; i < chunks_.size() && work < kStepWork; ++i) {
    const Chunk& chunk = chunks_[i];
    if (chunk.need == Chunk::Need::kNothing) continue;
    const bool reads = chunk.need == Chunk::Need::kRead;
    const std::size_t full = rows_per_chunk(chunk.source);
    const std::size_t rows = chunk.rows.value_or(full);
    work += kStatementWork + (reads ? kChunkReadWork * rows / full : rows);
    if (work > kStepWork && !asked_.empty()) break;
    asked_.push_back(i);
    statements.push_back((reads ? read_query : measure_query)(
        chunk.source, {chunk.first, chunk.last}, shard_.value_or(ShardScope{})));
  }
  return statements;
}

Result<> Scan::accept(const std::vector<std::vector<Row>>& answers) {
  if (phase_ != Phase::kChunks) {
    if (answers.size() != 2) return malformed();
    return phase_ == Phase::kHorizon ? accept_horizon(answers[1]) : accept_oid_counter(answers[1]);
  }
  if (answers.size() != asked_.size() + 1) return malformed();
  // From the back, because a chunk may be split in two.
  for (std::size_t i = asked_.size(); i > 0; --i) {
    const std::size_t index = asked_[i - 1];
    auto taken = chunks_[index].need == Chunk::Need::kRead
                     ? accept_objects(chunks_[index], answers[i])
                     : accept_measure(index, answers[i]);
    if (!taken) return taken;
  }
  const auto is_current = [](const Chunk& chunk) { return chunk.need == Chunk::Need::kNothing; };
  if (std::ranges::all_of(chunks_, is_current)) {
    phase_ = Phase::kDone;
    verified_transactions_ = transactions_;
  }
  return {};
}

Result<> Scan::accept_horizon(const std::vector<Row>& rows) {
  constexpr std::size_t kColumns = 8;
  if (rows.size() != 1 || rows[0].size() != kColumns || !rows[0][0]) return malformed();
  const Row& row = rows[0];
  transactions_ = *row[0];

  // A transaction that began after these OIDs were first seen can only hold higher ones.
  Horizon horizon{integer_in<Oid>(row[3]), integer_in<Oid>(row[4]), integer_in<Oid>(row[5]),
                  integer_in<Oid>(row[6]), horizon_.pending,        horizon_.wrapped};
  const auto running = running_transactions(transactions_, integer_in<std::uint64_t>(row[1]));
  if (horizon == horizon_) {
    std::erase_if(horizon.pending,
                  [&](auto id) { return !std::ranges::binary_search(running, id); });
  } else {
    horizon.pending = running;
  }
  horizon_ = std::move(horizon);

  // If no transaction has ended, nothing has changed. A standby does not list those under way.
  const std::vector<std::string> bounds = absl::StrSplit(transactions_, ':');
  const bool listed = row[2] == "f" || (bounds.size() > 1 && bounds[0] == bounds[1]);
  if (listed && transactions_ == verified_transactions_) {
    phase_ = Phase::kDone;
    return {};
  }
  verified_transactions_.clear();
  join_small_chunks();
  for (Chunk& chunk : chunks_) chunk.need = Chunk::Need::kMeasure;
  // High OIDs are taken to be ahead of the counter until it shows that they are not.
  horizon_.wrapped = highest_oid(horizon_) > kOidsPerCheckpoint;
  phase_ = horizon_.wrapped && row[7] == "t" ? Phase::kOidCounter : Phase::kChunks;
  return {};
}

Result<> Scan::accept_oid_counter(const std::vector<Row>& rows) {
  if (rows.size() != 1 || rows[0].size() != 1) return malformed();
  const auto counter = integer_in<Oid>(rows[0][0]);
  horizon_.wrapped = counter < highest_oid(horizon_) - kOidsPerCheckpoint ||
                     counter > std::numeric_limits<Oid>::max() - kOidsPerCheckpoint;
  phase_ = Phase::kChunks;
  return {};
}

Result<> Scan::accept_measure(std::size_t index, const std::vector<Row>& rows) {
  if (rows.size() != 1 || rows[0].size() != 3 || !rows[0][0]) return malformed();
  Chunk& chunk = chunks_[index];
  chunk.rows = integer_in<std::size_t>(rows[0][1]);
  rows_examined_ += *chunk.rows;
  const bool unchanged = chunk.objects && chunk.fingerprint == rows[0][0];
  chunk.need = unchanged ? Chunk::Need::kNothing : Chunk::Need::kRead;

  const auto last_key = integer_in<Oid>(rows[0][2]);
  if (*chunk.rows < rows_per_chunk(chunk.source) || last_key >= chunk.last) return {};
  if (last_key < chunk.first) return malformed();
  Chunk rest{chunk.source, last_key + 1, chunk.last};
  chunk.last = last_key;
  chunks_.insert(chunks_.begin() + static_cast<std::ptrdiff_t>(index) + 1, std::move(rest));
  return {};
}

Result<> Scan::accept_objects(Chunk& chunk, const std::vector<Row>& rows) {
  std::vector<Object> objects;
  objects.reserve(rows.size());
  std::string fingerprint;
  std::uint64_t identity = 0;
  for (const Row& row : rows) {
    if (row.size() != kColumnCount) return malformed();
    if (!row[static_cast<std::size_t>(Column::kOid)]) {
      fingerprint = row[static_cast<std::size_t>(Column::kName)].value_or("");
      continue;
    }
    auto object = reader_->read(row);
    if (!object) return malformed();
    identity += object->identity();
    objects.push_back(std::move(*object));
  }
  if (fingerprint.empty()) return malformed();
  chunk.objects = std::make_shared<const std::vector<Object>>(std::move(objects));
  chunk.fingerprint = std::move(fingerprint);
  chunk.identity = identity;
  chunk.need = Chunk::Need::kNothing;
  return {};
}

// Dropped objects would otherwise leave ever more chunks, each of which costs a statement.
void Scan::join_small_chunks() {
  std::vector<Chunk> joined;
  for (Chunk& chunk : chunks_) {
    Chunk* const before = joined.empty() ? nullptr : &joined.back();
    if (before == nullptr || before->source != chunk.source || !before->rows || !chunk.rows ||
        *before->rows + *chunk.rows > rows_per_chunk(chunk.source) / 2) {
      joined.push_back(std::move(chunk));
    } else {
      *before = {.source = chunk.source,
                 .first = before->first,
                 .last = chunk.last,
                 .rows = *before->rows + *chunk.rows};
    }
  }
  chunks_ = std::move(joined);
}

std::size_t Scan::catalog_rows() const {
  std::size_t rows = 0;
  for (const Chunk& chunk : chunks_) rows += chunk.rows.value_or(0);
  return rows;
}

std::uint64_t Scan::identity() const {
  std::uint64_t sum = 0;
  for (const Chunk& chunk : chunks_) sum += chunk.identity;
  return sum;
}

bool Scan::changed() const {
  return identity() != taken_identity_ || horizon_ != taken_horizon_ || shard_ != taken_shard_;
}

Contents Scan::take_contents() {
  PGBRAID_ASSERT(done());
  taken_identity_ = identity();
  taken_horizon_ = horizon_;
  taken_shard_ = shard_;
  reader_->sweep();
  Contents contents{.horizon = horizon_, .shard = shard_};
  for (const Chunk& chunk : chunks_)
    contents.chunks[static_cast<std::size_t>(chunk.source)].push_back(chunk.objects);
  return contents;
}

}  // namespace pgbraid::catalog
