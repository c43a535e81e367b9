#include "output_formats.hpp"

#include "message.hpp"

namespace cli {

void check_extension(Text flag, const std::filesystem::path& path, const OutputFormat& format) {
  try {
    sagebrush::check_extension(path, format);
  } catch (const sagebrush::Error& error) {
    throw UsageError(text(flag, ": ", error.what()));
  }
}

}  // namespace cli
