#include <cstdint>
#include <sagebrush/nn/elementwise.hpp>
#include <sagebrush/store/feature_store.hpp>
#include <string>
#include <vector>

#include "support/embeddings.hpp"
#include "support/file_size_limit.hpp"
#include "support/files.hpp"

TEST_CASE("A saved table resumes exactly, in any storage") {
  const sb::SparseOptimizer optimizer = test::sparse_optimizers.at(GENERATE(0U, 1U, 2U, 3U));
  const std::size_t first_memory = GENERATE(0U, 1000U);
  const test::TempDir dir;
  sb::Context<sb::Cpu> ctx({.seed = 1, .threads = 1});
  sb::Embedding table(ctx, {.rows = 90, .width = 7, .optimizer = optimizer},
                      {.memory = first_memory});
  table.save(dir / "table");
  table.set_lr(0.25F);
  test::train_rows(ctx, table, 0, 4);
  table.save(dir / "table/");
  CHECK(test::count_entries(dir.path()) == 1);
  CHECK(sb::load_npy<float>(dir / "table/values.npy") == test::rows_of(table));
  CHECK(sb::FeatureStore<float, sb::Shape<7>>::open(dir / "table/values.npy").size() == 90);

  sb::Context<sb::Cpu> later({.seed = 2, .threads = 1});
  auto resumed = sb::Embedding::open(later, dir / "table", {.memory = 1000 - first_memory});
  CHECK(resumed.is_in_memory() != table.is_in_memory());
  test::train_rows(ctx, table, 4, 8);
  test::train_rows(later, resumed, 4, 8);
  CHECK(test::rows_of(resumed) == test::rows_of(table));
}

TEST_CASE("Dropout after a lookup resumes exactly, and is new in each lookup") {
  const std::vector<sb::NodeId> ids = {3, 1};
  const auto masked = [&](sb::Context<sb::Cpu>& ctx, const sb::Embedding& table) {
    sb::Tape tape(ctx);
    const auto y = dropout(table(tape, ids), 0.5F);
    tape.backward(y, std::vector<float>(y.layout().size(), 1));
    return y.to_vector();
  };
  const test::TempDir dir;
  sb::Context<sb::Cpu> ctx({.seed = 1, .threads = 1});
  sb::Embedding table(ctx, {.rows = 4, .width = 32});
  const std::vector<float> first = masked(ctx, table);
  CHECK(masked(ctx, table) != first);
  table.step();
  table.save(dir / "table");
  sb::Context<sb::Cpu> later({.seed = 1, .threads = 1});
  CHECK(masked(later, sb::Embedding::open(later, dir / "table")) == masked(ctx, table));
}

TEST_CASE("A table many times its budget saves and opens") {
  const test::TempDir dir;
  sb::Context<sb::Cpu> ctx({.memory = sb::KiB(256), .threads = 1});
  const sb::Embedding table(ctx, {.rows = 3001, .width = 50});
  table.save(dir / "table");
  const auto opened = sb::Embedding::open(ctx, dir / "table");
  CHECK(test::rows_of(opened) == test::rows_of(table));
}

TEST_CASE("Version 1 of a saved table opens") {
  const test::TempDir dir;
  const std::string fields = "SBEMBEDS" + test::bytes_of<std::uint32_t>({1, 2}) +  // AdaGrad
                             test::bytes_of<float>({0.5F, 0, 0, 1}) +
                             test::bytes_of<std::uint64_t>({2, 1, 9});
  const std::uint64_t checksum = sb::detail::fnv1a(std::as_bytes(std::span(fields)));
  test::write_file(dir / "manifest.bin", fields + test::bytes_of<std::uint64_t>({checksum}));
  test::write_file(dir / "values.npy", test::npy("<f4", "(2, 1)", test::bytes_of<float>({3, 4})));
  test::write_file(dir / "square.npy", test::npy("<f4", "(2, 1)", test::bytes_of<float>({0, 5})));

  sb::Context<sb::Cpu> ctx({.threads = 1});
  auto table = sb::Embedding::open(ctx, dir.path());
  test::send_gradient(ctx, table, {1}, {2});
  table.step();
  CHECK(table.steps() == 10);
  CHECK(test::rows_of(table) == std::vector<float>{3, 3.75F});  // 4 - 0.5 * 2 / (sqrt(5 + 4) + 1)
}

TEST_CASE("A damaged table does not open") {
  const test::TempDir dir;
  const auto folder = dir / "table";
  sb::Context<sb::Cpu> ctx({.threads = 1});
  sb::Embedding(ctx, {.rows = 6, .width = 3}).save(folder);
  const auto open = [&] { return sb::Embedding::open(ctx, folder); };

  SECTION("Any byte of the manifest") {
    const std::string whole = test::read_file(folder / "manifest.bin");
    for (std::size_t i = 0; i < whole.size(); ++i) {
      test::write_file(folder / "manifest.bin", whole.substr(0, i));
      CHECK_FAILS(open(), "manifest.bin");
      std::string changed = whole;
      changed[i] = static_cast<char>(changed[i] + 1);
      test::write_file(folder / "manifest.bin", changed);
      CHECK_FAILS(open(), "manifest.bin");
    }
  }
  SECTION("A later version") {
    test::patch_file(folder / "manifest.bin", 8, "\2");
    CHECK_FAILS(open(), "version 2", "newer Sagebrush");
  }
  SECTION("A short array") {
    test::fs::resize_file(folder / "values.npy", 4096 + 30);
    CHECK_FAILS(open(), "values.npy", "copy it again");
  }
  SECTION("A missing array") {
    test::fs::remove(folder / "mean.npy");
    CHECK_FAILS(open(), "mean.npy", "cannot open");
  }
  SECTION("Another table's array") {
    sb::save_npy(folder / "square.npy", std::vector<float>(18), {3, 6});
    CHECK_FAILS(open(), "square.npy", "[3, 6]", "[6, 3]");
  }
  SECTION("An array in Fortran order") {
    test::write_file(folder / "values.npy", test::npy("<f4", "(6, 3)", std::string(72, 0), true));
    CHECK_FAILS(open(), "values.npy", "Fortran");
  }
  SECTION("No table") {
    CHECK_FAILS(sb::Embedding::open(ctx, dir / "absent"), "absent", "not a saved embedding table");
    CHECK_FAILS(sb::Embedding::open(ctx, folder / "values.npy"), "not a saved embedding table");
  }
}

TEST_CASE("A save that fails leaves what was there") {
  const test::TempDir dir;
  sb::Context<sb::Cpu> ctx({.threads = 1});
  sb::Embedding table(ctx, {.rows = 100, .width = 8});
  const std::vector<float> saved = test::rows_of(table);
  table.save(dir / "table");
  test::train_rows(ctx, table, 0, 1);
  std::string message;
  {
    const test::FileSizeLimit limit(5000);
    message = test::error_of([&] { table.save(dir / "table"); });
  }
  CHECK(test::lacking(message, {"values.npy", "make room"}) == test::nothing);
  CHECK(test::count_entries(dir.path()) == 1);
  CHECK(test::rows_of(sb::Embedding::open(ctx, dir / "table")) == saved);

  test::write_file(dir / "table/notes.txt", "mine");
  CHECK_FAILS(table.save(dir / "table"), "notes.txt", "move it away");
  CHECK_FAILS(table.save(dir.path()), "holds files");
  CHECK(test::read_file(dir / "table/notes.txt") == "mine");
}
