#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/data/import.hpp>
#include <sagebrush/store/file_reader.hpp>

#include "support/graph_file.hpp"
#include "support/toy_dataset.hpp"

namespace {

/// Leaves 1 MiB for rows, so that a few megabytes of them take several regions.
constexpr std::size_t tight_budget = sb::MiB(9) + sb::KiB(784);

std::vector<float> features_by_node(const test::fs::path& folder) {
  const auto dataset = sb::Dataset::open(folder);
  std::vector<sb::NodeId> ids(dataset.features().size());
  std::iota(ids.begin(), ids.end(), 0U);
  return dataset.features().gather<float>(ids);
}

/// Each node's one feature is its id.
void write_small_dataset(const test::TempDir& dir, std::size_t nodes,
                         const std::vector<int>& ends) {
  std::vector<float> ids(nodes);
  std::iota(ids.begin(), ids.end(), 0.0F);
  sb::save_npy(dir / "features.npy", ids);
  sb::save_npy(dir / "labels.npy", ids);
  sb::save_npy(dir / "train_idx.npy", std::vector{0});
  sb::save_npy(dir / "edge_index.npy", ends, {2, ends.size() / 2});
}

/// The wait status of a child process that exits with what `action` returns.
int status_of_child(sb::detail::FunctionRef<int()> action) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(action());
  int status = 0;
  ::waitpid(child, &status, 0);
  return status;
}

}  // namespace

TEST_CASE("An imported dataset is the same by node in every order") {
  const test::ToyDataset source({GENERATE(1U, 400U), 3});
  const auto order = GENERATE(sb::NodeOrder::original, sb::NodeOrder::bfs, sb::NodeOrder::rcm);
  const test::TempDir dir;
  const auto summary = sb::import_dataset(
      source.path(), dir / "a/", {.memory = tight_budget, .order = order, .compress_graph = true});
  CHECK(summary.edges == 3576);
  CHECK(test::count_entries(dir.path()) == 1);
  CHECK((features_by_node(dir / "a") == features_by_node(source.path())));
  const auto plain = sb::Dataset::open(source.path());
  const auto prepared = sb::Dataset::open(dir / "a", {.memory = 1});
  CHECK(prepared.resident_bytes() == (order == sb::NodeOrder::original ? 2400 : 3600));
  CHECK(test::vector_of(prepared.labels()) == test::vector_of(plain.labels()));
  CHECK(test::vector_of(prepared.val()) == test::vector_of(plain.val()));

  sb::import_dataset(dir / "a", dir / "b", {.memory = tight_budget, .order = sb::NodeOrder::bfs});
  sb::import_dataset(dir / "b", dir / "c", {.memory = tight_budget});
  CHECK((test::read_file(dir / "c/features.npy") == test::read_file(source / "features.npy")));
  plain.graph().save(dir / "graph");
  CHECK((test::read_file(dir / "c/edges.graph") == test::read_file(dir / "graph")));
}

TEST_CASE("Rows lie in breadth-first or reverse Cuthill-McKee order whichever way edges point") {
  // 0-4, 4-2, 4-6, 2-7; 3-5; and 1 alone.
  const test::TempDir dir;
  write_small_dataset(
      dir, 8,
      GENERATE(std::vector{0, 2, 4, 7, 3, 4, 4, 6, 2, 5},
               std::vector{0, 2, 4, 7, 3, 4, 4, 6, 2, 5, 4, 4, 6, 2, 5, 0, 2, 4, 7, 3}));
  sb::import_dataset(dir.path(), dir / "bfs", {.order = sb::NodeOrder::bfs});
  sb::import_dataset(dir.path(), dir / "rcm", {.order = sb::NodeOrder::rcm});
  CHECK(sb::load_npy<int>(dir / "bfs/features.npy") == std::vector{0, 4, 2, 6, 7, 1, 3, 5});
  CHECK(sb::load_npy<int>(dir / "rcm/features.npy") == std::vector{5, 3, 7, 2, 6, 4, 0, 1});
}

