#include "record_flags.hpp"

#include <filesystem>
#include <utility>

namespace sb = sagebrush;

namespace cli {

void RecordFlags::describe(Flags& flags) {
  flags.group("Recording");
  flags.text("--metrics", "FILE", metrics, "Write times, rates, memory and losses as JSON lines");
  flags.text("--trace", "FILE", trace, "Write a timeline of every thread, for ui.perfetto.dev");
  flags.text("--report", "FILE", report, "Write a page of charts, which names the bottleneck");
}

std::unique_ptr<sb::Recorder> RecordFlags::make_recorder(Text dataset, const Flags& flags,
                                                         Text kernels) const {
  if (metrics.empty() && trace.empty() && report.empty()) return nullptr;
  sb::RecorderOptions options{.metrics = metrics, .trace = trace, .report = report};
  options.title = "Training on " + std::filesystem::canonical(dataset).filename().native();
  options.notes = {{"dataset", dataset}, {"kernels", kernels}};
  for (const auto& [name, value] : flags.given()) {
    if (name.starts_with("--")) options.notes[name] = value.empty() ? "on" : value;
  }
  return std::make_unique<sb::Recorder>(std::move(options));
}

}  // namespace cli
