#pragma once

// Refuses an output whose extension promises a format that the command does not write.

#include <filesystem>

#include "flags.hpp"

namespace cli {

/// What an output holds.
struct OutputFormat {
  std::string contents;  ///< Such as "an HTML page".
  /// The endings that it may have. Empty for a format of our own, which may have any but those of
  /// well-known formats.
  Names endings{};
};

/// Throws UsageError if `path` has an extension that does not suit `format`. A name without an
/// extension suits every format.
void check_extension(Text flag, const std::filesystem::path& path, const OutputFormat& format);

}  // namespace cli
