#pragma once

namespace test {

// Set by CMake. The last two may be empty.
extern const char* const fixtures_folder;
extern const char* const data_folder;
extern const char* const program_path;

}  // namespace test
