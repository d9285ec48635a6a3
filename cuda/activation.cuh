// The activations that an fp32 product applies as it stores: none, ReLU or the exact GELU.
#pragma once

template <int KIND>
__device__ __forceinline__ float activated(float x) {
  if (KIND == 1) return x < 0 ? 0 : x;  // NaN stays, as in PyTorch
  return KIND == 2 ? 0.5f * x * (1 + erff(x * 0.70710678f)) : x;
}
