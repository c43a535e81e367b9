// Every task with every architecture and every input, in one process. dist/ranks/ adds the ranks.

#include "support/combinations.hpp"

TEST_CASE("Tasks, architectures and inputs all resume, and all keep to a tight budget", "[task]") {
#ifdef SAGEBRUSH_SANITIZED
  constexpr bool pairs_only = true;
#else
  constexpr bool pairs_only = false;
#endif
  for (const test::Combination& combination : test::combinations(pairs_only)) {
    INFO(combination.name());
    const test::CombinationRunner runner(combination);
    const test::Trained plain = runner.run({});
    CHECK(plain.result.split_steps == 0);
    CHECK(plain.result.test.value_or(sb::Evaluation()).nodes != 0);
    test::check_same_bits(runner.run({.stop_after = 3}), plain);

    const auto [memory, tight] = runner.run_in_parts();
    test::check_within_rounding(tight, plain);
    test::check_same_bits(runner.run({.memory = memory, .stop_after = 1}), tight);
  }
}
