#include <sagebrush/sagebrush.hpp>

#include "support/check.hpp"

TEST_CASE("A tensor that outlives its tape throws") {
  sb::Context<sb::Cpu> ctx;
  const auto stale = sb::Tape(ctx).constant({1, 1}, std::vector{2.0F});
  CHECK_FAILS(stale.item(), "tape has ended");
  sb::Tape tape(ctx);
  const auto fresh = tape.constant({1, 1}, std::vector{3.0F});
  CHECK_FAILS(fresh + stale, "tape has ended");
  CHECK(fresh.item() == 3);
}

TEST_CASE("A tape refuses to be misused") {
  sb::Context<sb::Cpu> ctx;
  sb::Context<sb::Cpu> other;
  sb::Tape tape(ctx);
  sb::Tape evaluating(other, sb::Mode::evaluate);
  const std::vector one = {1.0F};
  const auto x = tape.variable({1, 1}, one);
  const auto foreign = evaluating.variable({1, 1}, one);
  CHECK_FAILS(sb::Tape(ctx), "last tape is alive");
  CHECK_FAILS(ctx.trim(), "tape is alive");
  CHECK_FAILS(x + foreign, "another context");
  CHECK_FAILS(sb::Linear(other, {.in = 1, .out = 1})(x), "different contexts");
  CHECK_FAILS(evaluating.backward(foreign), "evaluating");
  CHECK_FAILS(tape.constant({2, 1}, one), "1 values", "give 2");
  CHECK_FAILS(tape.backward(tape.constant({1, 1}, one)), "depends on no parameter");
  CHECK_FAILS(tape.backward(tape.variable({2, 1}, std::vector<float>(2))), "not one number");
  CHECK_FAILS(relu(x).gradient(), "only a variable");
  tape.backward(x + x);
  CHECK(x.gradient() == std::vector{2.0F});
  CHECK_FAILS(tape.backward(x), "already run");
}

TEST_CASE("Gradients add up over tapes until an optimizer steps") {
  sb::Context<sb::Cpu> ctx;
  const sb::Linear layer(ctx, {.in = 1, .out = 1, .bias = false});
  layer.weight().assign(std::vector{1.0F});
  for (const float input : {2.0F, 3.0F}) {
    sb::Tape tape(ctx);
    tape.backward(layer(tape.constant({1, 1}, std::vector{input})));
  }
  CHECK(ctx.gradients()[0] == 5);
  sb::Sgd(ctx, {.lr = 0.5F}).step();
  CHECK(ctx.parameters()[0] == -1.5F);
  CHECK(ctx.gradients()[0] == 0);
}

TEST_CASE("A step over the budget throws and the next one runs") {
  sb::Context<sb::Cpu> ctx({.memory = sb::MiB(1)});
  const sb::Linear layer(ctx, {.in = 1, .out = 1000});
  const auto step = [&](std::size_t rows) {
    sb::Tape tape(ctx);
    return layer(tape.constant({rows, 1}, std::vector<float>(rows))).rows();
  };
  CHECK_FAILS(step(1000), "budget of 1.0 MiB", "activations");
  CHECK(step(10) == 10);
  CHECK(ctx.budget().peak() <= sb::MiB(1));
}

TEST_CASE("A batch with no labelled row has a loss and a gradient of zero") {
  sb::Context<sb::Cpu> ctx;
  sb::Tape tape(ctx);
  const std::vector<sb::Label> labels = {-1};
  const auto logits = tape.variable({1, 2}, std::vector{1.0F, 2.0F});
  const auto loss = cross_entropy(logits, labels);
  tape.backward(loss);
  CHECK(loss.item() == 0);
  CHECK(logits.gradient() == std::vector{0.0F, 0.0F});
}

TEST_CASE("A backward pass that fails leaves no half of a gradient") {
  sb::Context<sb::Cpu> ctx({.memory = sb::MiB(1.5), .threads = 1});
  const sb::Linear first(ctx, {.in = 1, .out = 100});
  const sb::Linear second(ctx, {.in = 100, .out = 1});
  const sb::Linear third(ctx, {.in = 1, .out = 1});
  const std::vector<float> ones(2000, 1);
  sb::Tape tape(ctx);
  const auto y = third(second(first(tape.constant({2000, 1}, ones))));
  CHECK_THROWS_AS(tape.backward(y, ones), sb::BudgetError);
  CHECK(std::count(ctx.gradients().begin(), ctx.gradients().end(), 0) ==
        std::ssize(ctx.gradients()));
}

TEST_CASE("A batch without a key gets a new dropout mask on each tape") {
  sb::Context<sb::Cpu> ctx;
  const auto key = [&] {
    sb::Tape tape(ctx);
    tape.input({.features = {.layout = {0, 1}}});
    return tape.next_key().bits(0);
  };
  const std::uint64_t first = key();
  CHECK(key() != first);
  STATIC_REQUIRE_FALSE(
      std::is_constructible_v<sb::Labels, std::vector<sb::Label>&, std::vector<float>>);
}

TEST_CASE("A host backend refuses rows that lie on a device") {
  sb::Context<sb::Cpu> ctx({.threads = 1});
  sb::Tape tape(ctx);
  CHECK_FAILS(tape.input(sb::StoredRows{.layout = {1, 1}, .on_device = true}), "on a device");
}

TEST_CASE("A tape tells which gradients are finished while its backward pass runs") {
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const sb::Linear first(ctx, {.in = 2, .out = 2});  // Six parameters each.
  const sb::Linear second(ctx, {.in = 2, .out = 2});
  const sb::Linear third(ctx, {.in = 2, .out = 2});
  const std::vector ones = {1.0F, 1.0F};
  const auto offsets_told = [&](const auto& model) {
    ctx.clear_gradients();
    std::vector<std::size_t> offsets;
    std::vector<float> when_told(ctx.gradients().size());
    sb::Tape tape(ctx);
    tape.on_gradients([&](std::size_t offset) {
      const std::size_t end = offsets.empty() ? when_told.size() : offsets.back();
      for (std::size_t i = offset; i < end; ++i) when_told[i] = ctx.gradients()[i];
      offsets.push_back(offset);
    });
    tape.backward(model(tape.constant({1, 2}, ones)), ones);
    CHECK(when_told == test::vector_of(ctx.gradients()));
    return offsets;
  };
  using Offsets = std::vector<std::size_t>;
  using Tensor = sb::Tensor<sb::Context<sb::Cpu>>;
  CHECK(offsets_told([&](const Tensor& x) { return third(second(first(x))); }) ==
        Offsets{18, 12, 6, 0});
  CHECK(offsets_told([&](const Tensor& x) { return first(second(x)); }) == Offsets{12, 12, 0});
  CHECK(offsets_told([&](const Tensor& x) {
          return third(checkpoint([&](const Tensor& h) { return second(first(h)); }, x));
        }) == Offsets{18, 12, 0});

  const auto furtive = [&](const Tensor& x) {
    return x.tape().record(x.values(), true, [&](auto) { third.weight().gradient()[0][0] += 1; });
  };
  CHECK_FAILS(offsets_told(furtive), "call values() before record()");
}
