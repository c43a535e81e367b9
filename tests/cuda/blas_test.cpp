#include <sagebrush/core/half.hpp>
#include <sagebrush/cuda/detail/blas.hpp>
#include <vector>

#include "cuda/check.hpp"

namespace {

/// Small integers, so that every product and sum is exact in each type.
template <class T>
struct BlasMatrix {
  BlasMatrix(std::size_t height, std::size_t length, bool turn, std::size_t seed)
      : rows(turn ? length : height), width(turn ? height : length), turned(turn) {
    for (std::size_t i = 0; i < rows * width; ++i) {
      values.emplace_back(static_cast<float>(((i * i) + (seed * i) + (i / 3)) % 5) - 2);
    }
  }

  T& at(std::size_t i, std::size_t j) { return values[turned ? (j * width) + i : (i * width) + j]; }
  sb::Rows<T> upload(test::Rig& rig) const { return {rig.upload(values).data(), rows, width}; }

  std::size_t rows;
  std::size_t width;
  bool turned;
  std::vector<T> values;
};

template <class T, class U>
void blas_check(test::Rig& rig, gpu::Blas& blas, std::size_t m, std::size_t k, unsigned variant) {
  constexpr std::size_t n = 3;
  const auto has = [variant](unsigned bit) { return ((variant >> bit) & 1U) != 0; };
  BlasMatrix<T> a(m, k, has(0), 1);
  BlasMatrix<T> b(k, n, has(1), 2);
  BlasMatrix<U> c(m, n, false, 3);
  const sb::Rows<U> out = c.upload(rig);
  blas.gemm(a.upload(rig), b.upload(rig), out,
            {.transpose_a = has(0), .transpose_b = has(1), .accumulate = has(2), .scale = 0.5F});
  for (std::size_t i = 0; i < m * n; ++i) {
    float sum = has(2) ? static_cast<float>(c.at(i / n, i % n)) : 0;
    for (std::size_t p = 0; p < k; ++p) sum += 0.5F * a.at(i / n, p) * b.at(p, i % n);
    c.at(i / n, i % n) = static_cast<U>(sum);
  }
  CAPTURE(m, k, variant);
  CHECK(test::relative_error(rig.download(std::span(out.data, c.values.size())), c.values) == 0);
}

}  // namespace

TEST_CASE("gemm matches a triple loop, for each type, transposition and empty side") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  gpu::Blas blas(rig.budget, rig.stream);
  for (unsigned variant = 0; variant < 8; ++variant) {
    blas_check<float, float>(rig, blas, 5, 7, variant);
    blas_check<float, float>(rig, blas, 0, 7, variant);
    blas_check<sb::fp16, sb::fp16>(rig, blas, 5, 7, variant);
    blas_check<sb::fp16, sb::fp16>(rig, blas, 5, 0, variant);
    if (test::has_bf16()) blas_check<sb::bf16, float>(rig, blas, 5, 7, variant);
  }
}

TEST_CASE("gemm sums in float, and rounds its inputs only if TF32 is allowed") {
  SKIP_WITHOUT_BF16();
  test::Rig rig;
  gpu::Blas blas(rig.budget, rig.stream);

  // In bf16, 256 + 1 is 256.
  const auto ones = rig.upload(std::vector(1024, sb::bf16(1)));
  const auto count = rig.allocate<sb::bf16>(1);
  blas.gemm(sb::Rows<sb::bf16>{ones.data(), 1, 1024}, sb::Rows<sb::bf16>{ones.data(), 1024, 1},
            sb::Rows<sb::bf16>{count.data(), 1, 1});
  CHECK(rig.download(count)[0] == 1024);

  const auto x = rig.upload(std::vector{1 + 0x1p-12F, 1.0F});
  const auto y = rig.allocate<float>(1);
  const auto product = [&](bool tf32) {
    blas.gemm(sb::Rows<float>{x.data(), 1, 1}, sb::Rows<float>{x.data() + 1, 1, 1},
              sb::Rows<float>{y.data(), 1, 1}, {.tf32 = tf32});
    return rig.download(y)[0];
  };
  CHECK(product(false) == 1 + 0x1p-12F);
  CHECK(product(true) <= (test::emulated() ? 1 : 1 + 0x1p-12F));  // A card may keep all the bits.
}

TEST_CASE("gemm refuses shapes that do not fit each other or cuBLAS") {
  SKIP_WITHOUT_GPU();
  test::Rig rig;
  gpu::Blas blas(rig.budget, rig.stream);
  const sb::Rows<float> square{rig.allocate<float>(16).data(), 4, 4};
  const sb::Rows<float> wide{rig.allocate<float>(8).data(), 2, 4};
  const sb::Rows<float> tall{square.data, std::size_t{1} << 31U, 4};
  CHECK_FAILS(blas.gemm(square, wide, square), "[4, 4] times [2, 4] does not give [4, 4]");
  CHECK_FAILS(blas.gemm(tall, square, tall), "2147483648", "lower the batch size");
  CHECK_FAILS(gpu::check(CUBLAS_STATUS_INVALID_VALUE, "gemm"), "CUBLAS_STATUS_INVALID_VALUE");
}
