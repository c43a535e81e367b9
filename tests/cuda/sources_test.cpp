#include <cstring>
#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/io/npy.hpp>
#include <vector>

#include "cuda/check.hpp"
#include "cuda/room.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

namespace {

using SourcesContext = sb::Context<sb::Cuda>;
using SourcesBytes = std::vector<std::uint8_t>;

struct SourcesFile : test::TempDir {
  SourcesFile(std::size_t rows, std::size_t row_bytes) : width(row_bytes), bytes(rows * width) {
    for (std::size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = static_cast<std::uint8_t>(sb::RandomKey(1).bits(i));
    sb::save_npy(*this / "rows.npy", bytes, {rows, width});
  }

  sb::AnyFeatureStore open() const { return sb::AnyFeatureStore::open(*this / "rows.npy"); }

  SourcesBytes rows(const std::vector<sb::NodeId>& ids) const {
    SourcesBytes out;
    for (const sb::NodeId id : ids)
      out.insert(out.end(), &bytes[id * width], &bytes[id * width] + width);
    return out;
  }

  std::size_t width;
  SourcesBytes bytes;
};

/// Queues copies of lent rows on the backend's stream, and reads them back only at the end.
class SourcesReader {
 public:
  SourcesReader(SourcesContext& ctx, std::size_t bytes)
      : backend_(ctx.backend()), memory_(budget_, "a test's rows", bytes) {}

  void queue(const sb::RowLease& lease, std::size_t width) {
    for (const std::byte* row : lease.addresses())
      backend_.engine().stream.copy(memory_.data() + std::exchange(used_, used_ + width), row,
                                    width);
  }

  SourcesBytes take() {
    SourcesBytes out(std::exchange(used_, 0));
    backend_.copy(out.data(), memory_.data(), out.size());
    return out;
  }

