// An fp32 matrix times a vector, for each of a batch, with any strides. Nothing is used twice, so
// elements go straight to registers. SHARERS threads share each sum, and a block's sums run on from
// one matrix into the next, so that small matrices fill its warps too.
#include "activation.cuh"

// The defaults let the file compile by itself. Neighbouring lanes share a sum if ALONG_K.
#ifndef SHARERS
#define THREADS 256
#define SHARERS 32
#define ALONG_K 1
#define ACTIVATION 0
#define BIAS 0
#endif

constexpr int SUMS = THREADS / SHARERS, LOADS = 8;
// The lanes that share a sum are multiples of APART apart, and so are their warps' partial sums.
constexpr int APART = ALONG_K ? 1 : SUMS, SPAN = APART * SHARERS;
constexpr int IN_WARP = APART >= 32 ? 1 : (SPAN < 32 ? SPAN : 32) / APART;

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm_vector(const float* x, const float* y, float* c, const float* bias, int bias_stride,
                unsigned count, unsigned rows, int k, long long x_matrix, long long x_row,
                long long x_col, long long y_matrix, long long y_col) {
  const int share = threadIdx.x / APART % SHARERS;
  const unsigned at = blockIdx.x * SUMS + (ALONG_K ? threadIdx.x / SHARERS : threadIdx.x % SUMS);
  const unsigned matrix = at / rows, row = at - matrix * rows;
  x += matrix * x_matrix + row * x_row + share * x_col;
  y += matrix * y_matrix + share * y_col;

  float sum = 0;
#pragma unroll 1
  for (int rest = at < count ? k - share : 0; rest > 0; rest -= LOADS * SHARERS) {
    float xs[LOADS], ys[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; ++i, x += SHARERS * x_col, y += SHARERS * y_col) {
      xs[i] = i * SHARERS < rest ? __ldg(x) : 0;
      ys[i] = i * SHARERS < rest ? __ldg(y) : 0;
    }
    float halves[2] = {};  // short sums lose less than one long sum
#pragma unroll
    for (int i = 0; i < LOADS; ++i) halves[i % 2] += xs[i] * ys[i];
    sum += halves[0] + halves[1];
  }
#pragma unroll
  for (int i = 1; i < IN_WARP; i *= 2) sum += __shfl_xor_sync(~0u, sum, i * APART);
  if constexpr (SHARERS > IN_WARP) {
    __shared__ float partial[THREADS];
    partial[threadIdx.x] = sum;
    __syncthreads();
    if (share > 0) return;
    float sums[SHARERS / IN_WARP];
#pragma unroll
    for (int i = 0; i < SHARERS / IN_WARP; ++i)
      sums[i] = partial[threadIdx.x + i * IN_WARP * APART];
#pragma unroll
    for (int step = 1; step < SHARERS / IN_WARP; step *= 2)
#pragma unroll
      for (int i = 0; i < SHARERS / IN_WARP; i += 2 * step) sums[i] += sums[i + step];
    sum = sums[0];
  }
  if (share == 0 && at < count)
    c[at] = activated<ACTIVATION>(BIAS ? sum + bias[row * bias_stride] : sum);
}
