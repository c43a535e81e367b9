#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <string>
#include <string_view>

#include "output.hpp"

namespace cli {

/// Such as "42s", "3m05s" or "2h10m".
inline std::string duration_text(double seconds) {
  const auto whole = static_cast<long>(std::ceil(std::min(seconds, 1e12)));
  const auto two_digits = [](long n) { return (n < 10 ? "0" : "") + std::to_string(n); };
  if (whole < 60) return std::to_string(whole) + "s";
  if (whole < 3600) return std::to_string(whole / 60) + "m" + two_digits(whole % 60) + "s";
  return std::to_string(whole / 3600) + "h" + two_digits(whole / 60 % 60) + "m";
}

/// Such as "[#####---------------] 25%  12s left".
inline std::string progress_text(std::size_t done, std::size_t total, double elapsed) {
  constexpr std::size_t width = 20;
  const double share = total == 0 ? 1 : static_cast<double>(done) / static_cast<double>(total);
  const auto filled = std::min(width, static_cast<std::size_t>(share * width));
  return "[" + std::string(filled, '#') + std::string(width - filled, '-') + "] " +
         fixed(std::floor(100 * share), 0) + "%" +
         (done == 0 ? "" : "  " + duration_text(elapsed * (1 - share) / share) + " left");
}

/// Shows progress on standard error: redrawn in place on a terminal, and as a rare line in a log.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  /// The time left is estimated anew for each `stage`. `suffix()` gives the end of the line.
  template <class Suffix>
  void update(std::string_view stage, std::size_t done, std::size_t total, Suffix suffix) {
    const Clock::time_point now = Clock::now();
    if (stage != stage_) {
      stage_ = stage;
      start_ = last_call_;
    }
    last_call_ = now;
    const bool due = seconds(now - shown_) >= (terminal_ ? 0.1 : 30) || (terminal_ && !visible_);
    if (!due) return;
    shown_ = now;
    std::string line = progress_text(done, total, seconds(now - start_)) + "  " + stage_ + suffix();
    if (!terminal_) {
      std::fprintf(stderr, "%s\n", line.c_str());
      return;
    }
    // A line that wraps could not be redrawn.
    if (winsize size{}; ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1) {
      line = line.substr(0, size.ws_col - 1U);
    }
    std::fprintf(stderr, "\r%s\033[K", line.c_str());
    visible_ = true;
  }

  void update(std::string_view stage, std::size_t done, std::size_t total) {
    update(stage, done, total, [] { return ""; });
  }

  /// For a pass over the graph. Each pass reports at its start, which restarts the estimate.
  std::function<void(double)> follow(const char* stage) {
    return [this, stage, last = 1.0](double share) mutable {
      constexpr std::size_t total = 10'000;
      if (share < last || share == 0) {
        stage_ = stage;
        shown_ = start_ = Clock::now();
      }
      last = share;
      update(stage, static_cast<std::size_t>(share * total), total);
    };
  }

  /// Makes way for other output.
  void clear() {
    if (visible_) std::fputs("\r\033[K", stderr);
    visible_ = false;
  }

 private:
  using Clock = std::chrono::steady_clock;

  static double seconds(Clock::duration span) {
    return std::chrono::duration<double>(span).count();
  }

  bool terminal_ = ::isatty(STDERR_FILENO) != 0;
  std::string stage_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_call_ = start_;
  Clock::time_point shown_ = start_;
  bool visible_ = false;
};

}  // namespace cli