TEST_CASE("A dataset imported by part reads each part at once and keeps its partition") {
  const test::ToyDataset source({64});
  const test::TempDir dir;
  const auto summary = sb::import_dataset(
      source.path(), dir / "a",
      {.order = sb::NodeOrder::parts, .parts = 6, .partitioner = sb::Partitioner::hash, .seed = 2});
  CHECK((features_by_node(dir / "a") == features_by_node(source.path())));
  const auto plain = sb::Dataset::open(source.path());
  const auto prepared = sb::Dataset::open(dir / "a");
  const sb::Partition parts = sb::partition(plain.graph(), {6, sb::Partitioner::hash, 2});
  const auto is_kept_in = [&](const char* name) {
    const auto kept = sb::Dataset::open(dir / name).partition();
    return kept && test::vector_of(kept->assignment()) == test::vector_of(parts.assignment());
  };
  CHECK(is_kept_in("a"));
  CHECK(!plain.partition());
  CHECK(summary.quality.cut_edges == quality_of(parts, plain.graph()).cut_edges);

  std::vector<sb::NodeId> batch = test::vector_of(parts.nodes(4));
  batch.insert(batch.end(), parts.nodes(1).begin(), parts.nodes(1).end());
  const auto reads_of = [&](const sb::Dataset& dataset) {
    sb::Budget budget(sb::MiB(16));
    const sb::FileReader reader(budget, dataset.features(), {sb::ReadMethod::pread, 2});
    std::vector<std::byte> row(dataset.features().row_bytes() * batch.size());
    std::vector<std::byte*> to(batch.size());
    for (std::size_t i = 0; i < to.size(); ++i) to[i] = &row[i * dataset.features().row_bytes()];
    reader.read(batch, to);
    return reader.counters();
  };
  CHECK(reads_of(prepared).reads == 2);
  CHECK(reads_of(prepared).bytes <= (batch.size() * 256) + sb::KiB(16));
  CHECK(reads_of(plain).bytes > (batch.size() * 256) + sb::KiB(16));

  // Another import keeps the partition, takes a saved one, or drops it.
  sb::import_dataset(dir / "a", dir / "b", {.order = sb::NodeOrder::parts});
  CHECK(is_kept_in("b"));
  parts.save(dir / "saved");
  const sb::ImportOptions saved{
      .order = sb::NodeOrder::parts, .overwrite = true, .partition_file = dir / "saved"};
  sb::import_dataset(source.path(), dir / "b", saved);
  CHECK(is_kept_in("b"));
  sb::import_dataset(dir / "a", dir / "b", {.overwrite = true});
  CHECK(!test::fs::exists(dir / "b/nodes.partition"));

  const test::TempDir other;
  write_small_dataset(other, test::ToyDataset::nodes, {0, 1});
  CHECK_FAILS(sb::import_dataset(other.path(), dir / "c", saved), "saved", "other edges");
  CHECK_FAILS(
      sb::import_dataset(other.path(), dir / "c", {.order = sb::NodeOrder::parts, .parts = 301}),
      "301 parts");
  CHECK(test::count_entries(dir.path()) == 3);
  test::fs::resize_file(dir / "a/nodes.partition", 100);
  CHECK_FAILS(prepared.partition(), "nodes.partition", "damaged");
}

TEST_CASE("Rows larger than the buffer are moved and converted") {
  const test::TempDir dir;
  write_small_dataset(dir, 3, {0, 2});
  constexpr std::size_t width = 300'000;
  const std::vector<float> values = test::Random(1).reals(3 * width);
  sb::save_npy(dir / "features.npy", std::vector<double>(values.begin(), values.end()), {3, width});
  sb::import_dataset(dir.path(), dir / "out",
                     {tight_budget, sb::NodeOrder::bfs, sb::DType::float32});
  CHECK((features_by_node(dir / "out") == values));
}

