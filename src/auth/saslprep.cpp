#include <absl/strings/str_replace.h>
#include <idn-free.h>
#include <stringprep.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "pgbraid/auth/derivation.h"

// PostgreSQL departs from RFC 4013 in two ways, and its keys are the ones that must match. It
// checks for prohibited characters before it normalises, and it normalises by today's Unicode.
namespace pgbraid::auth {
namespace {

// libidn's profile, less the step that normalises.
std::vector<Stringprep_profile> mapping_and_checks() {
  std::vector<Stringprep_profile> steps;
  for (const Stringprep_profile* step = stringprep_saslprep; step->operation != 0; ++step) {
    if (step->operation != STRINGPREP_NFKC) steps.push_back(*step);
  }
  steps.emplace_back();  // A zeroed step ends the profile.
  return steps;
}

// libidn has the tables of Unicode 3.2, in which Corrigendum 4 later corrected five ideographs.
std::string with_corrected_ideographs(const char* text) {
  return absl::StrReplaceAll(text, {{"\U0002F868", "\u36FC"},
                                    {"\U0002F874", "\u5F53"},
                                    {"\U0002F91F", "\U000243AB"},
                                    {"\U0002F95F", "\u7AEE"},
                                    {"\U0002F9BF", "\u45D7"}});
}

}  // namespace

std::string saslprep(const std::string& password) {
  const auto is_ascii = [](char c) { return static_cast<unsigned char>(c) < 0x80; };
  if (std::all_of(password.begin(), password.end(), is_ascii)) return password;

  // Mapping only drops characters or turns them into spaces, so it can work in place.
  std::string mapped = password;
  const int status = stringprep(mapped.data(), mapped.size() + 1, STRINGPREP_NO_UNASSIGNED,
                                mapping_and_checks().data());
  if (status != STRINGPREP_OK || mapped.front() == '\0') return password;

  const std::unique_ptr<char, decltype(&idn_free)> normalised(
      stringprep_utf8_nfkc_normalize(with_corrected_ideographs(mapped.c_str()).c_str(), -1),
      idn_free);
  return normalised ? normalised.get() : password;
}

}  // namespace pgbraid::auth
