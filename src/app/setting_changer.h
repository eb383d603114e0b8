#pragma once

#include <functional>
#include <map>
#include <string>

#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"

namespace pgbraid::app {

// Carries out the console's SET.
//
// A certificate and its key take two SETs to replace, and between them the pair does not match.
// So a readable file that cannot be used yet is held back, and applied together with the other half
// of its pair. Until then the old pair stays in force.
class SettingChanger {
 public:
  // Puts a configuration in force, or says why it cannot be.
  using Apply = std::function<Result<>(Result<config::SnapshotPtr>)>;

  explicit SettingChanger(Apply apply) : apply_(std::move(apply)) {}

  // Gives a notice for the operator if the change is held back, and otherwise an empty text.
  [[nodiscard]] Result<std::string> set(const config::Snapshot& running, const std::string& name,
                                        const std::string& value);
  // A reload undoes every SET, so also those that are held back.
  void forget() {
    held_.clear();
    assigned.clear();
  }

  std::map<std::string, std::string> assigned;  // The SETs that are in force.

 private:
  Apply apply_;
  config::NameMap<std::string> held_;  // Setting to path.
};

}  // namespace pgbraid::app
