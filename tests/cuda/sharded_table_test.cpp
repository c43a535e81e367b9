#include <array>
#include <cstdint>
#include <memory>
#include <numeric>
#include <sagebrush/cuda/sharded_table.hpp>
#include <sagebrush/dist/sharded_table.hpp>
#include <sagebrush/io/npy.hpp>
#include <span>
#include <string>
#include <vector>

#include "cuda/many.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

namespace {

using sb::DeviceShardedTable;
using sb::DType;
using sb::NodeId;
using sb::Ownership;
using sb::ShardLayout;
using test::expect;
using ShardIds = std::vector<NodeId>;

constexpr std::array shard_layouts = {ShardLayout::continuous, ShardLayout::chunked,
                                      ShardLayout::distributed};

/// Whole numbers that every dtype holds, and their sums.
std::vector<float> shard_values(std::uint64_t seed, std::size_t count) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i)
    values[i] = static_cast<float>(sb::RandomKey(seed).below(i, 9));
  return values;
}

ShardIds shard_ids(std::uint64_t seed, std::size_t count, std::size_t rows) {
  ShardIds ids(count);
  for (std::size_t i = 0; i < count; ++i)
    ids[i] = static_cast<NodeId>(sb::RandomKey(seed).below(i, rows));
  return ids;
}

/// A table in one piece, on the host.
struct LocalTable {
  std::vector<float> gather(const ShardIds& ids) const {
    std::vector<float> out;
    for (const NodeId id : ids)
      out.insert(out.end(), &values[id * width], &values[id * width] + width);
    return out;
  }

  void update(const ShardIds& ids, const std::vector<float>& rows, bool add) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      float& value = values[(ids[i / width] * width) + (i % width)];
      value = add ? value + rows[i] : rows[i];
    }
  }

  ShardIds all() const {
    ShardIds ids(values.size() / width);
    std::iota(ids.begin(), ids.end(), 0);
    return ids;
  }

  std::size_t width;
  std::vector<float> values;
};

/// Queues the backend's own gather of lent rows.
std::span<float> read_lent(test::GpuRank& self, const DeviceShardedTable& table,
                           const ShardIds& ids) {
  sb::RowLease lease;
  table.lend(ids, lease);
  const sb::Layout layout{ids.size(), table.row_size()};
  const std::span<float> out = self.upload(std::vector<float>(layout.size()));
  self.ctx.backend().gather({lease.addresses().data(), table.dtype(), layout, nullptr, true},
                            sb::TensorView<float>{out.data(), layout});
  return out;
}

/// Every rank scatters, adds, and reads in each way.
void check_against_local(test::GpuRank& self, const sb::Ranks& ranks, ShardLayout layout,
                         DType dtype, std::size_t width) {
  constexpr std::size_t rows = 11;
  const auto table = DeviceShardedTable::zeros(self.ctx, ranks, dtype, {width},
                                               Ownership::hashed(rows, ranks.size()), {layout});
  LocalTable local{width, std::vector<float>(rows * width)};
  // No rank's writes may overtake this kernel, though only one rank queues it.
  const std::span<float> zeros =
      read_lent(self, table, ranks.rank() == 1 ? local.all() : ShardIds());
  for (const bool add : {false, true}) {
    for (int rank = 0; rank < ranks.size(); ++rank) {
      const std::uint64_t seed = (2 * static_cast<std::uint64_t>(rank)) + (add ? 1 : 0);
      const ShardIds ids = shard_ids(seed, 7, rows);
      const std::vector<float> values = shard_values(seed, ids.size() * width);
      local.update(ids, values, add);
      if (rank != ranks.rank()) continue;
      if (add) {
        table.scatter_add(ids, self.upload(values));
      } else {
        table.scatter(ids, values);
      }
    }
  }
  expect(table.gather<float>(local.all()) == local.values);
  expect(self.download(zeros) == std::vector<float>(zeros.size()));

  const ShardIds some = ranks.rank() == 0 ? ShardIds() : ShardIds{9, 2, 9, 3};
  const auto halves = self.upload(std::vector<sb::bf16>(some.size() * width));
  table.gather(some, sb::Rows<sb::bf16>{halves.data(), some.size(), width});
  const std::vector<sb::bf16> gathered = self.download(halves);
  expect(std::vector<float>(gathered.begin(), gathered.end()) == local.gather(some));

  // The second lease must not overwrite what the first one's kernel has yet to read.
  const std::span<float> first = read_lent(self, table, local.all());
  const std::span<float> second = read_lent(self, table, {10, 8, 7, 10});
  expect(self.download(first) == local.values &&
         self.download(second) == local.gather({10, 8, 7, 10}));
}

}  // namespace

