#include "outputs.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <sagebrush/data/dataset_paths.hpp>
#include <sagebrush/io/file_system.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "message.hpp"

namespace cli {
namespace {

/// A file, and the flag that names it or its dataset.
struct NamedFile {
  std::string flag;
  std::filesystem::path path;
};

constexpr std::array<std::string_view, 7> output_flags = {
    "--metrics", "--trace", "--report", "--save", "--out", "--picture", "--attention"};

void check_extensions(const Flags& flags, const OutputFormat& out) {
  const auto check = [&](Text flag, const OutputFormat& format) {
    if (flags.has(flag)) check_extension(flag, flags.given().at(flag), format);
  };
  check("--out", out);
  check("--save", {"a Sagebrush model (see export for PyTorch's weights)"});
  check("--metrics", {"JSON lines", {".jsonl", ".ndjson", ".json", ".log", ".txt"}});
  check("--trace", {"a trace in JSON", {".json", ".trace"}});
  check("--report", {"an HTML page", {".html", ".htm"}});
  check("--picture", {"a PNG picture", {".png"}});
  check("--attention", {"a CSV table", {".csv"}});
}

std::vector<NamedFile> outputs_of(const Flags& flags) {
  std::vector<NamedFile> outputs;
  for (const std::string_view name : output_flags) {
    const std::string flag(name);
    if (flags.has(flag)) {
      outputs.push_back({flag, flags.given().at(flag)});
    } else if (flag == "--save" && flags.has("--resume")) {
      outputs.push_back({flag, flags.given().at("--resume")});
    }
  }
  return outputs;
}

/// Lists a dataset's files if `path` is its folder or one of those files, and otherwise `path`.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& path) {
  if (std::error_code ignored; is_directory(path, ignored)) return sagebrush::dataset_paths(path);
  auto siblings = sagebrush::dataset_paths(path.parent_path());
  if (std::count(siblings.begin(), siblings.end(), path) != 0) return siblings;
  return {path};
}

std::vector<NamedFile> inputs_of(const Flags& flags) {
  std::vector<NamedFile> inputs;
  std::error_code ignored;
  for (const auto& [flag, value] : flags.given()) {
    if (std::count(output_flags.begin(), output_flags.end(), flag) != 0) continue;
    if (!flag.starts_with('-')) {
      for (const std::filesystem::path& file : files_of(value)) inputs.push_back({flag, file});
    } else if (flags.takes_file(flag)) {
      // FILE:NAME is one of a file's arrays.
      for (const std::string& file : {value, value.substr(0, value.rfind(':'))}) {
        if (!exists(std::filesystem::symlink_status(file, ignored))) continue;
        inputs.push_back({flag, file});
        break;
      }
    }
  }
  return inputs;
}

}  // namespace

Claims claim_outputs(const Flags& flags, const OutputFormat& out,
                     const std::filesystem::path& beside_out) {
  std::vector<NamedFile> outputs = outputs_of(flags);
  if (!beside_out.empty()) outputs.push_back({text("--out's ", beside_out), beside_out});
  const std::vector<NamedFile> inputs = inputs_of(flags);
  for (const NamedFile& output : outputs) {
    for (const NamedFile& input : inputs) {
      const bool resumes = output.flag == "--save" && input.flag == "--resume";
      if (resumes || !sagebrush::would_replace(output.path, input.path)) continue;
      throw UsageError(text(output.flag, ": it would replace ", input.path, ", which is read for ",
                            input.flag, "; name another file"));
    }
    for (const NamedFile& other : outputs) {
      if (&other == &output || !sagebrush::would_replace(output.path, other.path)) continue;
      throw UsageError(output.flag + ": it would replace the file of " + other.flag +
                       "; name another");
    }
  }
  check_extensions(flags, out);
  Claims claims;
  for (const NamedFile& output : outputs) claims.emplace_back(output.path);
  return claims;
}

}  // namespace cli