 private:
  sb::Cuda& backend_;
  sb::Budget budget_{sb::GiB(1)};
  gpu::DeviceMemory memory_;
  std::size_t used_ = 0;
};

SourcesBytes sources_rows(SourcesContext& ctx, const sb::AnySource& source,
                          const std::vector<sb::NodeId>& ids) {
  SourcesReader reader(ctx, ids.size() * source.row_bytes());
  sb::RowLease lease;
  source.lend(ids, lease);
  reader.queue(lease, source.row_bytes());
  return reader.take();
}

std::vector<sb::AnySource> sources_of_every_kind(SourcesContext& ctx,
                                                 const sb::AnyFeatureStore& store) {
  using sb::AnySource;
  return {AnySource(sb::DeviceStore(ctx, store)), AnySource(sb::PinnedStore(ctx, store)),
          AnySource(sb::UnifiedStore(ctx, store)),
          AnySource(sb::DeviceCache(ctx, store, {.bytes = sb::KiB(256)}))};
}

}  // namespace

TEST_CASE("Each place for features lends the store's rows, and gives its memory back") {
  SKIP_WITHOUT_GPU();
  SourcesContext ctx({.memory = sb::MiB(4)});
  const std::size_t before = ctx.budget().used() + ctx.device_budget().used();
  const std::vector<sb::NodeId> ids = {4, 0, 2, 4, 1};
  // One width for each size of word, and one above the staging ring's segments.
  for (const std::size_t width : {7U, 12U, 20'000U}) {
    const SourcesFile file(5, width);
    const std::vector<float> scales(width, 0.5F);
    const auto store = file.open().decoded({.positions = {4, 3, 2, 1, 0}, .scales = scales});
    for (const sb::AnySource& source : sources_of_every_kind(ctx, store)) {
      CHECK(source.on_device());
      CHECK(test::vector_of(source.scales()) == scales);
      CHECK(sources_rows(ctx, source, ids) == file.rows({0, 4, 2, 0, 3}));
      CHECK(sources_rows(ctx, source, {}).empty());
      CHECK_FAILS(sources_rows(ctx, source, {5}), "there is no row 5");
      CHECK_FAILS(sources_rows(ctx, source, {sb::detail::no_node}), "there is no row -1");
      CHECK_FAILS(sb::RowCache(ctx.budget(), source, {}), "a cache reads rows on the host");
      CHECK_FAILS(sb::DeviceStore(ctx, source), "reads rows on the host");
    }
  }
  CHECK(ctx.budget().used() + ctx.device_budget().used() == before);
}

TEST_CASE("A table larger than the host's budget reaches the GPU through a bounded buffer") {
  SKIP_WITHOUT_GPU();
  const SourcesFile file(600, 2000);
  SourcesContext ctx({.memory = sb::KiB(400)});
  const sb::DeviceStore table(ctx, file.open());
  const std::vector<sb::NodeId> ids = {0, 1, 299, 598, 599};
  CHECK(sources_rows(ctx, sb::AnySource(table), ids) == file.rows(ids));
  CHECK_FAILS(sb::PinnedStore(ctx, file.open()), "pinned memory", "the host's budget",
              "DeviceCache");
}

TEST_CASE("A table larger than the GPU is refused, and cached over memory and disk") {
  SKIP_WITHOUT_GPU();
  const SourcesFile file(600, 2000);
  SourcesContext ctx({.memory = sb::MiB(1)}, test::room_for(sb::MiB(1)));
  CHECK_FAILS(sb::DeviceStore(ctx, file.open()), "the features take 1.1", "the GPU's budget",
              "DeviceCache");
  CHECK_FAILS(sb::UnifiedStore(ctx, file.open()), "unified memory", "the GPU's budget");
  const sb::AnySource cache = ctx.backend().accelerator().place(file.open());
  const std::vector<sb::NodeId> ids = test::Random(2).ids(60, 600);
  for (int pass = 0; pass < 2; ++pass) CHECK(sources_rows(ctx, cache, ids) == file.rows(ids));
  CHECK(cache.counters().hits >= ids.size());
}

TEST_CASE("A device cache does not overwrite rows that queued work will read") {
  SKIP_WITHOUT_GPU();
  SourcesContext ctx({.memory = sb::MiB(1)});
  const SourcesFile file(40, 1024);
  const std::size_t transfer = gpu::CopyStream::chunk_bytes(ctx.budget(), 1024);
  for (const auto& [slots, policy] : {std::pair(0U, sb::CachePolicy::lru),
                                      {3U, sb::CachePolicy::sieve},
                                      {8U, sb::CachePolicy::look_ahead},
                                      {8U, sb::CachePolicy::hot_set},
                                      {40U, sb::CachePolicy::lru}}) {
    const sb::DeviceCache cache(ctx, file.open(),
                                {transfer + (std::size_t{slots} * 1024), policy, {1, 2}});
    CHECK(cache.capacity() == slots);
    test::Random random(3);
    SourcesReader reader(ctx, sb::KiB(50));
    std::vector<sb::NodeId> all;
    sb::RowLease lease;
    for (int batch = 0; batch < 10; ++batch) {
      const std::vector<sb::NodeId> ids = random.ids(5, 40);
      cache.lend(ids, lease);
      reader.queue(lease, 1024);
      all.insert(all.end(), ids.begin(), ids.end());
    }
    CHECK(reader.take() == file.rows(all));
  }
}

TEST_CASE("Unified memory prefetches the pages of lent rows, once") {
  SKIP_WITHOUT_EMULATOR();
  const test::TempDir folder;
  sb::save_npy(folder / "rows.npy", SourcesBytes(5 * sb::MiB(1)), {5, sb::MiB(1)});
  SourcesContext ctx;
  const sb::UnifiedStore table(ctx, sb::AnyFeatureStore::open(folder / "rows.npy"));
  const auto prefetched = [&](const std::vector<sb::NodeId>& ids) {
    const std::size_t before = emulator::counts().bytes_prefetched;
    sb::RowLease lease;
    table.lend(ids, lease);
    return emulator::counts().bytes_prefetched - before;
  };
  CHECK(prefetched({1, 4}) == sb::MiB(3));
  CHECK(prefetched({0, 4}) == 0);
  CHECK(prefetched({0, 2}) == sb::MiB(2));
}
