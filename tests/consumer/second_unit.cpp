// Linked beside the quickstart: every header must allow two units, and Eigen must come along.

#include <sagebrush/sagebrush.hpp>

// The umbrella header leaves these names to the program. A global one would be ambiguous here.
namespace own {
struct idx_t {};
struct real_t {};
struct io_uring {};
constexpr int BLOCK_SIZE = 256;
}  // namespace own
namespace program {
using namespace own;
static_assert(sizeof(idx_t) + sizeof(real_t) + sizeof(io_uring) < BLOCK_SIZE);
}  // namespace program

#include <sagebrush/backend/reference.hpp>
#include <sagebrush/core/eigen.hpp>

static_assert(sagebrush::Backend<sagebrush::Reference, double>);

// A program may still use METIS itself.
#ifdef SAGEBRUSH_HAS_METIS
#include <metis.h>
static_assert(METIS_NOPTIONS > METIS_OPTION_SEED);
#endif
