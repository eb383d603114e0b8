#include "pgbraid/pool/flow.h"

namespace pgbraid::pool {

void FlowHeap::push(Flow& flow) {
  entries_.emplace_back();
  settle(entries_.size() - 1, {flow.rank, &flow});
}

void FlowHeap::erase(Flow& flow) {
  const Entry last = entries_.back();
  entries_.pop_back();
  if (last.flow != &flow) settle(flow.heap_index, last);
}

void FlowHeap::settle(std::size_t hole, Entry entry) {
  const auto fill_from = [&](std::size_t source) {
    entries_[hole] = entries_[source];
    entries_[hole].flow->heap_index = hole;
    hole = source;
  };
  while (hole > 0 && entry.rank < entries_[(hole - 1) / 2].rank) fill_from((hole - 1) / 2);
  for (std::size_t child = 2 * hole + 1; child < entries_.size(); child = 2 * hole + 1) {
    if (child + 1 < entries_.size() && entries_[child + 1].rank < entries_[child].rank) ++child;
    if (entry.rank < entries_[child].rank) break;  // Among equals, it goes last.
    fill_from(child);
  }
  entries_[hole] = entry;
  entry.flow->heap_index = hole;
}

}  // namespace pgbraid::pool
