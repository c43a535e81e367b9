// cublasGemmEx, with the checks that cuBLAS's manual lists, for the types that sum in float.

#include <cublas_v2.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "cuda/emulator/address_sanitizer.hpp"
#include "cuda/emulator/memory.hpp"
#include "cuda/emulator/race_checker.hpp"
#include "cuda/emulator/runtime.hpp"
#include "cuda/emulator/streams.hpp"

struct cublasContext {  // NOLINT(readability-identifier-naming): what a handle points to
  std::size_t device = emulator::thread_device;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
};

namespace emulator {
namespace {

template <class Visit>
void visit_type(cudaDataType type, const Visit& visit) {
  if (type == CUDA_R_32F) visit(float{});
  if (type == CUDA_R_16F) visit(__half{});
  if (type == CUDA_R_16BF) visit(__nv_bfloat16{});
}

/// Column-major. The sides are those of the product's operand, after any transposition.
struct Matrix {
  Matrix(const void* start, cudaDataType element, int height, int width, int leading,
         cublasOperation_t operation)
      : data(static_cast<std::byte*>(const_cast<void*>(start))),
        type(element),
        rows(static_cast<std::size_t>(height)),
        columns(static_cast<std::size_t>(width)),
        stride(static_cast<std::size_t>(std::max(leading, 0))),
        transposed(operation != CUBLAS_OP_N) {}

  std::size_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
  /// It is stored as `lines()` runs of `length()` elements.
  std::size_t lines() const { return transposed ? rows : columns; }
  std::size_t length() const { return transposed ? columns : rows; }
  std::byte* line(std::size_t index) const { return data + (index * stride * element_bytes()); }
  bool has_valid_stride() const { return stride >= std::max<std::size_t>(1, length()); }

  /// Calls `visit(element, its index in a dense column-major copy)`.
  template <class Visit>
  void for_each(race::Use use, const Visit& visit) const {
    if (reinterpret_cast<std::uintptr_t>(data) % element_bytes() != 0) fault("a misaligned matrix");
    const std::size_t bytes = length() * element_bytes();
    for (std::size_t i = 0; i < lines() && bytes != 0; ++i) {
      if (!is_allocated(line(i), bytes) || !asan::allows(line(i), bytes)) {
        fault("a matrix is out of bounds, or in pageable host memory");
      }
      race::record(line(i), bytes, use);
      visit_type(type, [&]<class T>(T) {
        // NOLINTNEXTLINE(misc-const-correctness): it is written through
        T* const elements = reinterpret_cast<T*>(line(i));
        for (std::size_t j = 0; j < length(); ++j) {
          visit(elements[j], transposed ? i + (j * rows) : j + (i * rows));
        }
      });
    }
  }

  std::vector<float> load() const {
    std::vector<float> dense(rows * columns);
    for_each(race::Use::read,
             [&](auto element, std::size_t at) { dense[at] = static_cast<float>(element); });
    return dense;
  }

  void store(const std::vector<float>& dense) const {
    for_each(race::Use::write,
             [&]<class T>(T& element, std::size_t at) { element = T(dense[at]); });
  }

  std::byte* data;
  cudaDataType type;
  std::size_t rows;
  std::size_t columns;
  std::size_t stride;
  bool transposed;
};

struct Product {
  Matrix a;
  Matrix b;
  Matrix c;
  float alpha;
  float beta;
  bool tf32;

  std::vector<float> input(const Matrix& matrix) const {
    std::vector<float> values = matrix.load();
    if (!tf32) return values;
    for (float& value : values) {  // To 10 bits of mantissa. The quiet bit keeps a NaN one.
      value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & ~0x1FFFU);
    }
    return values;
  }

  void run() const {
    const std::vector<float> left = input(a);
    const std::vector<float> right = input(b);
    std::vector<float> sums(c.rows * c.columns);
    for (std::size_t j = 0; j < c.columns; ++j) {
      for (std::size_t k = 0; k < a.columns; ++k) {
        const float factor = right[k + (j * b.rows)];
        for (std::size_t i = 0; i < c.rows; ++i)
          sums[i + (j * c.rows)] += left[i + (k * a.rows)] * factor;
      }
    }
    const std::vector<float> before = beta != 0 ? c.load() : std::vector<float>(sums.size());
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = (alpha * sums[i]) + (beta * before[i]);
    c.store(sums);
    // A card reads and writes at once, so the output must have left the inputs as they were.
    if (!same_bits(left, input(a)) || !same_bits(right, input(b)))
      fault("its output overlaps an input");
  }

