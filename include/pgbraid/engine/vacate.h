#pragma once

#include <string_view>

#include "pgbraid/io/task.h"

namespace pgbraid::engine {

class Worker;
class SharedDatabase;

// Closes our backends in the server-side database `dbname`, for a statement such as DROP DATABASE
// that needs it to be unused. That covers every user, worker and name in [databases]. Idle backends
// close at once and the others as they are released; clients that want one get a new one, but
// min_pool_size is not kept up for a few seconds.
//
// Nothing is closed while the database has clients, so that the server refuses the statement as it
// would without a pooler. The statement's own client, whose database is `own`, does not count.
[[nodiscard]] io::Pending vacate_database(Worker& worker, std::string_view dbname,
                                          const SharedDatabase& own);

}  // namespace pgbraid::engine
