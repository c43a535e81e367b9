#include "machine_flags.hpp"

#include <algorithm>
#include <bit>
#include <sagebrush/store/staging.hpp>

#include "message.hpp"
#include "output.hpp"
#include "progress.hpp"
#include "values.hpp"

namespace cli {

void MachineFlags::describe(Flags& flags) {
  flags.group("Machine");
  flags.choice("--backend", backend, {"cpu", "reference", "cuda"}, "[cpu]");
  flags.choice("--precision", precision, {"fp32", "bf16", "fp16"}, "Of the activations [fp32]");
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

void MachineFlags::measure_program() {
  // The pages touched so far, and the other code. The first vary by a few from run to run, so
  // batches are split for their usual number, or for a power of two in a build that has far more.
  const std::size_t usual = sb::MiB(launch.ranks.size() > 1 ? 18 : 8);
  const std::size_t touched = std::max(usual, peak_rss_bytes());
  const std::size_t counted = touched <= usual + sb::MiB(4) ? usual : std::bit_ceil(touched);
  program_bytes = counted + sb::MiB(2);
  variable_bytes = touched - std::min(touched, counted);
}

bool is_for_gpu(Text flag) {
  const Names names = {"--device", "--device-memory", "--tf32",
                       "--place",  "--sample-on-gpu", "--sample-on-host"};
  return std::count(names.begin(), names.end(), flag) != 0;
}

void MachineFlags::settle(const Flags& flags) {
  for (const auto& given : flags.given()) {
    if (backend != sb::BackendKind::gpu && is_for_gpu(given.first))
      throw UsageError(given.first + ": it applies only to --backend cuda");
  }
  if (backend != sb::BackendKind::cpu && kernels != sb::Isa::best)
    throw UsageError("--kernels: it applies only to --backend cpu");
  if (!sb::Session::supports(backend)) {
    throw UsageError(
        "--backend cuda: this program was built without CUDA; with CUDA 12.4 or later, "
        "run ./dev build -DSAGEBRUSH_CUDA=ON");
  }
  if (!sb::Session::supports(backend, precision)) {
    throw UsageError("--precision: --backend " + flags.given().at("--backend") + " has no " +
                     flags.given().at("--precision"));
  }
  if (memory == 0) memory = launch.memory != 0 ? launch.memory : sb::default_memory();
  // A plan leaves a sixteenth of the budget for the threads' stacks and scratch space.
  const std::size_t affordable = std::max<std::size_t>(memory / sb::MiB(4), 2);
  if (threads == 0)
    threads = std::min(launch.cores != 0 ? launch.cores : sb::usable_cores(), affordable);
  gpu.local_rank = launch.place;
  variable_bytes += threads * sb::KiB(64);  // Their stacks.
}

sb::Dataset MachineFlags::open_dataset(Text folder, sb::DatasetOptions options) const {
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
  if (dataset.has_types()) return dataset;
  if (const auto kind = sb::network_file_system(dataset.features().path());
      kind && launch.speaks()) {
    warn(dataset.features().path(), " is on ", *kind,
         ", where random reads are slow; copy it to a ", "local disk with --stage FOLDER");
  }
  return dataset;
}

sb::SessionOptions MachineFlags::session_options(std::uint64_t seed) const {
  return {.seed = seed,
          .memory = memory,
          .threads = threads,
          .backend = backend,
          .precision = precision,
          .isa = kernels,
          .gpu = gpu,
          .reserved = program_bytes,
          .reserved_varying = variable_bytes};
}

}  // namespace cli
