// The kernels of the concepts that refine Backend. They share a unit, since headers are slow.

#include "sagebrush/cuda/layers/attention.inl"
#include "sagebrush/cuda/layers/batch_norm.inl"
#include "sagebrush/cuda/layers/channels.inl"
#include "sagebrush/cuda/layers/windows.inl"
