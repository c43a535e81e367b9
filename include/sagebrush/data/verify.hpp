#pragma once

// Checks a prepared dataset for damage. A program that calls it links sagebrush::import.

#include <cstddef>
#include <filesystem>
#include <functional>

namespace sagebrush {

/// Reads every file of a prepared dataset, and throws an error that names each one that is not as
/// import wrote it. Returns the number of files. `on_progress` hears of bytes.
std::size_t verify_dataset(
    const std::filesystem::path& folder,
    const std::function<void(std::size_t done, std::size_t total)>& on_progress = {});

}  // namespace sagebrush
