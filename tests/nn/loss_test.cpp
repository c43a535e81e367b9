#include <sagebrush/sagebrush.hpp>

#include "support/inputs.hpp"

TEST_CASE("Losses of a batch's parts add up to the whole's") {
  const std::vector<float> x = test::Random(1).reals(15);
  const std::vector<sb::Label> labels = {2, -1, 0, 0, 1};
  const std::vector<float> weights = {1, 2, 3, 0.5F, 4};
  const std::vector<float> class_weights = {1, 7, 0.25F};
  std::vector<float> values = test::Random(2).reals(15);
  values[1] = values[14] = std::nanf("");
  sb::Context<sb::Cpu> ctx;
  sb::Tape tape(ctx);
  const auto losses = [&](std::size_t first, std::size_t rows) {
    const auto y = tape.constant({rows, 3}, std::span(x).subspan(3 * first, 3 * rows));
    const auto own_weights = std::span(weights).subspan(first, rows);
    const sb::Labels part(std::span<const sb::Label>(&labels[first], rows), own_weights);
    const sb::Targets targets(std::span<const float>(&values[3 * first], 3 * rows), 3, own_weights);
    return concat_rows(cross_entropy(y, part.as_part_of(labels), class_weights),
                       mean_squared_error(y, targets.as_part_of(13)));
  };
  CHECK(test::relative_error((losses(0, 2) + losses(2, 3)).to_floats(), losses(0, 5).to_floats()) <
        1e-6);
}

TEST_CASE("Losses with nothing to average over are zero and so are their gradients") {
  const std::vector<float> unknown(2, std::nanf(""));
  const std::vector<sb::Label> labels = {0};
  sb::Context<sb::Cpu> ctx;
  sb::Tape tape(ctx);
  const auto x = tape.variable({1, 2}, std::vector{1.0F, 2.0F});
  const auto loss = binary_cross_entropy(x, {unknown, 2}) + mean_squared_error(x, {unknown, 2}) +
                    cross_entropy(x, labels, std::vector{0.0F, 1.0F}) +
                    binary_cross_entropy(pair_scores(x, {}, {}), {std::span<const float>(), 1});
  tape.backward(loss);
  CHECK(loss.item() == 0);
  CHECK(x.gradient() == std::vector{0.0F, 0.0F});
}

TEST_CASE("Losses name what does not fit") {
  const std::vector<float> values = {0, 1, 2, 0};
  const std::vector<float> infinite = {HUGE_VALF};
  const std::vector<sb::Label> labels = {0, 1};
  const std::vector<sb::Label> whole = {0, 1, 5};
  const std::vector<sb::NodeId> rows = {0, 2};
  CHECK_FAILS(sb::Targets(values, 3), "4 values in rows of 3");
  CHECK_FAILS(sb::Targets(values, 0), "rows of 0");
  CHECK_FAILS(sb::Targets(values, 2, values), "4 weights for 2 rows");
  CHECK_FAILS(sb::Targets(infinite, 1), "infinite", "NaN");
  STATIC_REQUIRE_FALSE(std::is_constructible_v<sb::Targets, std::vector<float>, std::size_t>);

  sb::Context<sb::Cpu> ctx;
  sb::Tape tape(ctx);
  const auto x = tape.constant({2, 2}, values);
  const std::vector<float> even = {1, 1};
  CHECK_FAILS(binary_cross_entropy(x, {values, 2}), "above 1");
  CHECK_FAILS(mean_squared_error(x, {values, 1}), "[2 rows, 2 channels]", "[4 rows, 1 channels]");
  CHECK_FAILS(cross_entropy(x, labels, values), "4 class weights for 2 classes");
  CHECK_FAILS(cross_entropy(x, labels, std::vector{1.0F, -1.0F}), "class weight of -1");
  CHECK_FAILS(cross_entropy(x, sb::Labels(labels).as_part_of(3), even), "whole batch");
  CHECK_FAILS(cross_entropy(x, sb::Labels(labels).as_part_of(whole), even), "label 5");
  CHECK_FAILS(pair_scores(x, rows, {}), "2 left rows and 0 right");
  CHECK_FAILS(pair_scores(x, rows, rows), "row 2", "2 embeddings");
  CHECK_FAILS(concat_rows(x, tape.constant({1, 4}, values)), "same positions and channels");
}
