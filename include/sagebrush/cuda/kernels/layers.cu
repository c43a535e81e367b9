// The kernels of the concepts that refine Backend, as one unit, since headers take most of the
// time.

#include "sagebrush/cuda/layers/attention.inl"
#include "sagebrush/cuda/layers/batch_norm.inl"
#include "sagebrush/cuda/layers/channels.inl"
#include "sagebrush/cuda/layers/windows.inl"
