// Embedding tables on one process. tests/fixtures/make_embedding_fixtures.py wrote down PyTorch's.

#include <algorithm>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <sagebrush/data/loader.hpp>
#include <sagebrush/nn/channels.hpp>
#include <sagebrush/nn/graph_sage.hpp>
#include <sagebrush/nn/loss.hpp>
#include <sagebrush/nn/optimizers.hpp>
#include <sagebrush/sample/neighbor_sampler.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "support/allocations.hpp"
#include "support/embeddings.hpp"
#include "support/file_size_limit.hpp"
#include "support/paths.hpp"
#include "support/toy_dataset.hpp"

namespace {

using RowIds = std::vector<sb::NodeId>;
using RowValues = std::vector<float>;

/// A backend whose memory does not pass for the host's.
struct ElsewhereBackend : sb::Cpu {
  using Cpu::Cpu;
  struct Arena : sb::detail::Arena {
    using sb::detail::Arena::Arena;
  };
};

}  // namespace

TEST_CASE("Sparse optimizers take PyTorch's steps") {
  const auto given = nlohmann::json::parse(
      test::read_file(test::fs::path(test::fixtures_folder) / "embedding.json"));
  const std::map<std::string, sb::SparseOptimizer> cases = {
      {"sgd", sb::SparseSgd{.lr = 0.3F}},
      {"adam", sb::SparseAdam{.lr = 0.1F}},
      {"adam, tuned", sb::SparseAdam{.lr = 0.2F, .beta1 = 0.6F, .beta2 = 0.8F, .epsilon = 0.05F}},
      {"adagrad", sb::SparseAdaGrad{.lr = 0.1F}},
      {"adagrad, tuned", sb::SparseAdaGrad{.lr = 0.2F, .epsilon = 0.05F}},
      {"rmsprop", sb::SparseRmsProp{}},
      {"rmsprop, tuned", sb::SparseRmsProp{.lr = 0.2F, .alpha = 0.7F, .epsilon = 0.05F}}};
  sb::Context<sb::Cpu> ctx({.threads = 1});
  for (const auto& [name, optimizer] : cases) {
    sb::Embedding table(ctx, {.rows = 7, .width = 5, .optimizer = optimizer});
    table.assign(test::first_ids(7), given.at("start").get<RowValues>());
    for (std::size_t step = 0; step < given.at("ids").size(); ++step) {
      INFO(name << ", step " << step);
      test::send_gradient(ctx, table, given.at("ids").at(step), given.at("gradients").at(step));
      table.step();
      table.step();  // With no gradient, it does not count.
      const std::vector<double> expected = given.at("tables").at(name).at(step);
      CHECK(test::relative_error(test::rows_of(table), expected) < 1e-6);
    }
    CHECK(table.steps() == 5);
  }
}

TEST_CASE("A row's gradients are summed in the order they came, and used once") {
  sb::Context<sb::Cpu> ctx({.threads = 1});
  sb::Embedding table(
      ctx, {.rows = 500, .width = 1, .optimizer = sb::SparseSgd{1}, .init = sb::Init::zeros});
  // Each order gives another sum. The many rows between make the table's index grow.
  test::send_gradient(ctx, table, {1, 2, 1, 2}, {1, 1e9F, 1e9F, -1e9F});
  test::send_gradient(ctx, table, test::first_ids(500), RowValues(500));
  test::send_gradient(ctx, table, {2, 1}, {1, -1e9F});
  table.step();
  CHECK(table.gather(RowIds{0, 1, 2}) == RowValues{0, 0, -1});

  test::send_gradient(ctx, table, {0}, {5});
  table.clear_gradients();
  test::send_gradient(ctx, table, {2}, {4});
  table.set_lr(0.5F);
  table.step();
  CHECK(table.gather(RowIds{0, 1, 2}) == RowValues{0, 0, -3});
}

