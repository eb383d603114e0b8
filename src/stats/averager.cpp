#include "pgbraid/stats/averager.h"

#include <fmt/core.h>

#include <utility>

namespace pgbraid::stats {
namespace {

Figures average(const Figures& growth, Duration span) {
  const double seconds = std::chrono::duration<double>(span).count();
  if (seconds <= 0) return {};
  const auto each = [](std::uint64_t time, std::uint64_t count) {
    return count == 0 ? 0 : time / count;
  };
  Figures result;
  for (const auto figure : kFigures) {
    result.*figure = static_cast<std::uint64_t>(static_cast<double>(growth.*figure) / seconds);
  }
  result.transaction_time = each(growth.transaction_time, growth.transactions);
  result.query_time = each(growth.query_time, growth.queries);
  result.wait_time = each(growth.wait_time, growth.assignments);
  return result;
}

}  // namespace

Figures& operator+=(Figures& sum, const Figures& part) {
  for (const auto figure : kFigures) sum.*figure += part.*figure;
  return sum;
}

Figures Averager::Mark::growth(const DatabaseRow& database) const {
  const Figures current = stats::totals(database.counters);
  const auto before = totals.find(database.name);
  if (before == totals.end()) return current;
  Figures result;
  for (const auto figure : kFigures) {
    // A total falls only when the database was dropped and made again, counting from zero.
    if (current.*figure < before->second.*figure) return current;
    result.*figure = current.*figure - before->second.*figure;
  }
  return result;
}

void Averager::tick(const Snapshot& snapshot) {
  older_ = std::exchange(newer_, Mark{snapshot.now});
  for (const auto& database : snapshot.databases) {
    newer_.totals[database.name] = totals(database.counters);
  }
}

void Averager::fill(Snapshot& snapshot) const {
  const Duration span = snapshot.now - older_.at;
  Figures sum;
  for (auto& database : snapshot.databases) {
    const Figures growth = older_.growth(database);
    database.averages = average(growth, span);
    sum += growth;
  }
  snapshot.averages = average(sum, span);
}

Figures Averager::since_tick(const Snapshot& snapshot) const {
  Figures sum;
  for (const auto& database : snapshot.databases) sum += newer_.growth(database);
  return average(sum, snapshot.now - newer_.at);
}

std::string stats_line(const Figures& averages) {
  return fmt::format(
      "stats: {} xacts/s, {} queries/s, {} client parses/s, {} server parses/s, {} binds/s, "
      "in {} B/s, out {} B/s, xact {} us, query {} us, wait {} us",
      averages.transactions, averages.queries, averages.client_parses, averages.server_parses,
      averages.binds, averages.received, averages.sent, averages.transaction_time,
      averages.query_time, averages.wait_time);
}

}  // namespace pgbraid::stats
