// Both kernels take each tile through registers. One waits for its product only after the next load.
template <bool OVERLAPS>
__device__ void multiply(const uint4* tiles, float4* sums, int steps) {
  __shared__ __align__(1024) uint4 tile[128];
  const unsigned long long operand = __cvta_generic_to_shared(tile) / 16;
  float4 d = {};
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const uint4 next = tiles[(blockIdx.x * steps + step) * 128 + threadIdx.x];
    if (OVERLAPS) asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    __syncthreads();
    tile[threadIdx.x] = next;
    asm volatile("fence.proxy.async.shared::cta; bar.sync 0; wgmma.fence.sync.aligned;"
                 "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
                 " {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;"
                 : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)
                 : "l"(operand)
                 : "memory");
    if (!OVERLAPS) asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w));
  sums[blockIdx.x * 128 + threadIdx.x] = d;
}

extern "C" __global__ void __launch_bounds__(128) overlaps(const uint4* x, float4* y, int steps) {
  multiply<true>(x, y, steps);
}

extern "C" __global__ void __launch_bounds__(128) waits(const uint4* x, float4* y, int steps) {
  multiply<false>(x, y, steps);
}
