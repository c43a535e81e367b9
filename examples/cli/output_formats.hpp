#pragma once

// Refuses an output whose extension promises a format that the command does not write.

#include <filesystem>
#include <sagebrush/io/output_format.hpp>

#include "flags.hpp"

namespace cli {

using OutputFormat = sagebrush::OutputFormat;

/// The library's check, as a UsageError that names the flag.
void check_extension(Text flag, const std::filesystem::path& path, const OutputFormat& format);

}  // namespace cli
