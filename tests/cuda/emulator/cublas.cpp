// cublasGemmEx and cublasLtMatmul, with the checks that cuBLAS's manual lists, for the types that
// sum in float.

#include <cublasLt.h>
#include <cublas_v2.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "cuda/emulator/address_sanitizer.hpp"
#include "cuda/emulator/kernel.hpp"
#include "cuda/emulator/memory.hpp"
#include "cuda/emulator/race_checker.hpp"
#include "cuda/emulator/runtime.hpp"
#include "cuda/emulator/streams.hpp"

struct cublasContext {  // NOLINT(readability-identifier-naming): what a handle points to
  std::size_t device = emulator::thread_device;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
};
struct cublasLtContext {};  // NOLINT(readability-identifier-naming): likewise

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

  bool suits_tensor_cores() const {
    return ((stride * element_bytes()) | reinterpret_cast<std::uintptr_t>(data)) % 16 == 0;
  }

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
  bool relu = false;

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
    // The manual does not say what becomes of a NaN, so this takes the less helpful way.
    for (std::size_t i = 0; relu && i < sums.size(); ++i) sums[i] = std::fmax(sums[i], 0.0F);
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

cublasStatus_t queue(const cublasContext& on, const Product& product, cublasComputeType_t compute) {
  bool is_aligned = true;
  for (const Matrix& matrix : {product.a, product.b, product.c}) {
    if (!matrix.has_valid_stride()) return CUBLAS_STATUS_INVALID_VALUE;
    is_aligned = is_aligned && matrix.suits_tensor_cores();
  }
  if (!is_supported(product.a.type, product.b.type, product.c.type, compute))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  if (product.c.rows == 0 || product.c.columns == 0) return CUBLAS_STATUS_SUCCESS;
  if (on.device != thread_device || device_of(on.stream) != thread_device) {
    fault("cuBLAS was given another device's handle or stream");
  }
  // cuBLAS may cut a long sum into parts, and add those up in a second kernel.
  thread_counts.launches += product.a.columns >= 1024 ? 2 : 1;
  thread_counts.misaligned_products += is_aligned ? 0 : 1;
  record_launch("a product", {});
  record_argument(product);
  enqueue(on.stream, "a product", [product, workspace = on.workspace] {
    race::record(workspace, 1, race::Use::write);
    product.run();
  });
  return CUBLAS_STATUS_SUCCESS;
}

/// Copies an attribute into its word of an opaque descriptor.
cublasStatus_t set_word(std::uint64_t& word, const void* value, std::size_t bytes,
                        std::size_t expected) {
  if (bytes != expected) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&word, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

/// A layout's words are its type, rows, columns and stride, as it is stored.
Matrix matrix_of(const void* data, cublasLtMatrixLayout_t layout, std::uint64_t operation) {
  const auto word = [&](std::size_t i) { return static_cast<int>(layout->data[i]); };
  const bool transposed = operation != CUBLAS_OP_N;
  return {data,
          static_cast<cudaDataType>(word(0)),
          word(transposed ? 2 : 1),
          word(transposed ? 1 : 2),
          word(3),
          static_cast<cublasOperation_t>(operation)};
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
    return queue(*handle, product, compute);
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
  const std::size_t launches = emulator::thread_counts.launches;
  for (int i = 0; i < batches && status == CUBLAS_STATUS_SUCCESS; ++i) {
    status = cublasGemmEx(
        handle, op_a, op_b, m, n, k, alpha,
        static_cast<const std::byte*>(a) + (i * step_a * bytes(type_a)), type_a, stride_a,
        static_cast<const std::byte*>(b) + (i * step_b * bytes(type_b)), type_b, stride_b, beta,
        static_cast<std::byte*>(c) + (i * step_c * bytes(type_c)), type_c, stride_c, compute, algo);
  }
  emulator::thread_counts.launches = std::min(emulator::thread_counts.launches, launches + 1);
  return status;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t /*size*/,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t stride) {
  *layout = {{static_cast<std::uint64_t>(type), rows, columns, static_cast<std::uint64_t>(stride)}};
  return CUBLAS_STATUS_SUCCESS;
}

/// A description's words are its compute type, the operation on `a`, and its epilogue.
cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t product, size_t /*size*/,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  if (scale != CUDA_R_32F) emulator::fault("only float scales are modelled");
  *product = {{static_cast<std::uint64_t>(compute), CUBLAS_OP_N, CUBLASLT_EPILOGUE_DEFAULT}};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  if (name != CUBLASLT_MATMUL_DESC_TRANSA && name != CUBLASLT_MATMUL_DESC_EPILOGUE)
    emulator::fault("cuBLASLt's attribute ", static_cast<int>(name), " is not modelled");
  return emulator::set_word(product->data[name == CUBLASLT_MATMUL_DESC_TRANSA ? 1 : 2], value,
                            bytes, 4);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t wishes,
                                                     size_t /*size*/) {
  *wishes = {};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t wishes,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  const bool is_workspace = name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
  return emulator::set_word(wishes->data[is_workspace ? 0 : 1], value, bytes, is_workspace ? 8 : 4);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*product*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t wishes, int /*wanted*/, cublasLtMatmulHeuristicResult_t* results,
    int* found) {
  const std::scoped_lock lock(emulator::device_lock);
  *found = emulator::machine.fused_products ? 1 : 0;
  if (*found == 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  *results = {};
  results->workspaceSize = results->algo.data[0] = wishes->data[0];  // It takes all that it may.
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t product,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t /*c_layout*/, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  using namespace emulator;
  const std::scoped_lock lock(device_lock);
  if (c != d || algo == nullptr) fault("only a chosen algorithm in place is modelled");
  const auto compute = static_cast<cublasComputeType_t>(product->data[0]);
  const Product work{
      matrix_of(a, a_layout, product->data[1]),  matrix_of(b, b_layout, CUBLAS_OP_N),
      matrix_of(d, d_layout, CUBLAS_OP_N),       *static_cast<const float*>(alpha),
      *static_cast<const float*>(beta),          compute == CUBLAS_COMPUTE_32F_FAST_TF32,
      product->data[2] == CUBLASLT_EPILOGUE_RELU};
  if (work.a.columns != work.b.rows || work.a.rows != work.c.rows ||
      work.b.columns != work.c.columns || workspace_bytes < algo->data[0])
    return CUBLAS_STATUS_INVALID_VALUE;
  return queue({.stream = stream, .workspace = workspace}, work, compute);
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
