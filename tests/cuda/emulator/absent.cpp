// Stands in for the emulator when the tests link NVIDIA's libraries.

#include "cuda/emulator/control.hpp"

namespace emulator {

Mode mode() { return Mode::card; }
Counts counts() { return {}; }
Counts all_counts() { return {}; }
std::vector<Launch> record_launches(const std::function<void()>& body) {
  body();
  return {};
}
Machine Pretend::exchange(const Machine& wanted) { return wanted; }

}  // namespace emulator
