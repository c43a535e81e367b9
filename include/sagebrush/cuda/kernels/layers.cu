// The kernels of SpatialBackend and EdgeBackend, as one unit, since headers take most of the time.

#include "sagebrush/cuda/layers/attention.inl"
#include "sagebrush/cuda/layers/channels.inl"
#include "sagebrush/cuda/layers/windows.inl"
