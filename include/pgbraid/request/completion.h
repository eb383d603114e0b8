#pragma once

#include "pgbraid/sql/analysis.h"
#include "pgbraid/sql/redefinitions.h"
#include "pgbraid/wire/protocol.h"

namespace pgbraid::request {

// The shape of a request with one more statement.
[[nodiscard]] inline Digest extend_shape(Digest shape, Digest statement) {
  return shape == Digest{} ? statement : stable_chain(shape, statement);
}

// How a request ended. Each request has exactly one, whichever executor ran it, and it is reported
// just before the client is sent its ReadyForQuery.
struct Completion {
  wire::Status status = wire::Status::kIdle;
  bool failed = false;  // It met an error, so some of its statements may not have run.
  // What it, or an earlier request of the same visit, may have done.
  sql::Effects effects = 0;
  // Stands for its statements without their values; zero if it ran none.
  Digest shape = {};
  bool batchable = false;  // It was nothing but reads that a batch can run.
  // What the visit's DDL has changed, if any of that may be committed by now. It is only borrowed.
  const sql::Redefinitions* redefined = nullptr;
};

}  // namespace pgbraid::request
