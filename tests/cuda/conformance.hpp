#pragma once

// The harness that holds the CUDA backend to the oracle.

#include <list>
#include <sagebrush/backend/backend.hpp>
#include <sagebrush/backend/reference.hpp>
#include <sagebrush/cuda/cuda.hpp>

#include "backend/operands.hpp"
#include "cuda/check.hpp"

namespace test {

/// A backend and mapped pinned memory. Its budget is small, so that kernels cut small inputs up.
///
/// Unified memory would serve too, but it can hang a card.
class SmallGpu final : public SharedMemory {
 public:
  explicit SmallGpu(bool tf32 = false) : cuda(host_, 1, {.memory = budget(), .tf32 = tf32}) {}

  std::byte* allocate(std::size_t bytes) override {
    std::byte* const array = arrays_.emplace_back(unlimited_, "a test's arrays", bytes).data();
    // Or the backend would take it for the host's, and copy it before queued kernels had written
    // it.
    cuda.engine().mirrors.add({array, bytes}, array);
    return array;
  }
  void wait() override { cuda.engine().stream.synchronize(); }

 private:
  static std::size_t budget() { return gpu::Blas::workspace_bytes(0) + sb::MiB(2); }

  sb::Budget host_{sb::MiB(4)};
  sb::Budget unlimited_{sb::detail::too_large};
  std::list<gpu::PinnedMemory> arrays_;

 public:
  sb::Cuda cuda;
};

/// `scenario(backend, operands)` must give outputs close to the reference backend's in double.
template <class Scenario>
void check_conformance(Scenario scenario) {
  SKIP_WITHOUT_GPU();
  sb::Reference oracle;
  Operands<double> exact;
  scenario(oracle, exact);
  SmallGpu small;
  Operands<float> operands(false, &small);
  scenario(small.cuda, operands);
  check_against(operands.results(), exact.results());
}

/// In bf16 and fp16, each output is the oracle's, rounded once.
template <class Scenario>
void check_half_conformance(Scenario scenario, int more_roundings = 0) {
  SKIP_WITHOUT_GPU();
  sb::Reference oracle;
  Operands<double> exact(true);
  scenario(oracle, exact);
  const Results expected = exact.results();
  SmallGpu small;
  const auto check = [&]<class H>(H, double unit) {
    Operands<H> operands(true, &small);
    scenario(small.cuda, operands);
    const Results actual = operands.results();
    for (std::size_t i = 0; i < expected.size(); ++i) {
      INFO("output " << i << " in " << name_of(sb::dtype_of<H>));
      CHECK(count_misses(actual.at(i), expected[i], operands.is_half[i] ? unit : 0,
                         more_roundings) == 0);
    }
  };
  check(sb::fp16(), 0x1p-11);
  if (has_bf16()) check(sb::bf16(), 0x1p-8);
}

template <class Scenario>
void check_every_precision(Scenario scenario, int more_roundings = 0) {
  check_conformance(scenario);
  check_half_conformance(scenario, more_roundings);
}

}  // namespace test