TEST_CASE("A lookup's gradient agrees with finite differences") {
  sb::Context<sb::Cpu> ctx({.threads = 1});
  sb::Embedding table(ctx, {.rows = 5, .width = 3, .optimizer = sb::SparseSgd{1}});
  const std::vector<sb::Label> labels = {0, 4, 2, 1};
  const RowValues features = test::Random(1).reals(8);
  const auto loss_at = [&](const RowValues& values, bool backward) {
    table.assign(test::first_ids(5), values);
    sb::Tape tape(ctx);
    // The ids are temporaries, which are gone by the backward pass.
    const auto x = table(tape, RowIds{3, 0, 3, 1}) + (2 * table(tape, RowIds{1, 1, 4, 0}));
    const auto loss = cross_entropy(concat(tape.constant({4, 2}, features), x), labels);
    if (backward) tape.backward(loss);
    return loss.item();
  };
  const RowValues start = test::rows_of(table);
  RowValues numeric;
  for (std::size_t i = 0; i < start.size(); ++i) {
    constexpr float step = 0x1p-6F;
    RowValues above = start;
    RowValues below = start;
    above[i] += step;
    below[i] -= step;
    numeric.push_back((loss_at(above, false) - loss_at(below, false)) / (2 * step));
  }
  loss_at(start, true);
  table.step();
  RowValues analytic = test::rows_of(table);
  for (std::size_t i = 0; i < start.size(); ++i) analytic[i] = start[i] - analytic[i];
  CHECK(test::relative_error(analytic, numeric) < 1e-3);
}

TEST_CASE("A row starts from its id and the seeds alone") {
  sb::Context<sb::Cpu> ctx({.seed = 3, .threads = 1});
  sb::Context<sb::Cpu> other({.seed = 4, .threads = 1});
  const RowValues start = test::rows_of(sb::Embedding(ctx, {.rows = 500, .width = 16}));
  std::vector<double> counts(20);
  for (const float value : start) ++counts.at(static_cast<std::size_t>((value + 0.25F) * 40));
  CHECK(test::looks_uniform(counts));

  const RowIds ids = test::first_ids(500);
  CHECK(sb::Embedding(ctx, {900, 16, sb::SparseSgd()}, {.memory = 2000}).gather(ids) == start);
  CHECK(sb::Embedding(ctx, {.rows = 500, .width = 16, .seed = 1}).gather(ids) != start);
  CHECK(sb::Embedding(other, {.rows = 500, .width = 16}).gather(ids) != start);
}

TEST_CASE("A cached table trains to the same bits as one in memory") {
  const sb::SparseOptimizer optimizer = test::sparse_optimizers.at(GENERATE(0U, 1U, 2U, 3U));
  const sb::EmbeddingOptions options{.rows = 1500, .width = 11, .optimizer = optimizer};
  sb::Context<sb::Cpu> ctx({.threads = 1});
  sb::Embedding whole(ctx, options);
  REQUIRE(whole.is_in_memory());
  test::train_rows(ctx, whole, 0, 8, 1300);
  // From a row or two, through less than a batch, to most of the table.
  for (const std::size_t memory : {400U, 5000U, 65000U}) {
    const std::size_t before = ctx.budget().used();
    sb::Embedding cached(ctx, options, {.memory = memory});
    REQUIRE_FALSE(cached.is_in_memory());
    CHECK(ctx.budget().used() - before <= memory);
    test::train_rows(ctx, cached, 0, 8, 1300);
    CHECK(test::rows_of(cached) == test::rows_of(whole));
  }
}

TEST_CASE("A table far larger than the budget trains within it") {
  constexpr sb::NodeId rows = 6'000'000;  // With its state, it passes 2^32 bytes.
  sb::Context<sb::Cpu> ctx({.memory = sb::MiB(4), .threads = 1});
  sb::Embedding table(ctx, {.rows = rows, .width = 64, .optimizer = sb::SparseAdam{.lr = 0.5F}});
  REQUIRE_FALSE(table.is_in_memory());
  const RowIds ends = {0, rows - 1};
  RowValues expected = table.gather(ends);
  test::send_gradient(ctx, table, ends, RowValues(128, 1));
  table.step();
  for (float& value : expected) value -= 0.5F;
  table.gather(test::first_ids(3000));  // Pushes both out of the cache.
  CHECK(test::relative_error(table.gather(ends), expected) < 1e-6);
}

TEST_CASE("A table's gradients take no more than a row for each of its rows") {
  sb::Context<sb::Cpu> ctx({.memory = sb::MiB(1), .threads = 1});
  sb::Embedding table(
      ctx, {.rows = 2, .width = 8, .optimizer = sb::SparseSgd{1}, .init = sb::Init::zeros});
  test::send_gradient(ctx, table, RowIds(12000, 1), RowValues(96000, 1));
  table.step();
  CHECK(table.gather(RowIds{1}) == RowValues(8, -12000));
}

