#include "layered_batch.hpp"
#include "support/allocations.hpp"

namespace {

using CheckpointContext = sb::Context<sb::Cpu>;
using CheckpointTensor = sb::Tensor<CheckpointContext>;

template <class T>
void check_checkpointing_halves(sb::Reduce reduce) {
  const test::LayeredBatch cluster(std::vector<std::size_t>(9, 48), {1, 16}, 5);
  sb::GraphSageOptions options{
      .in = 16, .hidden = 16, .classes = 5, .layers = 8, .reduce = reduce, .dropout = 0.3F};
  const test::StepResult plain = test::sage_step<T>(options, cluster.batch);
  options.checkpointing = true;
  const test::StepResult saving = test::sage_step<T>(options, cluster.batch);
  CHECK(saving.loss == plain.loss);
  CHECK((saving.gradients == plain.gradients));
  CHECK(plain.gradients.front() != 0);
  CHECK(2 * saving.bytes <= plain.bytes);
}

}  // namespace

TEST_CASE("Checkpointing halves the memory of eight layers and changes no bit") {
  check_checkpointing_halves<float>(sb::Reduce::mean);
  check_checkpointing_halves<float>(sb::Reduce::max);
  check_checkpointing_halves<sb::fp16>(sb::Reduce::mean);
}

TEST_CASE("Checkpointing changes no bit on sampled blocks of images") {
  const test::LayeredBatch sampled({30, 20, 12, 7, 5, 3}, {1, 3, {1, 2, 3}}, 4);
  sb::GraphSageOptions options{
      .in = 3, .hidden = 7, .classes = 4, .layers = 5, .dropout = 0.3F, .head = true};
  const test::StepResult plain = test::sage_step<float>(options, sampled.batch);
  options.checkpointing = true;
  CHECK((test::sage_step<float>(options, sampled.batch).gradients == plain.gradients));
}

TEST_CASE("Checkpoints nest and capture and may copy a stored input") {
  const test::LayeredBatch input({9, 9}, {1, 5}, 5);
  const auto run = [&](bool saving) {
    CheckpointContext ctx;
    const sb::Linear layer(ctx, {.in = 5, .out = 5});
    const auto call = [saving](auto function, const CheckpointTensor& x) {
      return saving ? checkpoint(function, x) : function(x);
    };
    const auto block = [&layer](const CheckpointTensor& h) { return layer(h, {true, 0.2F}); };
    sb::Tape tape(ctx);
    const auto x = tape.input(input.batch);
    const auto first = tape.variable({9, 5}, test::Random(1).reals(45));
    const auto second = tape.variable({9, 5}, test::Random(2).reals(45));
    auto y = call(block, x);
    CHECK((x.stored() != nullptr) == saving);
    y = call([=](const auto& h) { return call(block, second + call(block, h + first) + x); }, y);
    y = call([](const auto& h) { return h; }, y) + call(block, y) + dropout(x, 0.5F) + first;
    const auto loss = call([&](const auto& h) { return cross_entropy(h, input.batch.labels); }, y);
    tape.backward(loss);
    return std::vector{y.to_vector(),
                       x.to_vector(),
                       first.gradient(),
                       second.gradient(),
                       test::vector_of(ctx.gradients()),
                       {tape.next_key().uniform(0)}};
  };
  CHECK((run(true) == run(false)));
}

TEST_CASE("A checkpoint refuses what it cannot keep or replay") {
  CheckpointContext ctx;
  sb::Tape tape(ctx);
  const auto x = tape.variable({1, 1}, std::vector{2.0F});
  CheckpointTensor escaped = x;
  int calls = 0;
  const auto y = checkpoint(
      [&](const CheckpointTensor& h) {
        escaped = relu(h);
        return calls++ == 0 ? h + h : concat_rows(h, h);
      },
      x);
  CHECK(y.item() == 4);
  CHECK_FAILS(escaped.item(), "inside a checkpoint");
  CHECK_FAILS(tape.backward(y), "another tensor when it was replayed");
}

TEST_CASE("A checkpointed step allocates nothing and takes the memory that it reports") {
  const test::LayeredBatch cluster(std::vector<std::size_t>(5, 600), {1, 16}, 5);
  CheckpointContext ctx({.threads = 1});
  const sb::GraphSage model(
      ctx, {.in = 16, .hidden = 16, .classes = 5, .layers = 4, .checkpointing = true});
  const auto step = [&] {
    sb::Tape tape(ctx);
    tape.backward(cross_entropy(model(tape.input(cluster.batch), cluster.batch.blocks),
                                cluster.batch.labels));
    return tape.bytes();
  };
  step();
  const auto before = test::allocations();
  const std::size_t bytes = step();
  CHECK(test::allocations() == before);
  ctx.backend().trim();
  const std::size_t used = ctx.budget().used();
  ctx.trim();
  const std::size_t records = sb::KiB(64);
  CHECK(used - ctx.budget().used() == sb::detail::Arena::footprint(bytes) + records);
}

TEST_CASE("The planner's footprint bounds a step closely with and without checkpoints") {
  const bool checkpointing = GENERATE(false, true);
  sb::Context<sb::Cpu, sb::fp16> ctx({.threads = 1});
  const sb::GraphSage model(
      ctx, {.in = 3, .hidden = 9, .classes = 21, .layers = 5, .checkpointing = checkpointing});
  const auto peaks = [&](const sb::Batch& batch) {
    sb::Tape tape(ctx);
    tape.backward(cross_entropy(model(tape.input(batch), batch.blocks), batch.labels));
    return tape.peaks();
  };
  const sb::detail::Footprint footprint(5, {1, 3}, {}, peaks);
  // Each shape has its peak in another segment. In the last, layers share one square block.
  using Shape = std::vector<std::size_t>;
  for (const Shape& rows : {Shape{1001, 1000, 9, 8, 7, 6}, Shape{504, 503, 502, 501, 7, 6},
                            Shape{305, 304, 303, 302, 301, 300}, Shape(6, 300)}) {
    const test::LayeredBatch layered(rows, {1, 3}, 21);
    const std::vector<std::size_t> all = peaks(layered.batch);
    const std::size_t actual = *std::max_element(all.begin(), all.end());
    // Its allowance for padding would hide an error in batches this small.
    const std::size_t bound = footprint.bytes(layered.batch.blocks) - sb::KiB(16);
    CHECK(actual <= bound + sb::KiB(2));
    CHECK(bound <= (rows.front() == rows.back() ? actual + (actual / 2) : actual));
  }
}
