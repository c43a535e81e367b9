#include <sagebrush/backend/cpu.hpp>

#include "run.hpp"

cli::Outcome cli::run_on_cpu(const Run& run, const std::string& kernels) {
  using sagebrush::Isa;
  Isa isa = Isa::best;
  if (kernels == "baseline") isa = Isa::baseline;
  if (kernels == "avx2") isa = Isa::avx2;
  if (kernels == "avx512") isa = Isa::avx512;
  return run_on<sagebrush::Cpu>(run, {.isa = isa});
}
