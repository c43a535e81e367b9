#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <string>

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

/// Such as "[#####---------------] 25%  12s left  step 50/200  loss 0.693".
inline std::string progress_text(std::size_t done, std::size_t total, double elapsed, double loss) {
  constexpr std::size_t width = 20;
  const double share = static_cast<double>(done) / static_cast<double>(total);
  const auto filled = static_cast<std::size_t>(share * width);
  return "[" + std::string(filled, '#') + std::string(width - filled, '-') + "] " +
         fixed(std::floor(100 * share), 0) + "%  " + duration_text(elapsed * (1 - share) / share) +
         " left  step " + std::to_string(done) + "/" + std::to_string(total) + "  loss " +
         fixed(loss, 3);
}

/// Shows progress on standard error: redrawn in place on a terminal, and as a rare line in a log.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void update(std::size_t done, std::size_t total, double loss) {
    const double elapsed = std::chrono::duration<double>(Clock::now() - start_).count();
    const bool due = elapsed - shown_at_ >= (terminal_ ? 0.1 : 30) || (terminal_ && !visible_);
    if (!due) return;
    shown_at_ = elapsed;
    std::string line = progress_text(done, total, elapsed, loss);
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

  /// Makes way for other output.
  void clear() {
    if (visible_) std::fputs("\r\033[K", stderr);
    visible_ = false;
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool terminal_ = ::isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  double shown_at_ = 0;
  bool visible_ = false;
};

}  // namespace cli
