#pragma once

#include "pgbraid/net/stream.h"

namespace pgbraid::net {

using Connected = io::Callback<Result<std::unique_ptr<Stream>>>;

// Connects to `address`. There is no timeout: drop the handle to give up. An error is the system's
// text alone, such as "Connection refused".
[[nodiscard]] io::Pending connect(Loop& loop, const io::Address& address,
                                  const SocketOptions& options, Connected done);

}  // namespace pgbraid::net
