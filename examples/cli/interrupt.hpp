#pragma once

#include <stdexcept>
#include <string>

namespace cli {

/// Ends a command that a signal has stopped.
class Interrupted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// From now on, SIGINT, SIGTERM and SIGHUP remove the unfinished outputs before they kill. One that
/// the caller ignores, as nohup does, stays ignored.
void clean_up_on_interrupt();

/// From now on, SIGINT and SIGTERM end the program at once, with a status and perhaps a message.
void exit_on_interrupt(bool with_message);

/// From now on, the first one is only noted. The second kills.
void defer_interrupt();

/// 0 until one has come; then what a shell would report for it, 130 or 143.
int interrupt_status();

}  // namespace cli
