#include "pgbraid/routing/placement_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/base/text.h"

namespace pgbraid::routing {
namespace {

// A line's fields are separated by tabs. A tenant's name may hold tabs, and so comes last.
class LineFields {
 public:
  explicit LineFields(std::string_view line) : rest_(line) {}

  std::string next() {
    const std::size_t end = std::min(rest_.find('\t'), rest_.size());
    std::string field(rest_.substr(0, end));
    rest_.remove_prefix(std::min(end + 1, rest_.size()));
    return field;
  }
  std::int64_t number() { return parse_integer<std::int64_t>(next()).value_or(0); }
  [[nodiscard]] std::string rest() const { return std::string(rest_); }

 private:
  std::string_view rest_;
};

}  // namespace

// A function that ran with its caller's rights could abuse them, so only a definer's is called.
std::string read_placements_sql(int known_revision, bool await_cutover) {
  return fmt::format(
      "SELECT pgbraid.read_placements({}, {}) FROM pg_catalog.pg_proc WHERE prosecdef AND "
      "oid = 'pgbraid.read_placements(integer, boolean)'::pg_catalog.regprocedure",
      known_revision, await_cutover);
}

Result<PlacementReading> parse_placements(const std::vector<std::string>& lines) {
  // Tables that a dump of the schema has created have no rows, and so not even a version.
  if (lines.empty() || lines.front().starts_with("slot\t")) return PlacementReading{};
  LineFields head(lines.front());
  const std::int64_t format = head.next() == "format" ? head.number() : 0;
  if (format != kPlacementFormat) {
    return fail(fmt::format("the table of placements has version {}, and this pgbraid reads {}",
                            format, kPlacementFormat));
  }
  PlacementReading reading;
  reading.revision = static_cast<int>(head.number());
  for (const std::string& line : lines) {
    LineFields fields(line);
    const std::string kind = fields.next();
    if (kind == "placement") {
      const std::int64_t move = fields.number();
      std::string shard = fields.next();
      reading.placements[fields.rest()] = {std::move(shard), move};
    } else if (kind == "move") {
      // The members of a braced list are evaluated in order.
      reading.moves.push_back({fields.number(),
                               fields.next(),
                               fields.next(),
                               fields.next(),
                               fields.next(),
                               fields.next() == "t",
                               fields.next() == "t",
                               {}});
    } else if (kind == "tenant") {
      const auto move = std::ranges::find(reading.moves, fields.number(), &MoveStatus::id);
      if (move != reading.moves.end()) move->tenants.push_back(fields.rest());
    } else if (kind == "slot") {
      const std::int64_t bytes = fields.number();
      reading.slot_bytes[fields.rest()] = bytes;
    }
  }
  return reading;
}

const StoredPlacement* PlacementView::find(std::string_view tenant, std::string_view group) const {
  auto found = table->find(tenant);
  if (found == table->end() && group != tenant) found = table->find(group);
  return found == table->end() ? nullptr : &found->second;
}

bool PlacementView::confirms(std::string_view shard, Time now) const {
  if (now < all_confirmed_until) return true;
  const auto own = confirmed_until.find(shard);
  return own != confirmed_until.end() && now < own->second;
}

bool PlacementView::merge(const PlacementTable& placements) {
  std::shared_ptr<PlacementTable> merged;
  for (const auto& [tenant, placement] : placements) {
    const auto known = table->find(tenant);
    if (known != table->end() && known->second.move >= placement.move) continue;
    if (!merged) merged = std::make_shared<PlacementTable>(*table);
    (*merged)[tenant] = placement;
  }
  if (merged) table = merged;
  return merged != nullptr;
}

}  // namespace pgbraid::routing
