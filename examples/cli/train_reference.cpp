#include <sagebrush/backend/reference.hpp>

#include "run.hpp"

cli::Outcome cli::run_on_reference(const Run& run) { return run_on<sagebrush::Reference>(run); }
