// One libFuzzer program for every parser. PGBRAID_FUZZ_TARGET says which.

#include <cstdint>

#include "fuzz.h"

namespace pgbraid::fuzz {
namespace {

using Target = void (*)(std::string_view);

// Each has a file of its name in seeds/.
Target chosen_target() {
  constexpr std::pair<std::string_view, Target> kTargets[] = {
      {"startup", startup},           {"scram_server", scram_server},
      {"scram_client", scram_client}, {"client", client_messages},
      {"server", server_messages},    {"sql", sql_text},
      {"console", console},           {"ini", ini},
      {"userlist", userlist},         {"hba", hba},
      {"token", token_or_keys},       {"proxy", proxy_header},
      {"pgoutput", pgoutput},         {"plan", plan}};
  const char* wanted = std::getenv("PGBRAID_FUZZ_TARGET");
  for (const auto& [name, target] : kTargets) {
    if (wanted != nullptr && name == wanted) return target;
  }
  check(false, "PGBRAID_FUZZ_TARGET names a target");
  return nullptr;
}

}  // namespace
}  // namespace pgbraid::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto kTarget = pgbraid::fuzz::chosen_target();
  kTarget({reinterpret_cast<const char*>(data), size});
  return 0;
}
