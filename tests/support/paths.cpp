#include "support/paths.hpp"

const char* const test::fixtures_folder = SAGEBRUSH_FIXTURES;
const char* const test::data_folder = SAGEBRUSH_TEST_DATA;
const char* const test::program_path = SAGEBRUSH_PROGRAM;