  static bool same_bits(const std::vector<float>& x, const std::vector<float>& y) {
    return std::equal(x.begin(), x.end(), y.begin(), [](float p, float q) {
      return std::bit_cast<std::uint32_t>(p) == std::bit_cast<std::uint32_t>(q);
    });
  }
};

bool is_supported(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t compute) {
  if (a != b || (c != a && c != CUDA_R_32F)) return false;
  if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) return a == CUDA_R_32F;
  return (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC) &&
         (a == CUDA_R_32F || a == CUDA_R_16F || a == CUDA_R_16BF);
}

cublasStatus_t blas_call(cublasHandle_t handle, FunctionRef<cublasStatus_t()> body) {
  const std::scoped_lock lock(device_lock);
  return handle == nullptr ? CUBLAS_STATUS_NOT_INITIALIZED : body();
}

}  // namespace
}  // namespace emulator

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (int device = 0; cudaGetDevice(&device) != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return emulator::blas_call(handle, [&] {
    emulator::wait_for_device(handle->device);
    delete handle;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return emulator::blas_call(handle, [&] {
    *handle = {.device = handle->device, .stream = stream, .workspace = nullptr};
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  return emulator::blas_call(handle, [&] {
    if (reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
    if (bytes != 0 && !emulator::is_allocated(workspace, bytes)) {
      emulator::fault("cuBLAS's workspace is out of bounds, or in pageable host memory");
    }
    handle->workspace = bytes != 0 ? workspace : nullptr;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return emulator::blas_call(handle, [&] {
    if (mode != CUBLAS_DEFAULT_MATH && mode != CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) {
      emulator::fault("math mode ", static_cast<int>(mode), " is not modelled");
    }
    return CUBLAS_STATUS_SUCCESS;
  });
}

/// `alpha` and `beta` are on the host, and are read now.
cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType type_a, int stride_a, const void* b, cudaDataType type_b,
                            int stride_b, const void* beta, void* c, cudaDataType type_c,
                            int stride_c, cublasComputeType_t compute, cublasGemmAlgo_t /*algo*/) {
  using namespace emulator;
  return blas_call(handle, [&] {
    if (m < 0 || n < 0 || k < 0 || alpha == nullptr || beta == nullptr) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
    const Product product{Matrix(a, type_a, m, k, stride_a, op_a),
                          Matrix(b, type_b, k, n, stride_b, op_b),
                          Matrix(c, type_c, m, n, stride_c, CUBLAS_OP_N),
                          *static_cast<const float*>(alpha),
                          *static_cast<const float*>(beta),
                          compute == CUBLAS_COMPUTE_32F_FAST_TF32};
    for (const Matrix& matrix : {product.a, product.b, product.c}) {
      if (!matrix.has_valid_stride()) return CUBLAS_STATUS_INVALID_VALUE;
    }
    if (!is_supported(type_a, type_b, type_c, compute)) return CUBLAS_STATUS_NOT_SUPPORTED;
    if (m == 0 || n == 0) return CUBLAS_STATUS_SUCCESS;
    if (handle->device != thread_device || device_of(handle->stream) != thread_device) {
      fault("cuBLAS was given another device's handle or stream");
    }
    ++thread_counts.launches;
    enqueue(handle->stream, "cublasGemmEx", [product, workspace = handle->workspace] {
      race::record(workspace, 1, race::Use::write);
      product.run();
    });
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType type_a,
                                          int stride_a, long long step_a, const void* b,
                                          cudaDataType type_b, int stride_b, long long step_b,
                                          const void* beta, void* c, cudaDataType type_c,
                                          int stride_c, long long step_c, int batches,
                                          cublasComputeType_t compute, cublasGemmAlgo_t algo) {
  const auto bytes = [](cudaDataType type) { return type == CUDA_R_32F ? 4 : 2; };
  cublasStatus_t status = batches < 0 ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_SUCCESS;
  for (int i = 0; i < batches && status == CUBLAS_STATUS_SUCCESS; ++i) {
    status = cublasGemmEx(
        handle, op_a, op_b, m, n, k, alpha,
        static_cast<const std::byte*>(a) + (i * step_a * bytes(type_a)), type_a, stride_a,
        static_cast<const std::byte*>(b) + (i * step_b * bytes(type_b)), type_b, stride_b, beta,
        static_cast<std::byte*>(c) + (i * step_c * bytes(type_c)), type_c, stride_c, compute, algo);
  }
  return status;
}

const char* cublasGetStatusName(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_INVALID_VALUE: return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "CUBLAS_STATUS_NOT_SUPPORTED";
    default: return "CUBLAS_STATUS_INTERNAL_ERROR";
  }
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
