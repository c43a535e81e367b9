#pragma once

// Refuses an output whose extension promises a format that the command does not write.

#include <filesystem>
#include <sagebrush/io/detail/extension.hpp>

#include "flags.hpp"

namespace cli {

using OutputFormat = sagebrush::detail::OutputFormat;

/// The library's check, as a UsageError that names the flag.
void check_extension(Text flag, const std::filesystem::path& path, const OutputFormat& format);

}  // namespace cli
