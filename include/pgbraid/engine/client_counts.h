#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/stats/snapshot.h"

namespace pgbraid::engine {

// An account's clients by application_name and state. It is kept up to date as they change, so
// that reading it costs nothing for each client.
class ClientCounts {
  using Groups = std::map<std::string, std::array<int, 3>>;

 public:
  enum class State : std::uint8_t { kWaiting, kActive, kIdle };

  // One client, which is counted for as long as this lasts. It must not outlive the ClientCounts.
  class Entry {
   public:
    explicit Entry(ClientCounts& count) : count_(&count), group_(count.group("")) { ++peers(); }
    Entry(Entry&& other) noexcept;
    Entry& operator=(Entry&&) = delete;
    ~Entry();

    void set_state(State state) {
      --peers();
      state_ = state;
      ++peers();
    }
    void set_application_name(std::string_view name);
    void describe(stats::ConnectionRow& row) const;

   private:
    int& peers() { return group_->second[static_cast<std::size_t>(state_)]; }
    void leave_group();

    ClientCounts* count_;  // Null once moved from.
    Groups::iterator group_;
    State state_ = State::kWaiting;
  };

  [[nodiscard]] int count(State state) const;
  void add_rows(const std::string& database, const std::string& user,
                std::vector<stats::ClientGroupRow>& rows) const;

 private:
  Groups::iterator group(std::string_view name) {
    return groups_.try_emplace(std::string(name)).first;
  }

  Groups groups_;  // None is empty.
};

}  // namespace pgbraid::engine
