#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>

#include "pgbraid/base/clock.h"

namespace pgbraid::move {

// What the operator reads.
class Report {
 public:
  Report(std::ostream& out, bool is_terminal) : out_(out), is_terminal_(is_terminal) {}

  // `label` is one word, which stands in a column of its own.
  void line(std::string_view label, std::string_view text);

  void begin_progress(std::int64_t total_rows);
  void count_row() {
    if (++rows_ % kRowsPerLook == 0) draw(false);
  }
  void end_progress() { draw(true); }

 private:
  static constexpr std::int64_t kRowsPerLook = 256;

  void draw(bool finished);

  std::ostream& out_;
  bool is_terminal_;
  bool mid_line_ = false;
  std::int64_t rows_ = 0;
  std::int64_t total_rows_ = 0;
  Time began_;
  Time drawn_;
};

}  // namespace pgbraid::move
