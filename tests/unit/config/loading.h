#pragma once

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "pgbraid/config/load.h"

namespace pgbraid::config {

inline SnapshotPtr must(const Result<SnapshotPtr>& result) {
  if (!result) throw std::runtime_error(result.error());
  return *result;
}

// `ini` starts inside [pgbouncer], on line 2.
inline SnapshotPtr loaded(const std::string& ini, TextMap files = {}) {
  return must(load_text("[pgbouncer]\n" + ini, std::move(files)));
}

inline void expect_holds(const std::string& text, const std::string& part) {
  EXPECT_NE(text.find(part), std::string::npos) << text << "\nlacks: " << part;
}

// Tests write every password as hunter2, which no error may show.
template <typename T>
void expect_refusal(const Result<T>& result, const std::string& part) {
  ASSERT_FALSE(result) << "expected: " << part;
  expect_holds(result.error(), part);
  EXPECT_EQ(result.error().find("hunter2"), std::string::npos) << result.error();
}

inline void expect_note(const Snapshot& snapshot, const std::string& part) {
  ASSERT_EQ(snapshot.notes.size(), 1U) << "expected: " << part;
  expect_holds(snapshot.notes[0], part);
  EXPECT_EQ(snapshot.notes[0].find("hunter2"), std::string::npos) << snapshot.notes[0];
}

struct TextPair {
  std::string given, expected;
};

}  // namespace pgbraid::config
