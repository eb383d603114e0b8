#pragma once

#include <optional>
#include <vector>

#include "pgbraid/session/request.h"

namespace pgbraid::batch {

// Several batchable reads under one Sync. They are one transaction, so they ride together and fall
// back together. It points into the input.
struct Pipeline {
  struct Read {
    session::Request request;
    session::VerdictRef verdict;
  };

  std::vector<Read> reads;
  Digest shape;  // Of them all, in order.
};

// Nothing unless the input starts with a whole pipeline.
[[nodiscard]] std::optional<Pipeline> read_pipeline(std::string_view input,
                                                    const session::Client& client,
                                                    session::Context& context);

// Removes the read or pipeline that a batch has answered from the front of `in`, and leaves the
// client's unnamed statement as a server would. Returns how many bytes that was.
std::size_t take_answered(Buffer& in, const session::Classified& memo, session::Client& client,
                          session::Context& context);

}  // namespace pgbraid::batch
