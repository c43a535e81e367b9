#include "import.hpp"

#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <optional>
#include <sagebrush/data/import.hpp>

#include "output.hpp"
#include "progress.hpp"
#include "values.hpp"

namespace sb = sagebrush;

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// From /proc, because getrusage's figure starts at that of the process that launched this one.
std::size_t peak_rss_bytes() {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

/// Shows each stage on standard error: redrawn in place on a terminal, and as a rare line in a log.
class StageBar {
 public:
  StageBar() = default;
  StageBar(const StageBar&) = delete;
  StageBar& operator=(const StageBar&) = delete;
  ~StageBar() {
    if (terminal_) std::fputs("\r\033[K", stderr);
  }

  void update(const sb::ImportProgress& progress) {
    if (progress.stage != stage_) {
      stage_ = progress.stage;
      started_ = Clock::now();
    } else if (seconds_since(shown_) < (terminal_ ? 0.1 : 30)) {
      return;
    }
    if (!terminal_ && progress.done == 0) return;
    shown_ = Clock::now();
    constexpr std::size_t width = 20;
    const double share = static_cast<double>(progress.done) / static_cast<double>(progress.total);
    const auto filled = static_cast<std::size_t>(share * width);
    std::string line = "[" + std::string(filled, '#') + std::string(width - filled, '-') + "] " +
                       cli::fixed(std::floor(100 * share), 0) + "%  " + stage_;
    if (progress.done != 0) {
      line += "  " + cli::duration_text(seconds_since(started_) * (1 - share) / share) + " left";
    }
    std::fprintf(stderr, terminal_ ? "\r%s\033[K" : "%s\n", line.c_str());
  }

 private:
  bool terminal_ = ::isatty(STDERR_FILENO) != 0;
  std::string stage_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
};

sb::NodeOrder parse_order(const std::string& name) {
  for (const auto order : {sb::NodeOrder::original, sb::NodeOrder::bfs, sb::NodeOrder::rcm}) {
    if (name == name_of(order)) return order;
  }
  cli::refuse(name, "one of original|bfs|rcm");
}

std::optional<sb::DType> parse_dtype(const std::string& name) {
  if (name == "keep") return std::nullopt;
  if (name == "float32") return sb::DType::float32;
  if (name == "fp16") return sb::DType::float16;
  if (name == "bf16") return sb::DType::bfloat16;
  if (name == "int8") return sb::DType::int8;
  cli::refuse(name, "one of keep|float32|fp16|bf16|int8");
}

sb::ImportSummary import_with_bar(const cli::ImportArguments& arguments) {
  StageBar bar;
  return sb::import_dataset(
      arguments.source, arguments.out,
      {.memory = arguments.memory,
       .order = parse_order(arguments.order),
       .dtype = parse_dtype(arguments.dtype),
       .compress_graph = arguments.compress_graph,
       .scratch = arguments.scratch,
       .overwrite = arguments.force,
       .on_progress = [&](const sb::ImportProgress& progress) { bar.update(progress); }});
}

}  // namespace

void cli::import_folder(const ImportArguments& arguments) {
  const Clock::time_point start = Clock::now();
  const sb::ImportSummary summary = import_with_bar(arguments);
  const double seconds = seconds_since(start);
  const std::size_t peak = peak_rss_bytes();
  if (arguments.json) {
    print_line(Json{{"nodes", summary.nodes},
                    {"edges", summary.edges},
                    {"row_shape", summary.row_shape},
                    {"dtype", name_of(summary.dtype)},
                    {"order", arguments.order},
                    {"feature_bytes", summary.feature_bytes},
                    {"graph_bytes", summary.graph_bytes},
                    {"seconds", seconds},
                    {"peak_rss_bytes", peak}});
    return;
  }
  print_line("prepared   ", arguments.out, " in ", duration_text(seconds), ", with at most ",
             sb::format_bytes(peak), " of memory");
  print_line("features   ", summary.nodes, " rows of ", shape_text(summary.row_shape), " ",
             name_of(summary.dtype), " in ", arguments.order, " order, ",
             sb::format_bytes(summary.feature_bytes));
  print_line("graph      ", summary.edges, " edges, ", sb::format_bytes(summary.graph_bytes),
             arguments.compress_graph ? " compressed" : "");
}
