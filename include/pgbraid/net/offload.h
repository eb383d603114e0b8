#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "pgbraid/net/loop.h"

namespace pgbraid::net {

// Each kind of work has a thread pool of its own, so one that is stuck holds up no other.
enum class WorkKind : std::uint8_t {
  kCompute,    // Key derivation and other work that only needs a core.
  kBlocking,   // PAM, LDAP, files.
  kHandshake,  // TLS handshakes.
  kDns,
  kCommand,  // Waiting for another program.
};

// Runs `work` on a thread of that pool, with no callback.
void run_on(WorkKind kind, io::Task work);

// Runs `work` on a thread of that pool, then `done` on the loop. Dropping the handle skips work
// that has not begun but cannot stop work that has, so `work` must own all that it touches.
[[nodiscard]] io::Pending offload_task(Loop& loop, WorkKind kind, io::Task work, io::Task done);

// The same, passing what `work` returns to `done`.
template <typename Work, typename Done>
[[nodiscard]] io::Pending offload(Loop& loop, WorkKind kind, Work work, Done done) {
  auto result = std::make_shared<std::optional<std::invoke_result_t<Work&>>>();
  return offload_task(
      loop, kind, [result, work = std::move(work)]() mutable { result->emplace(work()); },
      [result, done = std::move(done)]() mutable { done(std::move(**result)); });
}

}  // namespace pgbraid::net