TEST_CASE("A steady step of a table allocates nothing") {
  SKIP_IF(!test::allocations(), "a sanitizer has operator new");
  sb::Context<sb::Cpu> ctx({.threads = 1});
  sb::Embedding table(ctx, {.rows = 300, .width = 8}, {.memory = GENERATE(0U, 4000U)});
  const RowIds ids = test::Random(1).ids(200, 300);
  const RowValues gradient(1600, 1);
  std::optional<std::size_t> before;
  for (int step = 0; step < 2; ++step) {
    before = test::allocations();
    test::send_gradient(ctx, table, ids, gradient);
    table.step();
  }
  const bool none = test::allocations() == before;
  CHECK(none);
}

TEST_CASE("A table serves a backend with memory of its own") {
  sb::Context<ElsewhereBackend> ctx({.threads = 1});
  sb::Embedding table(ctx, {.rows = 3, .width = 2, .optimizer = sb::SparseSgd{1}});
  table.assign(RowIds{2, 0, 1, 2}, RowValues{9, 9, 1, 2, 3, 4, 5, 6});
  sb::Tape tape(ctx);
  const auto rows = table(tape, RowIds{2, 0, 2});
  CHECK(rows.to_vector() == RowValues{5, 6, 1, 2, 5, 6});
  tape.backward(rows, RowValues{1, 2, 4, 8, 16, 32});
  table.step();
  CHECK(test::rows_of(table) == RowValues{-3, -6, 3, 4, -12, -28});
}

TEST_CASE("In fp16, a table unscales its gradients, and an overflow lowers the scale") {
  sb::Context<sb::Cpu, sb::fp16> ctx({.threads = 1, .loss_scaling = {.initial = 1024}});
  const bool has_parameters = GENERATE(true, false);
  if (has_parameters) static_cast<void>(sb::Parameter(ctx, 1, 1));
  sb::Sgd dense(ctx);
  sb::Embedding table(
      ctx, {.rows = 2, .width = 1, .optimizer = sb::SparseSgd{1}, .init = sb::Init::zeros});
  const auto step = [&](float gradient) {
    test::send_gradient(ctx, table, {0, 1}, {0x1p-28F, gradient});
    table.step();
    if (has_parameters) dense.step();
  };
  step(100);
  CHECK(table.steps() == 0);
  CHECK(dense.steps() == 0);
  CHECK(ctx.loss_scale() == 512);
  step(100);
  CHECK(test::rows_of(table) == RowValues{-0x1p-28F, -100});
}

TEST_CASE("GraphSage learns a graph that has no features") {
  const test::ToyDataset folder;
  const auto graph = sb::Graph::open(folder / "edge_index.npy", {.num_nodes = 300});
  const auto labels = sb::load_npy<sb::Label>(folder / "labels.npy");
  const auto train = sb::load_npy<sb::NodeId>(folder / "train_idx.npy");

  sb::Context<sb::Cpu> ctx({.seed = 7});
  sb::Embedding table(ctx, {.rows = graph.num_nodes(), .width = 16});
  const sb::GraphSage model(ctx, {.in = 16, .hidden = 16, .classes = 3});
  sb::Adam adam(ctx, {.lr = 0.01F});
  const sb::NeighborSampler sampler(graph, {.fanouts = {5, 5}});
  sb::Loader loader(ctx, sampler, sb::NoFeatures(graph.num_nodes()), labels, train);

  for (int epoch = 0; epoch < 10; ++epoch) {
    for (const sb::Batch& batch : loader.epoch(epoch)) {
      sb::Tape tape(ctx);
      tape.backward(cross_entropy(model(table(tape, batch.nodes), batch.blocks), batch.labels));
      table.step();
      adam.step();
    }
  }

  const auto unseen = sb::load_npy<sb::NodeId>(folder / "test_idx.npy");
  sb::Loader tester(ctx, sampler, sb::NoFeatures(300), labels, unseen);
  std::size_t right = 0;
  for (const sb::Batch& batch : tester.epoch(0)) {
    sb::Tape tape(ctx, sb::Mode::evaluate);
    const RowValues logits = model(table(tape, batch.nodes), batch.blocks).to_vector();
    for (std::size_t i = 0; i < batch.seeds.size(); ++i) {
      const float* const row = &logits[3 * i];
      if (std::max_element(row, row + 3) - row == labels[batch.seeds[i]]) ++right;
    }
  }
  CHECK(right >= 76);  // Of 80.
  CHECK(table.steps() == adam.steps());
}

