#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace pgbraid::session {

// Says whether a backend may serve another client, and after what. Nothing else keeps one client's
// state from the next, so each doubt must end in one of the two demands below.
//
// Invariant: a demand to close is never withdrawn, and a demand to scrub only by writing a scrub.
class Reuse {
 public:
  // Code may have left state that was not read back. write_prefix() removes it for the next client.
  void require_scrub() { scrub_ = Scrub::kEverything; }
  // The same, where a probe has shown that it left no cursor, channel or temporary object, and has
  // read the role.
  void require_light_scrub() { scrub_ = std::max(scrub_, Scrub::kLight); }
  // Code may have put a statement of its own under a name of the pooler's. DEALLOCATE ALL must come
  // first, as a scrub, and the probe that found it needless, rely on those statements.
  void require_deallocation() { deallocate_ = true; }
  void note_deallocated() {
    deallocate_ = false;
    require_scrub();
  }
  // The backend may have state that nothing removes, or disagree with us about the protocol.
  // `reason` must be a literal; the first one given is logged.
  void require_close(std::string_view reason) {
    if (close_reason_.empty()) close_reason_ = reason;
  }
  // A scrub or a DISCARD ALL has been written. If it fails, the backend is closed.
  void note_scrubbed() { scrub_ = Scrub::kNone; }

  [[nodiscard]] bool needs_scrub() const { return scrub_ != Scrub::kNone; }
  [[nodiscard]] bool needs_deallocation() const { return deallocate_; }
  [[nodiscard]] bool light_scrub_suffices() const { return scrub_ == Scrub::kLight; }
  [[nodiscard]] bool must_close() const { return !close_reason_.empty(); }
  [[nodiscard]] std::string_view close_reason() const { return close_reason_; }

 private:
  enum class Scrub : std::uint8_t { kNone, kLight, kEverything };

  std::string_view close_reason_;
  Scrub scrub_ = Scrub::kNone;
  bool deallocate_ = false;
};

}  // namespace pgbraid::session
