#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <type_traits>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/cuda/detail/check.hpp"
#include "sagebrush/cuda/detail/device.hpp"
#include "sagebrush/cuda/detail/memory.hpp"
#include "sagebrush/cuda/detail/stream.hpp"

namespace sagebrush::detail::gpu {

inline void check(cublasStatus_t status, const char* place) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  forget_last_error();
  if (status == CUBLAS_STATUS_ALLOC_FAILED) fail_call(cudaErrorMemoryAllocation, place);
  fail(place, ": cuBLAS reports ", cublasGetStatusName(status),
       "; set CUBLAS_LOGINFO_DBG=1 and CUBLAS_LOGDEST_DBG=stderr to see the call");
}

struct GemmOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  bool accumulate = false;  ///< Adds to c. Otherwise c is never read.
  bool tf32 = false;        ///< Lets tensor cores round float inputs to 10 bits of mantissa.
  float scale = 1;
  /// The products to take. Each matrix is the first of this many, which lie end to end.
  std::size_t batches = 1;
};

/// Matrix products on one stream, which must outlive this. It serves one thread at a time.
class Blas {
 public:
  Blas(Budget& budget, const Stream& stream)
      : stream_(stream.get()),
        workspace_(budget, "cuBLAS's buffers", workspace_bytes(budget.limit())) {
    constexpr const char* place = "starting cuBLAS";
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle), place);
    handle_.reset(handle);
    check(cublasSetStream(handle, stream_), place);  // First, because it resets the workspace.
    check(cublasSetWorkspace(handle, workspace_.data(), workspace_.size()), place);
    // Without this, partial sums may be added in the output's type.
    check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), place);
    cublasLtHandle_t light = nullptr;
    check(cublasLtCreate(&light), place);
    light_.reset(light);
  }

  /// What it takes from a budget: NVIDIA's advice for the calling thread's GPU, if there is room.
  static std::size_t workspace_bytes(std::size_t limit) {
    return limit >= GiB(1) && device_attribute(cudaDevAttrComputeCapabilityMajor) >= 9 ? MiB(32)
                                                                                       : MiB(4);
  }

  /// Queues `c = scale * a * b`, row-major and summed in float. Shapes are as stored, before any
  /// transposition, and may be empty. The output is float or the inputs' type, and overlaps
  /// neither.
  template <class A, class B, class C, class T = std::remove_const_t<A>>
    requires is_one_of<T, float, fp16, bf16> && std::same_as<const A, const B> &&
             (std::same_as<C, float> || std::same_as<C, T>)
  void gemm(Rows<A> a, Rows<B> b, Rows<C> c, const GemmOptions& options = {}) {
    const MatrixShape left(a, options.transpose_a);
    const MatrixShape right(b, options.transpose_b);
    const MatrixShape out(c, false);
    if (left.columns != right.rows || left.rows != out.rows || right.columns != out.columns) {
      fail("gemm: [", left.rows, ", ", left.columns, "] times [", right.rows, ", ", right.columns,
           "] does not give [", out.rows, ", ", out.columns, "]; check the transpositions");
    }
    if (c.size() == 0 || (left.columns == 0 && options.accumulate)) return;
    if (left.columns == 0) {
      check(cudaMemsetAsync(c.data, 0, c.size() * sizeof(C) * options.batches, stream_), "gemm");
      return;
    }
    const float beta = options.accumulate ? 1 : 0;
    const auto compute = compute_type<T>(options);
    // cuBLAS is column-major, so it sees each matrix transposed, and computes c^T = b^T a^T.
    if (options.batches != 1) {
      const auto step = [](std::size_t rows, const MatrixShape& shape) {
        return static_cast<long long>(rows) * shape.stride;
      };
      check(cublasGemmStridedBatchedEx(handle_.get(), right.operation, left.operation, out.columns,
                                       out.rows, left.columns, &options.scale, b.data, type_of<T>(),
                                       right.stride, step(b.count, right), a.data, type_of<T>(),
                                       left.stride, step(a.count, left), &beta, c.data,
                                       type_of<C>(), out.stride, step(c.count, out),
                                       to_int(options.batches), compute, CUBLAS_GEMM_DEFAULT),
            "gemm");
      return;
    }
    check(cublasGemmEx(handle_.get(), right.operation, left.operation, out.columns, out.rows,
                       left.columns, &options.scale, b.data, type_of<T>(), right.stride, a.data,
                       type_of<T>(), left.stride, &beta, c.data, type_of<C>(), out.stride, compute,
                       CUBLAS_GEMM_DEFAULT),
          "gemm");
  }

  /// Queues `c = max(scale * a * b^T, 0)` as one kernel, unless cuBLASLt has none for these shapes.
  /// No matrix is empty, and every row starts at a multiple of 16 bytes.
  template <class T>
  bool rectified_gemm(Rows<const T> a, Rows<const T> b, Rows<T> c, const GemmOptions& options) {
    constexpr const char* place = "gemm with ReLU";
    cublasLtMatmulDescOpaque_t product{};
    check(cublasLtMatmulDescInit(&product, compute_type<T>(options), CUDA_R_32F), place);
    const auto describe = [&](cublasLtMatmulDescAttributes_t name, std::uint32_t value) {
      check(cublasLtMatmulDescSetAttribute(&product, name, &value, sizeof(value)), place);
    };
    describe(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);  // Column-major, as in gemm().
    describe(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
    const auto layout_of = [&](Rows<const T> m) {
      cublasLtMatrixLayoutOpaque_t layout{};
      check(cublasLtMatrixLayoutInit(&layout, type_of<T>(), m.width, m.count, to_int(m.width)),
            place);
      return layout;
    };
    auto left = layout_of(b);
    auto right = layout_of(a);
    auto out = layout_of(c);

    cublasLtMatmulPreferenceOpaque_t wishes{};
    check(cublasLtMatmulPreferenceInit(&wishes), place);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(&wishes, name, &value, sizeof(value)), place);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_.size()});
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto matrix :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
      wish(matrix, std::uint32_t{16});
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        light_.get(), &product, &left, &right, &out, &out, &wishes, 1, &best, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, place);
    if (status != CUBLAS_STATUS_SUCCESS || found == 0 || best.state != status) return false;
    const float beta = 0;
    check(cublasLtMatmul(light_.get(), &product, &options.scale, b.data, &left, a.data, &right,
                         &beta, c.data, &out, c.data, &out, &best.algo, workspace_.data(),
                         workspace_.size(), stream_),
          place);
    return true;
  }

 private:
  template <class T>
  static cublasComputeType_t compute_type(const GemmOptions& options) {
    return options.tf32 && std::is_same_v<T, float> ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                    : CUBLAS_COMPUTE_32F;
  }

  /// A matrix after its transposition, in cuBLAS's integers.
  struct MatrixShape {
    template <class T>
    MatrixShape(Rows<T> matrix, bool transposed)
        : rows(to_int(transposed ? matrix.width : matrix.count)),
          columns(to_int(transposed ? matrix.count : matrix.width)),
          stride(to_int(matrix.width)),
          operation(transposed ? CUBLAS_OP_T : CUBLAS_OP_N) {}

    int rows;
    int columns;
    int stride;
    cublasOperation_t operation;
  };

  static int to_int(std::size_t extent) {
    constexpr std::size_t most = std::numeric_limits<int>::max();
    if (extent > most) {
      fail("gemm: a matrix has a side of ", extent, ", and cuBLAS takes at most ", most,
           "; lower the batch size");
    }
    return static_cast<int>(extent);
  }

  template <class T>
  static constexpr cudaDataType type_of() {
    if (std::is_same_v<T, float>) return CUDA_R_32F;
    return std::is_same_v<T, fp16> ? CUDA_R_16F : CUDA_R_16BF;
  }

  cudaStream_t stream_;
  DeviceMemory workspace_;
  std::unique_ptr<cublasContext, decltype(&cublasDestroy)> handle_{nullptr, cublasDestroy};
  std::unique_ptr<cublasLtContext, decltype(&cublasLtDestroy)> light_{nullptr, cublasLtDestroy};
};

}  // namespace sagebrush::detail::gpu
