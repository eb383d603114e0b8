#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pgbraid/catalog/snapshot.h"

namespace pgbraid::catalog {

// A text's verdict in words for an operator, as pairs of a topic and its value. If the text is not
// inert, the pairs with the topic "because" are the chain from it to the code at fault.
using Explanation = std::vector<std::pair<std::string, std::string>>;
[[nodiscard]] Explanation explain(std::string_view text, const Snapshot* snapshot);

}  // namespace pgbraid::catalog
