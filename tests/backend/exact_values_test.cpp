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
  // The same with activations in halves, where a sum in halves would stall or overflow.
  const std::vector<Stored> positions(count * 21, Stored(value));
  test::for_each_cpu([&](sb::Cpu& cpu) {
    std::vector<Stored> means(3 * 21);
    const auto out = [&](std::size_t i) { return sb::TensorView<Stored>{&means[i * 21], {1, 21}}; };
    cpu.gather_aggregate({&address, sb::dtype_of<Stored>, {1, 21}}, {offsets, sources},
                         sb::Reduce::mean, out(0));
    cpu.aggregate({row.data(), {1, 21}}, {offsets, sources}, sb::Reduce::mean, out(1));
    cpu.pool({positions.data(), {1, 21, {1, 1, count}}}, sb::Reduce::mean, out(2));
    CHECK(std::vector<float>(means.begin(), means.end()) == std::vector(means.size(), value));
  });
}

/// Each half, and the floats at and around the midpoint to the next: every case of rounding.
template <class H>
void check_rounding() {
  std::vector<float> floats;
  for (unsigned bits = 0; bits < 0x10000;
       bits += bits % 0x400 < 4 || bits % 0x400 > 0x3E0 ? 1 : 13) {
    const auto half = [](unsigned b) -> float {
      return std::bit_cast<H>(static_cast<std::uint16_t>(b));
    };
    const float middle = (half(bits) / 2) + (half(bits + 1) / 2);
    floats.insert(floats.end(), {half(bits), middle, std::nextafter(middle, 0.0F),
                                 std::nextafter(middle, 2 * middle)});
  }
  floats.insert(floats.begin(), {65519.99F, 65520, 3.4e38F, std::bit_cast<float>(0x7FFFFFFFU)});
  for (const sb::Isa isa : {sb::Isa::baseline, sb::Isa::best}) {
    std::vector<H> halves(floats.size());
    sb::detail::cpu::narrow(sb::detail::cpu::microkernels_for(isa), floats.data(), floats.size(),
                            halves.data());
    CHECK(std::equal(floats.begin(), floats.end(), halves.begin(), [](float from, H to) {
      return std::isnan(from) ? std::isnan(static_cast<float>(to)) : H(from).bits == to.bits;
    }));
  }
}

}  // namespace

TEST_CASE("Vectors round to halves as single numbers do") {
  check_rounding<sb::bf16>();
  check_rounding<sb::fp16>();
}

TEST_CASE("A weighted maximum in halves finds its winner although the product was rounded") {
  const std::vector<sb::EdgeId> offsets = {0, 2};
  const std::vector<sb::NodeId> sources = {0, 1};
  const std::vector<float> weights = {0.3F, 0.7F};
  const std::vector<sb::EdgeId> reversed_offsets = {0, 1, 2};
  const std::vector<sb::NodeId> reversed_sources = {0, 0};
  test::for_each_cpu([&](sb::Cpu& cpu) {
    using View = sb::TensorView<sb::bf16>;
    std::vector<sb::bf16> x(2, sb::bf16(3));
    std::vector<sb::bf16> dx(2);
    sb::bf16 y;
    sb::bf16 dy(1);
    const sb::Adjacency edges{offsets, sources, weights};
    cpu.aggregate(View{x.data(), {2, 1}}, edges, sb::Reduce::max, View{&y, {1, 1}});
    cpu.aggregate_max_backward(View{x.data(), {2, 1}}, View{&y, {1, 1}}, View{&dy, {1, 1}}, edges,
                               {reversed_offsets, reversed_sources, weights},
                               {{dx.data(), {2, 1}}});
    CHECK(dx[0] == 0);
    CHECK(dx[1].bits == sb::bf16(0.7F).bits);
  });
}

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

TEST_CASE("Pooling keeps channels apart when it puts positions side by side") {
  test::for_each_cpu([](sb::Cpu& cpu) {
    for (const std::size_t channels : {1U, 3U, 8U, 12U, 32U, 33U, 70U}) {
      for (const std::size_t positions : {1U, 6U, 21U, 64U, 1200U}) {
        std::vector<float> x(positions * channels);
        std::vector<float> sums(channels);
        std::vector<float> maxima(channels);
        for (std::size_t i = 0; i < x.size(); ++i) {
          x[i] = static_cast<float>(i * i % 1009);
          sums[i % channels] += x[i];
          maxima[i % channels] = std::max(maxima[i % channels], x[i]);
        }
        const auto pooled = [&](sb::Reduce reduce) {
          std::vector<float> out(channels);
          cpu.pool({x.data(), {1, channels, {1, 1, positions}}}, reduce,
                   {out.data(), {1, channels}});
          return out;
        };
        CAPTURE(cpu.name(), channels, positions);
        CHECK(pooled(sb::Reduce::sum) == sums);
        CHECK(pooled(sb::Reduce::max) == maxima);
      }
    }
  });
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
  if (!sb::is_available(sb::Isa::avx512)) {
    CHECK_FAILS(sb::Cpu(budget, 1, {.isa = sb::Isa::avx512}), "no AVX-512");
  }
  SKIP_IF(chosen == "neon", "there is one set of kernels on Arm");
  CHECK((chosen == "avx512") == (flags.find(" avx512f") != std::string::npos));
  CHECK((chosen == "baseline") == (flags.find(" avx2") == std::string::npos));
}
