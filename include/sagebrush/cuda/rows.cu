// The kernels that follow lists of rows and edges. They share a unit, because nvcc takes seconds
// over each one's headers.

#include "sagebrush/cuda/aggregate.inl"
#include "sagebrush/cuda/gather.inl"
#include "sagebrush/cuda/shards.inl"
