#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string>

#include "cuda/check.hpp"
#include "cuda/emulator/tests/planted.hpp"
#include "support/child_process.hpp"

namespace {

/// What a process prints that runs the program and fails. Nothing if it succeeds.
std::string planted_report(const planted::Bug& bug, bool plant) {
  const int output = ::memfd_create("report", 0);
  REQUIRE(output >= 0);
  std::fflush(nullptr);
  const bool succeeded = test::ChildProcess([&] {
                           ::dup2(output, STDERR_FILENO);
                           test::Rig rig;
                           const bool right = bug.program(rig, plant);
                           if (!right) std::fputs(planted::wrong_result, stderr);
                           return right;
                         }).succeeds();
  std::array<char, 2048> words{};
  CHECK(::pread(output, words.data(), words.size() - 1, 0) >= 0);
  ::close(output);
  return succeeded ? "" : std::string("failed: ") + words.data();
}

void planted_check(std::span<const planted::Bug> bugs) {
  const bool racing = emulator::mode() == emulator::Mode::race;
  for (const planted::Bug& bug : bugs) {
    INFO(bug.name);
    CHECK(planted_report(bug, false) == test::nothing);
    if (const char* const expected = racing ? bug.under_race_checker : bug.under_asan) {
      CHECK(test::lacking(planted_report(bug, true), {expected}) == test::nothing);
    }
  }
}

}  // namespace

TEST_CASE("The emulator catches bugs planted in kernels, and passes the kernels without them") {
  planted_check(planted::in_kernels());
}

TEST_CASE("The emulator catches bugs planted in host code, and passes the code without them") {
  planted_check(planted::in_host_code());
}

TEST_CASE("The emulator catches bugs planted between devices, and passes the code without them") {
  planted_check(planted::between_devices());
}
