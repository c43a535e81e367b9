#include "engine_flags.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <sagebrush/store/staging.hpp>

#include "output.hpp"
#include "progress.hpp"
#include "values.hpp"
#include "warning.hpp"

namespace cli {

// NOLINTNEXTLINE(misc-use-internal-linkage): engines/ defines them
MakeEngine cpu_fp32, cpu_bf16, cpu_fp16, reference_fp32, cuda_fp32, cuda_bf16, cuda_fp16;

namespace {

struct EngineKind {
  const char* backend;
  const char* precision;
  MakeEngine* make;
};

constexpr std::array engines = {
    EngineKind{"cpu", "fp32", cpu_fp32},   EngineKind{"cpu", "bf16", cpu_bf16},
    EngineKind{"cpu", "fp16", cpu_fp16},   EngineKind{"reference", "fp32", reference_fp32},
#ifdef SAGEBRUSH_CLI_HAS_CUDA
    EngineKind{"cuda", "fp32", cuda_fp32}, EngineKind{"cuda", "bf16", cuda_bf16},
    EngineKind{"cuda", "fp16", cuda_fp16},
#else
    EngineKind{"cuda", "fp32", nullptr},
#endif
};

Names distinct(const char* EngineKind::* field) {
  Names names;
  for (const EngineKind& kind : engines) {
    if (std::count(names.begin(), names.end(), kind.*field) == 0) names.emplace_back(kind.*field);
  }
  return names;
}

MakeEngine* maker_for(const EngineFlags& chosen) {
  for (const EngineKind& kind : engines) {
    if (chosen.backend != kind.backend) continue;
    if (kind.make == nullptr) {
      throw UsageError(
          "--backend cuda: this program was built without CUDA; with CUDA 13 or later, "
          "run ./dev build -DSAGEBRUSH_CUDA=ON");
    }
    if (chosen.precision == kind.precision) return kind.make;
  }
  throw UsageError("--precision: --backend " + chosen.backend + " has no " + chosen.precision);
}

}  // namespace

void EngineFlags::describe(Flags& flags) {
  flags.group("Machine");
  flags.choice("--backend", backend, distinct(&EngineKind::backend), "[cpu]");
  flags.choice("--precision", precision, distinct(&EngineKind::precision),
               "Of the activations [fp32]");
  flags.choice("--kernels", kernels, {"best", "baseline", "avx2", "avx512"},
               "The cpu backend's instruction set [best]");
  flags.count("--threads", threads, 1,
              "Compute threads [one per core, and at most one per 4 MiB of the budget]", 1024);
  flags.memory(memory);
  flags.choice("--reader", storage.reader, {"auto", "uring", "pread", "mmap"},
               "For features beyond the budget [auto]");
  flags.choice("--cache", storage.cache,
               {"auto", "look-ahead", "sieve", "lru", "degree", "presample", "sweep"},
               "Which rows stay in memory [auto]");
  flags.add("--scratch", "FOLDER", "For large temporary files [/var/tmp]",
            [this](Text folder) { storage.scratch = folder; });
  flags.text("--stage", "FOLDER", stage, "Copy the features to this local folder first");

  flags.group("With --backend cuda");
  flags.count("--device", gpu.device, 0, "Which GPU; a machine's ranks count on from it [0]", 1024);
  flags.add("--device-memory", "SIZE", "The budget on the GPU [nine tenths of what is free there]",
            [this](Text size) { gpu.memory = parse_size(size); });
  flags.toggle("--tf32", gpu.tf32, "Let fp32 products use tensor cores, with 10 bits of mantissa");
  flags.choice("--place", storage.place, {"auto", "host", "device", "cached", "pinned", "unified"},
               "Where the features wait [auto]");
}

void EngineFlags::measure_program() {
  // The pages touched so far, and the other code. The first vary by a few from run to run, so
  // batches are split for their usual number, or for a power of two in a build that has far more.
  const std::size_t usual = sb::MiB(launch.ranks.size() > 1 ? 18 : 8);
  const std::size_t touched = std::max(usual, peak_rss_bytes());
  const std::size_t counted = touched <= usual + sb::MiB(4) ? usual : std::bit_ceil(touched);
  program_bytes = counted + sb::MiB(2);
  variable_bytes = touched - std::min(touched, counted);
}

bool is_for_gpu(Text flag) {
  const Names names = {"--device", "--device-memory", "--tf32", "--place", "--sample-on-gpu"};
  return std::count(names.begin(), names.end(), flag) != 0;
}

void EngineFlags::settle(const Flags& flags) {
  for (const auto& given : flags.given()) {
    if (backend != "cuda" && is_for_gpu(given.first))
      throw UsageError(given.first + ": it applies only to --backend cuda");
  }
  if (backend != "cpu" && kernels != "best")
    throw UsageError("--kernels: it applies only to --backend cpu");
  maker_for(*this);
  if (memory == 0) memory = launch.memory != 0 ? launch.memory : sb::default_memory();
  // A plan leaves a sixteenth of the budget for the threads' stacks and scratch space.
  const std::size_t affordable = std::max<std::size_t>(memory / sb::MiB(4), 2);
  if (threads == 0)
    threads = std::min(launch.cores != 0 ? launch.cores : sb::detail::usable_cores(), affordable);
  gpu.place = launch.place;
  variable_bytes += threads * sb::KiB(64);  // Their stacks.
}

sb::Dataset EngineFlags::open_dataset(Text folder, sb::DatasetOptions options) const {
  options.memory = memory;
  options.scratch = storage.scratch;
  auto dataset = sb::Dataset::open(folder, options);
  if (!stage.empty()) {
    ProgressBar bar;
    dataset.set_features(
        sb::stage(dataset.features(), stage, [&](std::size_t done, std::size_t total) {
          if (launch.speaks()) bar.update("staging", done, total);
        }));
  }
  if (const auto kind = sb::network_file_system(dataset.features().path());
      kind && launch.speaks()) {
    warn(dataset.features().path(), " is on ", *kind,
         ", where random reads are slow; copy it to a ", "local disk with --stage FOLDER");
  }
  return dataset;
}

std::unique_ptr<Engine> EngineFlags::make_engine(const sb::TensorGraphSageOptions& model,
                                                 std::uint64_t seed) const {
  return maker_for(*this)({{.seed = seed, .memory = memory, .threads = threads},
                           model,
                           kernels,
                           program_bytes,
                           gpu,
                           variable_bytes});
}

}  // namespace cli
