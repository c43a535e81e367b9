// Linked beside the quickstart: every header must allow two units, and Eigen must come along.

#include <sagebrush/backend/reference.hpp>
#include <sagebrush/core/eigen.hpp>
#include <sagebrush/sagebrush.hpp>

static_assert(sagebrush::Backend<sagebrush::Reference, double>);
