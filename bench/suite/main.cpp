// The benchmarks and experiments that need no Python. They generate their data, and run the
// program.

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <sagebrush/io/detail/atomic_file.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "suite.hpp"

namespace bench {
namespace {

constexpr const char* usage = R"(usage: bench_suite quick PROGRAM SCRATCH
       bench_suite experiments PROGRAM SCRATCH FIGURES [NAME ...]
       bench_suite chart PAGE.md OUT.svg
)";

struct Experiment {
  std::string_view name;
  std::string (*run)(const Bench&);
};

constexpr std::array<Experiment, 5> experiments = {{{"fanout", fanout},
                                                    {"parallelism", parallelism},
                                                    {"caches", caches},
                                                    {"cost", cost},
                                                    {"memory", memory}}};

void save(const std::filesystem::path& path, const std::string& svg) {
  sb::detail::AtomicFile(path).commit(std::as_bytes(std::span(svg)));
  std::printf("\nwrote %s\n", path.c_str());
}

/// Those that are named, or all.
std::vector<Experiment> choose(const Words& names) {
  if (names.empty()) return {experiments.begin(), experiments.end()};
  std::string known;
  for (const Experiment& experiment : experiments) known += text(" ", experiment.name);
  std::vector<Experiment> chosen;
  for (const std::string& name : names) {
    const auto* const found = std::find_if(experiments.begin(), experiments.end(),
                                           [&](const Experiment& e) { return e.name == name; });
    if (found == experiments.end())
      sb::detail::fail("no experiment is called '", name, "'; choose from", known);
    chosen.push_back(*found);
  }
  return chosen;
}

/// Returns whether the arguments made sense.
bool carry_out(const Words& arguments) {
  if (arguments.size() < 3) return false;
  if (arguments[0] == "quick" && arguments.size() == 3) {
    quick(Bench(arguments[1], arguments[2]));
  } else if (arguments[0] == "chart" && arguments.size() == 3) {
    save(arguments[2], speed_chart(arguments[1]));
  } else if (arguments[0] == "experiments" && arguments.size() > 3) {
    const Bench bench(arguments[1], arguments[2]);
    for (const Experiment& experiment : choose({arguments.begin() + 4, arguments.end()}))
      save(text(arguments[3], "/", experiment.name, ".svg"), experiment.run(bench));
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (bench::carry_out({argv + 1, argv + argc})) return 0;
  std::fputs(bench::usage, stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_suite: %s\n", error.what());
  return 1;
}