TEST_CASE("Narrower storage rounds to the nearest value") {
  const test::ToyDataset source({5, 7});
  const std::vector<float> values = features_by_node(source.path());
  const test::TempDir dir;
  sb::import_dataset(source.path(), dir / "h", {.dtype = sb::DType::float16});
  sb::import_dataset(source.path(), dir / "b", {.dtype = sb::DType::bfloat16});
  sb::import_dataset(source.path(), dir / "q",
                     {.order = sb::NodeOrder::rcm, .dtype = sb::DType::int8});
  const auto half = features_by_node(dir / "h");
  const auto brain = features_by_node(dir / "b");
  const auto scaled = features_by_node(dir / "q");
  std::array<float, 5> largest{};
  for (std::size_t i = 0; i < values.size(); ++i) {
    largest.at(i / 7 % 5) = std::max(largest.at(i / 7 % 5), std::abs(values[i]));
  }
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (half[i] != sb::fp16(values[i]) || brain[i] != sb::bf16(values[i]) ||
        std::abs(scaled[i] - values[i]) > largest.at(i / 7 % 5) / 253.9F) {
      ++wrong;
    }
  }
  CHECK(wrong == 0);
  sb::import_dataset(dir / "q", dir / "kept");
  sb::import_dataset(dir / "q", dir / "wide", {.dtype = sb::DType::float32});
  CHECK((features_by_node(dir / "kept") == scaled));
  CHECK((features_by_node(dir / "wide") == scaled));
}

TEST_CASE("Import reads any number type and names the row that does not fit") {
  const test::TempDir dir;
  write_small_dataset(dir, 2, {});
  const auto import_as = [&](const std::string& file, std::optional<sb::DType> dtype) {
    test::write_file(dir / "features.npy", file);
    sb::import_dataset(dir.path(), dir / "out", {.dtype = dtype, .overwrite = true});
    return features_by_node(dir / "out");
  };
  const auto floats = [](float last) {
    return test::npy("<f4", "(2, 2)", test::bytes_of<float>({0, 2, 0, last}));
  };
  CHECK(import_as(test::npy(">u2", "(2,)", "\1\2\3\4"), {}) == std::vector<float>{258, 772});
  CHECK(import_as(test::npy("|u1", "(2, 2)", "\1\2\3\4", true), {}) ==
        std::vector<float>{1, 3, 2, 4});
  CHECK(import_as(floats(-127), sb::DType::int8) == std::vector<float>{0, 2, 0, -127});
  CHECK_FAILS(import_as(floats(1e5F), sb::DType::float16), "row 1 holds 100000", "float16");
  CHECK_FAILS(import_as(floats(NAN), sb::DType::int8), "row 1 holds nan", "--fill");
  CHECK_FAILS(import_as(floats(NAN), {}), "row 1 holds nan", "--fill");
  CHECK_FAILS(import_as(floats(INFINITY), sb::DType::int8), "row 1 holds inf");
  CHECK_FAILS(import_as(test::npy("<i4", "(2,)", test::bytes_of<int>({0, 16'777'217})), {}),
              "row 1");

  CHECK(features_by_node(dir / "out") == std::vector<float>{0, 2, 0, -127});
  CHECK(!test::fs::exists(dir / "out.partial"));
}

TEST_CASE("Import replaces only its own dataset and only when asked") {
  const test::ToyDataset source;
  const test::ToyDataset other;
  const test::TempDir dir;
  const auto out = dir / "out";
  CHECK_FAILS(sb::import_dataset(source.path(), out, {.memory = sb::MiB(1)}), "needs 10.0 MiB");
  CHECK_FAILS(sb::import_dataset(source.path(), other.path(), {.overwrite = true}), "not prepare");
  const auto again = [&](const sb::ImportProgress&) { sb::import_dataset(source.path(), out); };
  CHECK_FAILS(sb::import_dataset(source.path(), out, {.on_progress = again}), "another import");
  CHECK(test::count_entries(dir.path()) == 0);
  test::fs::create_directory(out);
  sb::import_dataset(source.path(), out);
  CHECK_FAILS(sb::import_dataset(source.path(), out), "already", "--force");
  CHECK_FAILS(sb::import_dataset(out, out / ".", {.overwrite = true}), "replace the source");
  test::write_file(out / "notes", "mine");
  CHECK_FAILS(sb::import_dataset(source.path(), out, {.overwrite = true}), "notes", "move it");
  CHECK((features_by_node(out) == features_by_node(other.path())));
}

