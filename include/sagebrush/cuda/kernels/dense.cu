// The kernels over whole arrays.

#include "sagebrush/cuda/kernels/columns.inl"
#include "sagebrush/cuda/kernels/elementwise.inl"
#include "sagebrush/cuda/kernels/losses.inl"
#include "sagebrush/cuda/kernels/optimizers.inl"
