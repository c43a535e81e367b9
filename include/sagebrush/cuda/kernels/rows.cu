// The kernels that follow lists of rows and edges. They share a unit, because nvcc takes seconds
// over each one's headers.

#include "sagebrush/cuda/kernels/aggregate.inl"
#include "sagebrush/cuda/kernels/gather.inl"
#include "sagebrush/cuda/kernels/pooled_sage.inl"
#include "sagebrush/cuda/kernels/row_copies.inl"
