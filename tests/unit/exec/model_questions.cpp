#include <algorithm>

#include "model.h"
#include "notation.h"

namespace pgbraid::exec::test {

bool Model::is_question(std::string_view text) {
  return text.size() > 40 && text.find("pg_") != std::string_view::npos;
}

// Any other question gets no rows.
std::vector<wire::Row> Model::answer(std::string_view question) const {
  static const auto kSetUp = Defaults::questions({});
  if (const auto found = std::ranges::find(kSetUp, question, &Question::text);
      found != kSetUp.end())
    return set_up_answers().at(static_cast<std::size_t>(found - kSetUp.begin()));
  return scan_answer(question, host->migrated);
}

}  // namespace pgbraid::exec::test
