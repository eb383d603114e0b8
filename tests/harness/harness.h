#pragma once

// What nearly every integration test needs.
#include <gtest/gtest.h>

#include "harness/client.h"
#include "harness/libpq.h"
#include "harness/pooler.h"
#include "harness/postgres.h"
#include "harness/system.h"
