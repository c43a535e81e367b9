#pragma once

// The backends under test, and the harness that holds each to the oracle.

#include <map>
#include <sagebrush/backend/backend.hpp>
#include <sagebrush/backend/cpu.hpp>
#include <sagebrush/backend/cpu/simd/prelude.hpp>
#include <sagebrush/backend/reference.hpp>

#include "backend/operands.hpp"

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

static_assert(sb::Backend<sb::Cpu> && sb::Backend<sb::Cpu, sb::bf16> &&
              sb::Backend<sb::Cpu, sb::fp16>);
static_assert(sb::Backend<sb::Reference> && sb::Backend<sb::Reference, double>);
static_assert(!sb::Backend<sb::Cpu, double>);

namespace test {

/// Calls `visit(cpu)` for every instruction set, and each thread count.
template <class Visitor>
void for_each_cpu(Visitor visit, std::initializer_list<std::size_t> thread_counts = {1, 3}) {
  struct WideCpu : sb::Cpu {
    WideCpu(sb::Budget& budget, std::size_t threads)
        : Cpu(budget, threads, sb::detail::cpu::wide::microkernels) {}
  };
  sb::Budget budget(sb::GiB(1));
  for (const std::size_t threads : thread_counts) {
    for (const sb::Isa isa : {sb::Isa::baseline, sb::Isa::avx2, sb::Isa::avx512}) {
      if (!sb::is_available(isa)) continue;
      sb::Cpu cpu(budget, threads, {.isa = isa});
      visit(cpu);
    }
    WideCpu wide(budget, threads);
    visit(static_cast<sb::Cpu&>(wide));
  }
}

/// The same, and the reference backend.
template <class Visitor>
void for_each_backend(Visitor visit) {
  sb::Reference reference;
  visit(reference);
  for_each_cpu(visit);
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

/// check_conformance() for the CPU backend in bf16 and fp16: each output is the oracle's, rounded
/// once. Outputs in float keep float's precision.
template <class Scenario>
void check_half_conformance(Scenario scenario, int more_roundings = 0) {
  sb::Reference oracle;
  Operands<double> exact(true);
  scenario(oracle, exact);
  const Results expected = exact.results();
  const auto check = [&]<class H>(H, double unit, auto for_each) {
    std::map<std::string_view, Results> first_seen;
    for_each([&](sb::Cpu& cpu) {
      INFO("backend " << cpu.name() << " in " << name_of(sb::dtype_of<H>));
      Operands<H> operands(true);
      scenario(cpu, operands);
      const Results actual = operands.results();
      const auto [first, is_new] = first_seen.try_emplace(cpu.name(), actual);
      CHECK((first->second == actual));
      for (std::size_t i = 0; is_new && i < expected.size(); ++i) {
        INFO("output " << i);
        CHECK(count_misses(actual.at(i), expected[i], operands.is_half[i] ? unit : 0,
                           more_roundings) == 0);
      }
    });
  };
  // The two share their drivers, so one covers the instruction sets and the other the threads.
  check(sb::fp16(), 0x1p-11, [](auto visit) { for_each_cpu(visit, {1}); });
  check(sb::bf16(), 0x1p-8, [](auto visit) {
    sb::Budget budget(sb::GiB(1));
    for (const std::size_t threads : {1U, 3U}) {
      sb::Cpu cpu(budget, threads);
      visit(cpu);
    }
  });
}

template <class Scenario>
void check_every_precision(Scenario scenario, int more_roundings = 0) {
  check_conformance(scenario);
  check_half_conformance(scenario, more_roundings);
}

}  // namespace test