TEST_CASE("A table sharded over GPUs equals a local one, in every layout and dtype") {
  SKIP_WITHOUT_GPU();
  const ShardLayout layout = GENERATE(from_range(shard_layouts));
  INFO("layout " << static_cast<int>(layout));
  test::on_gpus(2, [&](test::GpuRank& self, const sb::Ranks& ranks) {
    for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16,
                              DType::int8, DType::uint8, DType::int16, DType::uint16}) {
      check_against_local(self, ranks, layout, dtype, dtype == DType::float16 ? 8 : 35);
    }
  });
  for (const int size : {1, 3}) {  // Three have to share GPUs, and so do without NCCL.
    test::on_gpus(size, [&](test::GpuRank& self, const sb::Ranks& ranks) {
      check_against_local(self, ranks, layout, DType::int8, 3);
    });
  }
}

TEST_CASE("Sums into a table on GPUs round and refuse exactly as the host's do") {
  SKIP_WITHOUT_GPU();
  const ShardLayout layout = GENERATE(ShardLayout::chunked, ShardLayout::distributed);
  test::on_gpus(2, [&](test::GpuRank& self, const sb::Ranks& ranks) {
    test::Random random(static_cast<std::uint64_t>(ranks.rank()));
    const ShardIds ids = {3, 0, 3, 1, 2, 3, 0};
    std::vector<double> values(ids.size() * 2);
    for (double& value : values) value = random.real() / 3.0;
    values[6] = 1 + 0x1p-11 + 0x1p-40;  // Rounded twice, it would go down in fp16.
    values[8] = ranks.rank() == 0 ? 1e300 : 1;
    for (const DType dtype : {DType::float16, DType::float32, DType::float64, DType::int8}) {
      const Ownership ownership = Ownership::ranges(4, 2);
      const auto host = sb::ShardedTable::zeros(self.ctx.budget(), ranks, dtype, {2}, ownership);
      const auto table =
          DeviceShardedTable::zeros(self.ctx, ranks, dtype, {2}, ownership, {layout});
      test::error_of([&] { host.scatter_add(ids, values); });
      const std::string error = test::error_of([&] { table.scatter_add(ids, values); });
      if (dtype == DType::float16)
        expect(test::lacking(error, {"row 2", "float16 cannot"}).empty());
      const auto own = self.download(table.shard(ranks.rank()));
      expect(own == test::vector_of(host.shard(ranks.rank())));
    }
  });
}

