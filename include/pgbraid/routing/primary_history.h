#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pgbraid/routing/sample.h"

namespace pgbraid::routing {

// Remembers the last primary, in order to judge the next host that claims the role. A fact that
// either host does not report is not held against the new one.
class PrimaryHistory {
 public:
  // The host that was last followed.
  [[nodiscard]] std::optional<std::size_t> host() const { return host_; }

  [[nodiscard]] bool is_other_cluster(const Sample& claim) const;
  // Why the claimant cannot have descended from the last primary; empty if it may have.
  [[nodiscard]] std::string_view objection(std::size_t host, const Sample& claim) const;
  // Whether the claimant writes other WAL than the last primary did.
  [[nodiscard]] bool is_new(std::size_t host, const Sample& claim) const;
  // Takes the claimant as the primary. Returns how many bytes of WAL it lacks, of those that were
  // seen flushed on the last primary.
  std::uint64_t follow(std::size_t host, const Sample& claim);

  // For an upgrade, which must carry every field.
  template <typename Archive>
  void serialize(Archive& archive) {
    auto& [host, system_id, timeline, flushed] = *this;
    archive(host, system_id, timeline, flushed);
  }

 private:
  std::optional<std::size_t> host_;
  std::string system_id_;
  std::optional<std::uint32_t> timeline_;
  std::optional<Lsn> flushed_;
};

}  // namespace pgbraid::routing
