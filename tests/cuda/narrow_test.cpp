#include <bit>
#include <cmath>
#include <cstdint>
#include <sagebrush/core/random.hpp>
#include <vector>

#include "cuda/check.hpp"
#include "cuda/probes.hpp"

namespace {

template <class T>
void narrow_check(const std::vector<float>& values) {
  test::Rig rig;
  const auto input = rig.upload(values);
  for (const std::size_t skip_in : {0U, 1U}) {
    for (const std::size_t skip_out : {0U, 1U}) {
      const auto out = rig.allocate<T>(values.size() - skip_in + skip_out).subspan(skip_out);
      probes::narrow(rig.stream, input.subspan(skip_in), out.data());
      probes::narrow(rig.stream, {}, out.data());
      const auto narrowed = rig.download(out);
      std::size_t wrong = 0;
      for (std::size_t i = 0; i < narrowed.size(); ++i) {
        const float value = values[skip_in + i];
        const bool right = std::isnan(value) ? std::isnan(static_cast<float>(narrowed[i]))
                                             : narrowed[i].bits == T(value).bits;
        wrong += right ? 0 : 1;
      }
      CAPTURE(skip_in, skip_out);
      CHECK(wrong == 0);
    }
  }
}

}  // namespace

TEST_CASE("The GPU narrows floats to the CPU's bits, at any alignment") {
  SKIP_WITHOUT_GPU();
  std::vector<float> values = {0,           -0.0F,    65519, 65520, 0x1p-25F, 1 + 0x1p-11F,
                               1 + 0x1p-8F, INFINITY, NAN};
  for (std::uint64_t i = 0; values.size() < 2051; ++i) {
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(sb::RandomKey(1).bits(i))));
  }
  narrow_check<sb::fp16>(values);
  narrow_check<sb::bf16>(values);
}
