#pragma once

// The backends under test, and the harness that holds each to the oracle.

#include <deque>
#include <map>
#include <sagebrush/backend/backend.hpp>
#include <sagebrush/backend/cpu.hpp>
#include <sagebrush/backend/reference.hpp>

#include "support/inputs.hpp"

/// The microkernels with AVX-512's lanes and tiles but none of its instructions, so that its
/// shapes are tested on processors without it.
// NOLINTBEGIN(misc-definitions-in-headers)
namespace sagebrush::detail::cpu::wide {
inline constexpr std::string_view name = "wide";
inline constexpr std::size_t lanes = 16;
inline constexpr std::size_t tile_vectors = 4;
#include "sagebrush/backend/cpu/simd/vector.inl"
// In this order: each builds on the one before.
#include "sagebrush/backend/cpu/simd/portable.inl"
// The kernels themselves.
#include "sagebrush/backend/cpu/simd/table.inl"
}  // namespace sagebrush::detail::cpu::wide
// NOLINTEND(misc-definitions-in-headers)

static_assert(sb::Backend<sb::Cpu>);
static_assert(sb::Backend<sb::Reference> && sb::Backend<sb::Reference, double>);
static_assert(!sb::Backend<sb::Cpu, double>);

namespace test {

/// A kernel's inputs, the same numbers for every T, and its outputs. Each has an allocation of its
/// own, so that AddressSanitizer sees its bounds.
template <class T>
class Operands {
 public:
  using Scalar = T;

  sb::TensorView<T> input(const sb::Layout& layout) {
    return keep(layout, random.reals<T>(layout.size()));
  }

  /// Of only a few values, so that maxima tie.
  sb::TensorView<T> coarse_input(const sb::Layout& layout) {
    const auto view = input(layout);
    for (T& value : view.flat()) value = std::round(3 * value);
    return view;
  }

  /// Is compared afterwards. It starts as NaN, or as numbers if the kernel adds to it.
  sb::Sink<T> sink(const sb::Layout& layout, bool accumulate) {
    outputs_.push_back(accumulate ? input(layout)
                                  : keep(layout, std::vector<T>(layout.size(), T(std::nanf("")))));
    return {outputs_.back(), accumulate};
  }
  sb::TensorView<T> output(const sb::Layout& layout) { return sink(layout, false).view; }

  std::vector<std::vector<double>> results() const {
    std::vector<std::vector<double>> all;
    all.reserve(outputs_.size());
    for (const auto& view : outputs_) all.emplace_back(view.flat().begin(), view.flat().end());
    return all;
  }

  Random random{11};

 private:
  sb::TensorView<T> keep(const sb::Layout& layout, std::vector<T> values) {
    return {arrays_.emplace_back(std::move(values)).data(), layout};
  }

  std::deque<std::vector<T>> arrays_;
  std::vector<sb::TensorView<T>> outputs_;
};

/// Calls `visit(backend)` for every float backend, instruction set, and two thread counts.
template <class Visitor>
void for_each_backend(Visitor visit) {
  struct WideCpu : sb::Cpu {
    WideCpu(sb::Budget& budget, std::size_t threads)
        : Cpu(budget, threads, sb::detail::cpu::wide::microkernels) {}
  };
  sb::Budget budget(sb::GiB(1));
  sb::Reference reference;
  visit(reference);
  for (const std::size_t threads : {1U, 3U}) {
    for (const sb::Isa isa : {sb::Isa::baseline, sb::Isa::avx2, sb::Isa::avx512}) {
      if (!sb::is_supported(isa)) continue;
      sb::Cpu cpu(budget, threads, {.isa = isa});
      visit(cpu);
    }
    WideCpu wide(budget, threads);
    visit(static_cast<sb::Cpu&>(wide));
  }
}

using Results = std::vector<std::vector<double>>;

inline void check_against(const Results& actual, const Results& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO("output " << i);
    REQUIRE(std::none_of(expected[i].begin(), expected[i].end(),
                         [](double x) { return std::isnan(x); }));
    CHECK(relative_error(actual[i], expected[i]) < 3e-6);
  }
}

/// Runs `scenario(backend, operands)` on every backend. The outputs must be close to those of the
/// reference backend in double, and the same bit for bit at each thread count.
template <class Scenario>
void check_conformance(Scenario scenario) {
  sb::Reference oracle;
  Operands<double> exact;
  scenario(oracle, exact);
  const Results expected = exact.results();
  std::map<std::string_view, Results> first_seen;
  for_each_backend([&](auto& backend) {
    INFO("backend " << backend.name());
    Operands<float> operands;
    scenario(backend, operands);
    const Results actual = operands.results();
    check_against(actual, expected);
    CHECK((first_seen.try_emplace(backend.name(), actual).first->second == actual));
  });
}

}  // namespace test
