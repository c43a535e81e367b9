// Every microkernel, and the table through which the drivers reach them.

#include "sagebrush/backend/cpu/simd/cursor.inl"
// These build on the cursors.
#include "sagebrush/backend/cpu/simd/batch_norm.inl"
#include "sagebrush/backend/cpu/simd/elementwise.inl"
#include "sagebrush/backend/cpu/simd/optimizers.inl"
#include "sagebrush/backend/cpu/simd/own_and_neighbors.inl"
#include "sagebrush/backend/cpu/simd/product.inl"
#include "sagebrush/backend/cpu/simd/rectified_sum.inl"
#include "sagebrush/backend/cpu/simd/reduce.inl"
#include "sagebrush/backend/cpu/simd/sparse_product.inl"

/// In the order of DType.
template <class Op>
inline constexpr Microkernels::ByDType reducers = {
    &reduce<Op, float>,        &reduce<Op, double>,       &reduce<Op, fp16>,
    &reduce<Op, bf16>,         &reduce<Op, std::int8_t>,  &reduce<Op, std::uint8_t>,
    &reduce<Op, std::int16_t>, &reduce<Op, std::uint16_t>};

inline constexpr Microkernels microkernels = {
    .name = name,
    .narrower = narrower,
    .lanes = lanes,
    .panel_width = panel_width,
    .sparse_vectors = sparse_vectors,
    .multiply = &multiply,
    .multiply_sparse = &multiply_sparse,
    .pack_gradient = &pack_gradient,
    .sum_rectified = &sum_rectified,
    .sum = reducers<Sum>,
    .max = reducers<Max>,
    .add_to_winners = &add_to_winners,
    .scale = &scale,
    .scale_each = &scale_each,
    .relu = &relu,
    .gate = &gate,
    .dropout = &dropout,
    .inner_product = &inner_product,
    .sum_with_own = &sum_with_own,
    .norm_sums = &norm_sums,
    .norm_forward = &norm_forward,
    .norm_gradient_sums = &norm_gradient_sums,
    .norm_backward = &norm_backward,
    .sgd = &sgd,
    .adam = &adam,
};
