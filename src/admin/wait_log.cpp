#include "pgbraid/admin/wait_log.h"

#include "pgbraid/admin/diagnosis.h"
#include "pgbraid/log/log.h"

namespace pgbraid::admin {
namespace {

constexpr Duration kLookPeriod = std::chrono::seconds(1);
constexpr Duration kLongWait = std::chrono::seconds(2);
// A pool has recovered once nobody waits, or once all waits have been short for this long.
constexpr Duration kCalm = std::chrono::seconds(30);
constexpr int kMostLinesAtOnce = 10;

}  // namespace

WaitLog::WaitLog(net::Loop& loop, StatsCollector& collector)
    : collector_(collector), timer_(loop, [this] { look(); }) {
  timer_.start(kLookPeriod);
}

void WaitLog::look() {
  collector_.observe({}, [this](const stats::Snapshot& snapshot) { on_counts(snapshot); });
}

void WaitLog::on_counts(const stats::Snapshot& snapshot) {
  std::map<PoolName, Time> still_waiting;
  bool has_news = false;
  for (const stats::PoolRow& pool : snapshot.pools) {
    if (pool.cl_waiting == 0) continue;
    auto known = logged_.extract({pool.database, pool.user});
    has_news = has_news || (!known && pool.max_wait >= kLongWait);
    if (known && pool.max_wait >= kLongWait) known.mapped() = snapshot.now;
    if (known && snapshot.now - known.mapped() < kCalm) still_waiting.insert(std::move(known));
  }
  logged_ = std::move(still_waiting);
  if (!has_news) return timer_.start(rest_after(snapshot, kLookPeriod));
  collector_.observe(kDiagnosisDetail, [this](const stats::Snapshot& detailed) {
    write(detailed);
    timer_.start(rest_after(detailed, kLookPeriod));
  });
}

void WaitLog::write(const stats::Snapshot& snapshot) {
  int lines = 0;
  for (const stats::PoolRow& pool : pools_by_host(snapshot)) {
    if (pool.cl_waiting == 0 || pool.max_wait < kLongWait || lines == kMostLinesAtOnce) continue;
    if (!logged_.try_emplace({pool.database, pool.user}, snapshot.now).second) continue;
    log::warning("{}", diagnose_waiting(snapshot, pool));
    ++lines;
  }
}

}  // namespace pgbraid::admin
