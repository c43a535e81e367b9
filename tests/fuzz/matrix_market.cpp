#include <cstdlib>
#include <sagebrush/import/text/matrix_market.hpp>

#include "fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::accepts([&] {
    sb::detail::MatrixMarket matrix({fuzz::blob_of(data, size)});
    matrix.scan([&](std::size_t row, std::size_t column, double) {
      if (row >= matrix.rows() || column >= matrix.columns()) std::abort();
    });
  });
  return 0;
}
