#include <sys/resource.h>

#include <csignal>
#include <sagebrush/core/detail/arena.hpp>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/store/feature_store.hpp>
#include <sagebrush/store/file_reader.hpp>

#include "support/child_process.hpp"
#include "support/toy_dataset.hpp"

namespace {

/// Changes the last byte in place.
void scribble_on(const test::fs::path& path) {
  const sb::detail::File file(path, O_RDWR);
  const std::array byte{std::byte{1}};
  file.write(file.size() - 1, byte);
}

/// 64 rows of a page each, of which row i is all i.
test::fs::path page_rows_in(const test::TempDir& dir) {
  std::vector<float> values;
  for (int row = 0; row < 64; ++row) values.insert(values.end(), 1024, static_cast<float>(row));
  sb::save_npy(dir / "rows.npy", values, {64, 1024});
  return dir / "rows.npy";
}

float first_value_at(const void* row) { return *static_cast<const volatile float*>(row); }

/// The wait status of a child that runs `body` with its standard error in `log`.
template <class Body>
int wait_status_of(const test::fs::path& log, const Body& body) {
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    const rlimit no_core{};
    ::setrlimit(RLIMIT_CORE, &no_core);
    ::dup2(sb::detail::File(log, O_WRONLY | O_CREAT | O_TRUNC).descriptor(), STDERR_FILENO);
    body();
    ::_exit(0);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  return status;
}

}  // namespace

TEST_CASE("Every reader notices features that are rewritten in place") {
  const auto method = GENERATE(sb::ReadMethod::uring, sb::ReadMethod::pread, sb::ReadMethod::mmap);
  const test::TempDir dir;
  const auto store = sb::AnyFeatureStore::open(page_rows_in(dir));
  sb::Budget budget(sb::MiB(64));
  const sb::FileReader reader(budget, store, {.method = method, .queue_depth = 4});
  const std::vector ids{3U};
  sb::RowLease lease;
  reader.lend(ids, lease);

  scribble_on(store.path());
  CHECK_FAILS(reader.lend(ids, lease), "rows.npy", "modified while it was open", "renaming");
  CHECK_FAILS(store.lend(ids, lease), "rows.npy", "modified");
  CHECK_FAILS(store.gather<float>(ids), "rows.npy", "modified");
}

TEST_CASE("A file that is replaced by a rename keeps serving its old rows") {
  const test::TempDir dir;
  const auto store = sb::AnyFeatureStore::open(page_rows_in(dir));
  sb::save_npy(store.path(), std::vector<float>(4), {2, 2});
  CHECK(store.gather<float>(std::vector{63U}).at(0) == 63);
}

TEST_CASE("A dataset notices a change to any file that it keeps reading") {
  const std::string name = GENERATE("features.npy", "edge_features.npy");
  const test::ToyDataset folder;
  sb::save_npy(folder / "edge_features.npy", std::vector<float>(3576), {3576, 1});
  const auto dataset = sb::Dataset::open(folder.path());
  dataset.check_unchanged();
  scribble_on(folder.path() / name);
  CHECK_FAILS(dataset.check_unchanged(), name, "modified");
}

TEST_CASE("Rows that are cut off while they are lent give an error, and no signal") {
  const test::TempDir dir;
  const auto store = sb::AnyFeatureStore::open(page_rows_in(dir));
  const std::size_t size = test::fs::file_size(store.path());
  const auto time = test::fs::last_write_time(store.path());
  sb::RowLease lease;
  store.lend(std::vector{40U}, lease);
  REQUIRE(first_value_at(lease.addresses()[0]) == 40);

  test::fs::resize_file(store.path(), 4096);
  first_value_at(lease.addresses()[0]);
  CHECK_FAILS(store.check_unchanged(), "rows.npy", "shrank");

  // The fault is remembered, even if the file then looks as it did.
  test::fs::resize_file(store.path(), size);
  test::fs::last_write_time(store.path(), time);
  CHECK_FAILS(store.check_unchanged(), "rows.npy", "while it was being read");
}

TEST_CASE("A fault in a view or in the program's own map is never turned into zeros") {
  SKIP_IF_SANITIZED("a sanitizer ends the process in its own way");
  const test::TempDir dir;
  const auto store = sb::FeatureStore<float>::open(page_rows_in(dir));
  const float* const view = store.row(40).data();
  const sb::detail::File file(store.path());
  void* const own = ::mmap(nullptr, file.size(), PROT_READ, MAP_SHARED, file.descriptor(), 0);
  const std::span own_map(static_cast<std::byte*>(own), file.size());
  test::fs::resize_file(store.path(), 4096);

  const auto is_bus_error = [](int status) {
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS;
  };
  CHECK(is_bus_error(wait_status_of(dir / "log", [&] { first_value_at(view); })));
  CHECK(test::lacking(test::read_file(dir / "log"), {"rows.npy", "shrank"}) == test::nothing);
  CHECK(is_bus_error(wait_status_of(dir / "log", [&] { first_value_at(&own_map[65536]); })));
  CHECK(test::read_file(dir / "log").empty());
  CHECK(is_bus_error(wait_status_of(dir / "log", [] { std::raise(SIGBUS); })));
  ::munmap(own, own_map.size());
}

TEST_CASE("Features and arenas take only the addresses that they use") {
  SKIP_IF_SANITIZED("a sanitizer reserves terabytes");
  const test::TempDir dir;
  const std::size_t used = sb::detail::read_proc_bytes("/proc/self/status", "VmSize:").value_or(0);
  const std::size_t limit = used + sb::MiB(512);
  const std::size_t rows = 2 * limit / 4096;
  {
    const sb::detail::File file(dir / "rows.bin", O_WRONLY | O_CREAT);  // It is sparse.
    const std::vector<float> last(1024, 7);
    file.write((rows - 1) * 4096, std::as_bytes(std::span(last)));
  }
  test::ChildProcess child([&] {
    const rlimit addresses{limit, limit};
    ::setrlimit(RLIMIT_AS, &addresses);
    sb::Budget budget(sb::GiB(64));
    std::vector<std::unique_ptr<sb::detail::Arena>> arenas;
    for (int i = 0; i < 16; ++i) {
      arenas.push_back(std::make_unique<sb::detail::Arena>(budget, "tests"));
      *arenas.back()->allocate(1) = std::byte{1};
    }
    arenas.back()->allocate(sb::MiB(256))[sb::MiB(256) - 1] = std::byte{1};
    arenas.clear();

    const auto store =
        sb::AnyFeatureStore::open_raw(dir / "rows.bin", sb::DType::float32, {rows, 1024});
    const std::vector ids{static_cast<sb::NodeId>(rows - 1)};
    sb::RowLease read;
    sb::FileReader(budget, store, {.method = sb::ReadMethod::pread}).lend(ids, read);
    sb::RowLease lent;
    store.lend(ids, lent);
    const auto map = [&] { sb::FileReader(budget, store, {.method = sb::ReadMethod::mmap}); };
    return first_value_at(read.addresses()[0]) == 7 && first_value_at(lent.addresses()[0]) == 7 &&
           store.gather<float>(ids).back() == 7 &&
           test::lacking(test::error_of(map), {"rows.bin", "ulimit -v", "direct reader"}).empty();
  });
  CHECK(child.succeeds());
}