TEST_CASE("The embeddings' page shows the loop that is tested") {
  const test::fs::path tests = test::fs::path(test::fixtures_folder).parent_path();
  const std::string page = test::read_file(tests / "../docs/embeddings.md");
  const std::size_t start = page.find("sb::Context", page.find("dist/embedding.hpp"));
  REQUIRE(start != std::string::npos);
  std::istringstream lines(page.substr(start, page.find("```\n", start) - start));
  std::string indented;
  for (std::string line; std::getline(lines, line);)
    indented += (line.empty() ? "" : "  ") + line + "\n";
  CHECK(test::read_file(tests / "dist/embedding_test.cpp").find(indented) != std::string::npos);
}

TEST_CASE("A table refuses bad ids and options") {
  sb::Context<sb::Cpu> ctx({.memory = sb::MiB(1), .threads = 1});
  sb::Embedding table(ctx, {.rows = 50, .width = 2}, {.memory = GENERATE(0U, 300U)});
  const RowValues start = test::rows_of(table);
  CHECK_FAILS(table.gather(RowIds{1, 50}), "no row 50", "50 rows");
  CHECK_FAILS(table.assign(RowIds{1, ~0U}, RowValues(4)), "no row -1");
  CHECK_FAILS(table.assign(RowIds{1, 2}, RowValues(3)), "3 values", "give 4");
  CHECK_FAILS(test::send_gradient(ctx, table, {0, 77}, RowValues(4)), "no row 77");
  CHECK_FAILS(table.set_lr(-1), "learning rate");
  sb::Context<sb::Cpu> other({.threads = 1});
  CHECK_FAILS(test::send_gradient(other, table, {0}, {1, 1}), "different contexts");
  test::send_gradient(ctx, table, {}, {});
  table.step();
  CHECK(test::rows_of(table) == start);

  const float nan = std::numeric_limits<float>::quiet_NaN();
  CHECK_FAILS(sb::Embedding(ctx, {.rows = 0, .width = 2}), "0 rows");
  CHECK_FAILS(sb::Embedding(ctx, {.rows = 2, .width = 0}), "width of 0");
  CHECK_FAILS(sb::Embedding(ctx, {.rows = 1ULL << 32U, .width = 2}), "4294967295");
  CHECK_FAILS(sb::Embedding(ctx, {.rows = 2, .width = ~0ULL / 3}), "width");
  CHECK_FAILS(sb::Embedding(ctx, {2, 2, sb::SparseSgd{nan}}), "learning rate");
  CHECK_FAILS(sb::Embedding(ctx, {2, 2, sb::SparseAdam{.beta1 = 1}}), "beta1");
  CHECK_FAILS(sb::Embedding(ctx, {2, 2, sb::SparseRmsProp{.alpha = 1}}), "alpha");
  CHECK_FAILS(sb::Embedding(ctx, {2, 2, sb::SparseAdaGrad{.epsilon = 0}}), "epsilon");
  CHECK_FAILS(sb::Embedding(ctx, {90, 8}, {.memory = 100}), "cannot cache one row", "at least");
  CHECK_FAILS(sb::Embedding(ctx, {90000, 8}, {.memory = sb::MiB(2)}), "budget", "embedding's rows");
  CHECK_FAILS(sb::Embedding(ctx, {90, 8}, {.memory = 900, .scratch = "/no/such"}), "/no/such");
}

TEST_CASE("A table whose disk fills up never gives a stale row") {
  sb::Context<sb::Cpu> ctx({.threads = 1});
  sb::Embedding table(ctx, {.rows = 100, .width = 4}, {.memory = 500});
  test::send_gradient(ctx, table, test::first_ids(100), RowValues(400, 1));
  std::string message;
  {
    const test::FileSizeLimit limit(1000);
    message = test::error_of([&] { table.step(); });
  }
  CHECK(test::lacking(message, {"cannot write", "make room"}) == test::nothing);
  CHECK_FAILS(table.gather(RowIds{0}), "rows were lost", "last saved table");
}
