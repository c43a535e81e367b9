// Results that are known without an oracle.

#include <sagebrush/store/feature_store.hpp>

#include "backends.hpp"
#include "support/files.hpp"

namespace {

/// The mean of `count` copies of a stored row, on every backend.
template <class Stored>
void check_mean_of_copies(std::size_t count, float value) {
  const std::vector<Stored> row(21, Stored(value));
  const auto* address = reinterpret_cast<const std::byte*>(row.data());
  const std::vector<sb::EdgeId> offsets = {0, count};
  const std::vector<sb::NodeId> sources(count, 0);
  test::for_each_backend([&](auto& b) {
    std::vector<float> mean(21);
    b.gather_aggregate({&address, sb::dtype_of<Stored>, {1, 21}}, {offsets, sources},
                       sb::Reduce::mean, sb::TensorView<float>{mean.data(), {1, 21}});
    CHECK(mean == std::vector(21, value));
  });
}

}  // namespace

TEST_CASE("Means of many half-precision rows are exact") {
  check_mean_of_copies<sb::bf16>(1000, 3);
  check_mean_of_copies<sb::fp16>(5000, 3);
  check_mean_of_copies<sb::fp16>(100, 1000);
  check_mean_of_copies<sb::fp16>(4, 0x1p-24F);  // Subnormal as a half, but not as a float.
}

TEST_CASE("A mean over a large volume keeps its precision") {
  const std::vector<float> volume(std::size_t{96} * 96 * 64, 0.1F);
  sb::Budget budget(sb::MiB(8));
  float mean = 0;
  sb::Cpu(budget, 1).pool({volume.data(), {1, 1, {96, 96, 64}}}, sb::Reduce::mean, {&mean, {1, 1}});
  CHECK(std::abs(mean - 0.1F) < 1e-7F);
}

TEST_CASE("Every backend reads the last row of a store past 2 to the 31 elements") {
  const test::TempDir dir;
  constexpr sb::NodeId last = 1U << 30U;
  const std::string header = test::npy("|i1", sb::detail::text("(", last + 1, ", 2, 2)"), "");
  test::patch_file(test::write_file(dir / "f.npy", header), header.size() + (std::size_t{4} * last),
                   "\1\2\3\4");
  const auto store = sb::AnyFeatureStore::open(dir / "f.npy");
  sb::RowLease lease;
  store.lend(std::vector{last}, lease);
  const sb::StoredRows rows{lease.addresses().data(), store.dtype(),
                            sb::Layout::of(1, store.row_shape())};
  test::for_each_backend([&](auto& b) {
    std::vector<float> row(4);
    b.gather(rows, sb::TensorView<float>{row.data(), rows.layout});
    CHECK(row == std::vector{1.0F, 3.0F, 2.0F, 4.0F});  // Channels-last
  });
}

TEST_CASE("NaN passes through ReLU and maxima") {
  test::for_each_backend([&](auto& b) {
    const std::vector<float> x = {1, std::nanf(""), 2};
    const sb::TensorView<const float> rows{x.data(), {3, 1}};
    const std::vector<sb::EdgeId> offsets = {0, 3};
    const std::vector<sb::NodeId> sources = {0, 1, 2};
    std::vector<float> y(3);
    b.relu(rows, sb::TensorView<float>{y.data(), {3, 1}});
    b.aggregate(rows, {offsets, sources}, sb::Reduce::max, sb::TensorView<float>{y.data(), {1, 1}});
    CHECK(std::isnan(y[0]));
    CHECK(std::isnan(y[1]));
  });
}

TEST_CASE("Dropout masks are fair and have no pattern along a row or between keys") {
  const sb::kernel::Dropout first{0.5F, sb::RandomKey(1)};
  const sb::kernel::Dropout second{0.5F, sb::RandomKey(2)};
  const sb::kernel::Dropout light{0.1F, sb::RandomKey(1)};
  std::vector<double> patterns(32);
  double kept = 0;
  for (std::size_t i = 0; i < 200'000; i += 2) {
    std::size_t pattern = second.keeps(i) ? 1 : 0;
    for (const std::size_t lag : {0U, 1U, 1'000'064U, 1U << 22U})
      pattern = (2 * pattern) + (first.keeps(i + lag) ? 1 : 0);
    ++patterns[pattern];
    kept += light.keeps(i) ? 1 : 0;
  }
  CHECK(test::looks_uniform(patterns));
  CHECK(std::abs(kept - 90'000) < 500);
}

TEST_CASE("The CPU backend picks the widest kernels and refuses absent ones") {
  sb::Budget budget(sb::MiB(1));
  const std::string flags = test::read_file("/proc/cpuinfo");
  const std::string_view chosen = sb::Cpu(budget, 1).name();
  if (!sb::is_supported(sb::Isa::avx512)) {
    CHECK_FAILS(sb::Cpu(budget, 1, {.isa = sb::Isa::avx512}), "no AVX-512");
  }
  SKIP_IF(chosen == "neon", "there is one set of kernels on Arm");
  CHECK((chosen == "avx512") == (flags.find(" avx512f") != std::string::npos));
  CHECK((chosen == "baseline") == (flags.find(" avx2") == std::string::npos));
}