TEST_CASE("A table on GPUs loads, saves, and reopens on another number of ranks") {
  SKIP_WITHOUT_GPU();
  const ShardLayout layout = GENERATE(from_range(shard_layouts));
  const test::TempDir folder;
  // Larger than a granule, so that a row of the continuous layout lies on both GPUs.
  const std::size_t rows = test::emulated() ? 9 : 70;
  const LocalTable local{8004, shard_values(1, rows * 8004)};
  sb::save_npy(folder / "in.npy", local.values, {rows, 4, 2001});
  const ShardIds some = shard_ids(2, 3, rows);

  test::on_gpus(2, [&](test::GpuRank& self, const sb::Ranks& ranks) {
    const std::size_t before = self.ctx.device_budget().used();
    const auto table =
        DeviceShardedTable::load(self.ctx, ranks, sb::AnyFeatureStore::open(folder / "in.npy"),
                                 Ownership::ranges(rows, 2), {layout});
    const std::byte* const end_of_first = std::to_address(table.shard(0).end());
    expect((end_of_first == table.shard(1).data()) == (table.layout() == ShardLayout::continuous));
    expect(self.ctx.device_budget().used() > before + (rows / 2 * 8004 * 4));
    table.save(folder / "out.npy");
  });
  CHECK(sb::load_npy<float>(folder / "out.npy") == local.values);

  const std::vector<float> scales = {1, 2, 4, 8};
  test::on_gpus(1, [&](test::GpuRank& self, const sb::Ranks& ranks) {
    const auto store = sb::AnyFeatureStore::open(folder / "out.npy").decoded({.scales = scales});
    const auto table =
        DeviceShardedTable::load(self.ctx, ranks, store, Ownership::ranges(rows, 1), {layout});
    std::vector<float> scaled = local.gather(some);
    for (std::size_t i = 0; i < scaled.size(); ++i) scaled[i] *= scales[i / 2001 % 4];
    expect(table.gather<float>(some) == scaled);
  });
}

TEST_CASE("Without peer access, a table on GPUs sends its rows by NCCL") {
  SKIP_WITHOUT_EMULATOR();
  const bool allowed = GENERATE(true, false);
  const emulator::Pretend machine({.peer_access = allowed});
  test::on_gpus(2, [&](test::GpuRank& self, const sb::Ranks& ranks) {
    const auto table =
        DeviceShardedTable::zeros(self.ctx, ranks, DType::int16, {3}, Ownership::ranges(4, 2));
    expect(table.layout() == (allowed ? ShardLayout::chunked : ShardLayout::distributed));
    expect(table.shard(1 - ranks.rank()).empty() != allowed);
    expect(table.gather<std::int16_t>(ShardIds{0, 3}) == std::vector<std::int16_t>(6));
#ifdef SAGEBRUSH_HAS_NCCL
    expect(table.bytes_sent()[ranks.rank() == 0 ? 1 : 0] == (allowed ? 0U : 6U));
#endif
    check_against_local(self, ranks, ShardLayout::continuous, DType::uint8, 1);
  });
}

TEST_CASE("One rank's mistake with a table on GPUs is an error on both, and leaves it usable") {
  SKIP_WITHOUT_GPU();
  const ShardLayout layout = GENERATE(ShardLayout::chunked, ShardLayout::distributed);
  test::on_gpus(2, [&](test::GpuRank& self, const sb::Ranks& ranks) {
    const bool wrong = ranks.rank() == 1;
    const auto refused = [](const char* words, sb::detail::FunctionRef<void()> call) {
      const std::string complaint = test::lacking(test::error_of(call), {words});
      if (!complaint.empty()) throw sb::Error(complaint);
    };
    const auto zeros = [&](std::size_t rows, std::size_t width, int owners = 2) {
      return DeviceShardedTable::zeros(self.ctx, ranks, DType::int8, {width},
                                       Ownership::ranges(rows, owners), {layout});
    };
    refused("the ranks differ", [&] { zeros(1, wrong ? 2 : 3); });
    refused("make it for these", [&] { zeros(1, 2, wrong ? 3 : 2); });
    refused("on the GPU", [&] { zeros(1'000'000, 1000); });

    const DeviceShardedTable table = zeros(1, 2);  // The second rank has no row.
    const ShardIds id = {0};
    refused("there is no row 1", [&] { table.gather<float>(ShardIds{wrong ? 1U : 0U}); });
    refused("ask for float32", [&] { table.gather<double>(id); });
    refused("a row for each id", [&] { table.scatter(id, std::vector<float>(wrong ? 3 : 2)); });
    refused("int8 cannot", [&] { table.scatter_add(id, std::vector{100.0F, 1.0F}); });
    expect(table.gather<float>(id) == std::vector{100.0F, 1.0F});
  });
}
