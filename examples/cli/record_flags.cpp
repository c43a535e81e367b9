#include "record_flags.hpp"

#include <filesystem>
#include <system_error>
#include <utility>

#include "model_file.hpp"

namespace cli {
namespace {

/// The files need not exist.
std::filesystem::path resolved(Text path) {
  std::error_code ignored;
  return weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

}  // namespace

void RecordFlags::describe(Flags& flags) {
  flags.group("Recording");
  flags.text("--metrics", "FILE", metrics, "Write times, rates, memory and losses as JSON lines");
  flags.text("--trace", "FILE", trace, "Write a timeline of every thread, for ui.perfetto.dev");
  flags.text("--report", "FILE", report, "Write a page of charts, which names the bottleneck");
}

void RecordFlags::check(const Flags& flags) const {
  for (const auto& [flag, path] :
       {std::pair{"--metrics", metrics}, {"--trace", trace}, {"--report", report}}) {
    if (path.empty()) continue;
    check_writable(path);
    for (const std::string other : {"--trace", "--report", "--save", "--resume", "--init"}) {
      if (other == flag || !flags.has(other)) continue;
      if (resolved(flags.given().at(other)) == resolved(path))
        throw UsageError(flag + (": it would replace the file of " + other + "; name another"));
    }
  }
}

std::unique_ptr<sb::Recorder> RecordFlags::make_recorder(Text dataset, const Flags& flags,
                                                         Text kernels) const {
  if (metrics.empty() && trace.empty() && report.empty()) return nullptr;
  sb::RecorderOptions options{.metrics = metrics, .trace = trace, .report = report};
  options.title = "Training on " + resolved(dataset).filename().native();
  options.notes = {{"dataset", dataset}, {"kernels", kernels}};
  for (const auto& [name, value] : flags.given()) {
    if (name.starts_with("--")) options.notes[name] = value.empty() ? "on" : value;
  }
  return std::make_unique<sb::Recorder>(std::move(options));
}

}  // namespace cli
