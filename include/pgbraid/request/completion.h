#pragma once

#include "pgbraid/sql/analysis.h"
#include "pgbraid/wire/protocol.h"

namespace pgbraid::request {

// How a request ended. Each request has exactly one, whichever executor ran it, and it is reported
// just before the client is sent its ReadyForQuery.
struct Completion {
  wire::Status status = wire::Status::kIdle;
  bool failed = false;  // It met an error, so some of its statements may not have run.
  // What it, or an earlier request of the same visit, may have done.
  sql::Effects effects = 0;
};

}  // namespace pgbraid::request
