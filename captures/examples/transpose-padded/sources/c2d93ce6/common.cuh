// What the memory-bound kernels share: 16-byte accesses and reductions by warp shuffle.
// The host defines DTYPE (the element type), VEC (elements in one access) and BLOCK (threads).
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// The defaults let each file compile by itself.
#ifndef DTYPE
#define DTYPE float
#endif
#ifndef VEC
#define VEC (16 / (int)sizeof(DTYPE))
#endif
#ifndef BLOCK
#define BLOCK 256
#endif

using Element = DTYPE;

constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ __forceinline__ float infinity() { return __int_as_float(0x7f800000); }

// The alignment is what lets the compiler move a whole Vector in one instruction, as for float4.
struct alignas(sizeof(Element) * VEC) Vector {
  Element at[VEC];
};

__device__ __forceinline__ Vector load(const Element* from) {
  return *reinterpret_cast<const Vector*>(from);
}

__device__ __forceinline__ void store(Element* to, const Vector& values) {
  *reinterpret_cast<Vector*>(to) = values;
}

__device__ __forceinline__ float shuffle(float value, int distance) {
  return __shfl_xor_sync(ALL_LANES, value, distance);
}

// A butterfly: after five exchanges between registers, every lane holds the warp's result.
template <typename Value, typename Combine>
__device__ __forceinline__ Value warp_reduce(Value value, Combine combine) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    value = combine(value, shuffle(value, distance));
  }
  return value;
}

// Only one value a warp crosses shared memory. Every thread gets the block's result.
template <typename Value, typename Combine>
__device__ __forceinline__ Value block_reduce(Value value, Value identity, Combine combine) {
  value = warp_reduce(value, combine);
  if (BLOCK == 32) return value;

  __shared__ Value of_warp[BLOCK / 32];
  const int lane = threadIdx.x % 32;
  if (lane == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = lane < BLOCK / 32 ? of_warp[lane] : identity;
  __syncthreads();  // the next reduction writes the same slots
  return warp_reduce(value, combine);
}

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};
