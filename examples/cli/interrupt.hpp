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

/// From now on, SIGINT, SIGTERM and SIGHUP remove the unfinished outputs and end the program at
/// once, with a status and perhaps a message. An ignored SIGHUP stays ignored.
void exit_on_interrupt(bool with_message);

/// From now on, the first of those signals is only noted, so that training can save. A second one
/// kills the program.
void defer_interrupt();

/// Returns 0 until a signal has been noted, and then the status that a shell would report for it:
/// 130 for SIGINT, 143 for SIGTERM or 129 for SIGHUP.
int interrupt_status();

}  // namespace cli