TEST_CASE("A killed import or a full disk loses nothing") {
  const test::ToyDataset source({64});
  const test::TempDir dir;
  const auto out = dir / "out";
  sb::import_dataset(source.path(), out);
  sb::ImportOptions options{
      .order = sb::NodeOrder::rcm, .dtype = sb::DType::int8, .overwrite = true};
  std::size_t reports = 0;
  options.on_progress = [&](const sb::ImportProgress&) { ++reports; };
  sb::import_dataset(source.path(), dir / "counted", options);
  REQUIRE(reports >= 8);
  for (std::size_t left = reports; left > 0; --left) {
    const int status = status_of_child([&] {
      options.on_progress = [&](const sb::ImportProgress&) {
        if (--left == 0) ::raise(SIGKILL);
      };
      return static_cast<int>(sb::import_dataset(source.path(), out, options).nodes);
    });
    CHECK(WIFSIGNALED(status));
    CHECK_FAILS(sb::Dataset::open(dir / "out.partial"), "out.partial");
  }
  const int full = status_of_child([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{40'000, 40'000};
    ::setrlimit(RLIMIT_FSIZE, &limit);
    const auto message =
        test::error_of([&] { sb::import_dataset(source.path(), out, {.overwrite = true}); });
    return test::lacking(message, {"features.npy", "make room"}).empty() ? 0 : 1;
  });
  CHECK(full == 0);
  CHECK((features_by_node(out) == features_by_node(source.path())));
  sb::import_dataset(source.path(), out, options);
  CHECK(sb::Dataset::open(out).order() == sb::NodeOrder::rcm);
  CHECK(test::count_entries(dir.path()) == 2);
}

TEST_CASE("A prepared folder is what the docs say") {
  const test::TempDir dir;
  const std::string manifest =
      "sagebrush-dataset 3\nnodes 2\nedges 1\norder rcm\nscaled yes\ntask unknown\nfiles 0\n";
  const auto write_positions = [&](const std::vector<std::uint32_t>& positions) {
    test::write_file(dir / "row_positions.npy",
                     test::npy("<u4", "(2,)", test::bytes_of(positions)));
  };
  const auto open_with = [&](const std::string& lines) {
    test::write_file(dir / "manifest.txt", lines);
    return features_by_node(dir.path());
  };
  write_small_dataset(dir, 2, {});
  test::fs::remove(dir / "edge_index.npy");
  test::write_graph_v1(dir / "edges.graph", {0, 0, 1}, {0});
  test::write_file(dir / "features.npy", test::npy("|i1", "(2, 1)", "\x7F\x02"));
  test::write_file(dir / "scales.npy", test::npy("<f4", "(1,)", test::bytes_of<float>({0.5F})));
  write_positions({1, 0});
  CHECK(open_with(manifest) == std::vector{1.0F, 63.5F});
  sb::import_dataset(dir.path(), dir / "again", {.order = sb::NodeOrder::rcm});
  CHECK(test::read_file(dir / "again/manifest.txt")
            .starts_with(manifest.substr(0, manifest.find("unknown")) + "multiclass\nfiles "));

  CHECK_FAILS(open_with("sagebrush-dataset 4\n"), "version 4", "upgrade");
  CHECK_FAILS(open_with(std::string(manifest).replace(18, 1, "1")), "damaged");
  CHECK_FAILS(open_with(std::string(manifest).replace(26, 1, "3")), "2 rows", "says 3");
  CHECK_FAILS(open_with(std::string(manifest).replace(34, 1, "3")), "1 edges", "says 3");
  for (std::size_t size = 0; size < manifest.size(); ++size) {
    CHECK_FAILS(open_with(manifest.substr(0, size)), "manifest.txt");
  }
  write_positions({1, 1});
  CHECK_FAILS(open_with(manifest), "row_positions.npy", "repeated");
}
