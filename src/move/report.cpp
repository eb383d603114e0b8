#include "report.h"

#include <fmt/format.h>

#include <algorithm>

namespace pgbraid::move {

void Report::line(std::string_view label, std::string_view text) {
  out_ << fmt::format("{}{:<10} {}\n", std::exchange(mid_line_, false) ? "\n" : "", label, text)
       << std::flush;
}

void Report::begin_progress(std::int64_t total_rows) {
  rows_ = 0;
  total_rows_ = total_rows;
  began_ = drawn_ = Clock::now();
}

void Report::draw(bool finished) {
  constexpr std::size_t kWidth = 24;
  const Time now = Clock::now();
  if (!finished && now - drawn_ < std::chrono::milliseconds(is_terminal_ ? 100 : 1000)) return;
  drawn_ = now;
  // The tenant may have grown since its rows were counted.
  const std::int64_t total = finished ? rows_ : std::max(total_rows_, rows_);
  const double done = finished ? 1 : static_cast<double>(rows_) / static_cast<double>(total);
  const double seconds = std::chrono::duration<double>(now - began_).count();
  const std::string time = finished
                               ? fmt::format("in {:.1f} s", seconds)
                               : fmt::format("about {:.0f} s left", seconds * (1 - done) / done);
  const std::string bar(static_cast<std::size_t>(done * kWidth), '#');
  mid_line_ = is_terminal_ && !finished;
  out_ << fmt::format("{}{:<10} [{:.<{}}] {:3.0f}%  {} of {} rows, {}{}",
                      is_terminal_ ? "\r\x1b[K" : "", "copy", bar, kWidth, done * 100, rows_, total,
                      time, mid_line_ ? "" : "\n")
       << std::flush;
}

}  // namespace pgbraid::move
