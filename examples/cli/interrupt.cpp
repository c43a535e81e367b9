#include "interrupt.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <sagebrush/io/unfinished_files.hpp>
#include <string_view>

namespace cli {
namespace {

// A signal handler can reach nothing but globals.
std::atomic<bool> deferring = false;
std::atomic<bool> speaking = true;
std::atomic<int> first_signal = 0;
std::atomic<std::int64_t> first_signal_ms = 0;

void clean_up_and_die(int number) {
  if (!sagebrush::remove_unfinished_files(number)) return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void on_interrupt(int number) {
  if (!deferring) {
    if (!sagebrush::remove_unfinished_files(number)) return;
    constexpr std::string_view message = "sagebrush: interrupted before the first step\n";
    [[maybe_unused]] const auto written =
        ::write(STDERR_FILENO, message.data(), speaking ? message.size() : 0);
    ::_exit(128 + number);
  }
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  const std::int64_t ms = (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
  if (std::int64_t first = 0; first_signal_ms.compare_exchange_strong(first, ms)) {
    first_signal = number;
  } else if (ms - first > 200) {  // timeout(1) signals both its child and its group: that is one.
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

}  // namespace

void clean_up_on_interrupt() {
  struct sigaction action{};
  action.sa_handler = clean_up_and_die;
  ::sigfillset(&action.sa_mask);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    ::sigaction(number, nullptr, &before);
    if (before.sa_handler != SIG_IGN) ::sigaction(number, &action, nullptr);
  }
}

void exit_on_interrupt(bool with_message) {
  speaking = with_message;
  struct sigaction action{};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
  struct sigaction before{};
  ::sigaction(SIGHUP, nullptr, &before);
  if (before.sa_handler != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);  // As under nohup.
}

void defer_interrupt() { deferring = true; }

int interrupt_status() { return first_signal == 0 ? 0 : 128 + first_signal; }

}  // namespace cli
