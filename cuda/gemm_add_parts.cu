// Adds up the fp32 parts that a 16-bit product leaves when its k is split.
//
// It is launched early and waits for that kernel. Where parts are many and the result is small,
// 2^`sharing` lanes share each vector, so that every load is on its way at once. The order of the
// additions depends only on the shape.
#include "gemm_stores.cuh"

constexpr int VECTOR = ALIGNED ? 4 : 1, AT_ONCE = 8;

struct alignas(4 * VECTOR) Terms {
  float values[VECTOR];
};

extern "C" __global__ void __launch_bounds__(512, 1)
    gemm_add_parts(const Terms* parts, Element* c, const Element* bias, int count, int vectors,
                   int n, int sharing) {
  const int lane = threadIdx.x % 32, each = 32 >> sharing;  // vectors of a warp
  const int warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32, own = lane >> 5 - sharing;
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
  for (int first = warp * each; first < vectors; first += gridDim.x * blockDim.x >> sharing) {
    const int at = first + (lane & each - 1);
    float sum[VECTOR] = {};
    for (int part = own; part < count && at < vectors; part += AT_ONCE << sharing) {
      Terms terms[AT_ONCE] = {};
      const Terms* from = parts + (long long)part * vectors + at;
#pragma unroll
      for (int i = 0; i < AT_ONCE; ++i, from += vectors << sharing)
        if (part + (i << sharing) < count) terms[i] = *from;
      for (const Terms& term : terms)
        for (int j = 0; j < VECTOR; ++j) sum[j] += term.values[j];
    }
    for (int distance = each; distance < 32; distance *= 2)
      for (float& value : sum) value += __shfl_xor_sync(~0u, value, distance);
    if (own > 0 || at >= vectors) continue;
    for (int j = 0; j < VECTOR; ++j)
      sum[j] = finish(sum[j], BIAS ? bias[at * VECTOR % n + j] : 0);
    if constexpr (ALIGNED)
      reinterpret_cast<uint2*>(c)[at] = {round_pair(sum[0], sum[1 % VECTOR]),
                                         round_pair(sum[2 % VECTOR], sum[3 % VECTOR])};
    else
      c[at] = round_pair(sum[0], 0);
  }
}
