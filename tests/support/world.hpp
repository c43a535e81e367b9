#pragma once

#include "sagebrush/dist/communicator.hpp"

namespace test {

/// Every rank of the job. Only sagebrush_rank_tests has it.
const sagebrush::Ranks& world();

}  // namespace test
