#include "pgbraid/engine/client_counts.h"

#include <utility>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::engine {
namespace {

constexpr std::array kStateNames{"waiting", "active", "idle"};

}  // namespace

ClientCounts::Entry::Entry(Entry&& other) noexcept
    : count_(std::exchange(other.count_, nullptr)), group_(other.group_), state_(other.state_) {}

ClientCounts::Entry::~Entry() {
  if (count_ != nullptr) leave_group();
}

void ClientCounts::Entry::leave_group() {
  --peers();
  if (group_->second == Groups::mapped_type{}) count_->groups_.erase(group_);
}

void ClientCounts::Entry::set_application_name(std::string_view name) {
  name = name.substr(0, sql::kMaxNameBytes);
  if (name == group_->first) return;
  leave_group();
  group_ = count_->group(name);
  ++peers();
}

void ClientCounts::Entry::describe(stats::ConnectionRow& row) const {
  row.application_name = group_->first;
  row.state = kStateNames[static_cast<std::size_t>(state_)];
}

int ClientCounts::count(State state) const {
  int sum = 0;
  for (const auto& [name, counts] : groups_) sum += counts[static_cast<std::size_t>(state)];
  return sum;
}

void ClientCounts::add_rows(const std::string& database, const std::string& user,
                            std::vector<stats::ClientGroupRow>& rows) const {
  for (const auto& [name, counts] : groups_) {
    for (std::size_t state = 0; state < counts.size(); ++state) {
      if (counts[state] > 0)
        rows.push_back({database, user, name, kStateNames[state], counts[state]});
    }
  }
}

}  // namespace pgbraid::engine
