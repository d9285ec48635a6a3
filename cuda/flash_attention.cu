// FlashAttention-2 with a warp for every 16 queries. The layout in which mma.sync returns scores
// is the one in which it takes its next operand, so they never leave registers. Values are fetched
// while the scores are computed, and the next keys while the values are summed.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "async_copy.cuh"
#include "warp_products.cuh"

#ifndef BF16
#define BF16 0
#endif
#ifndef CAUSAL
#define CAUSAL 0
#endif
#ifndef DIM  // a multiple of 8
#define DIM 128
#endif
#ifndef BLOCK_M
#define BLOCK_M 64
#endif
#ifndef BLOCK_N
#define BLOCK_N 64
#endif

#if BF16
using T = __nv_bfloat16;
#define PAIR_TYPE "bf16x2"
#else
using T = __half;
#define PAIR_TYPE "f16x2"
#endif

using Stride = long long;
constexpr int THREADS = 2 * BLOCK_M, WIDTH = (DIM + 15) / 16 * 16;
using Row = T[WIDTH + 8];  // 16 bytes of padding put eight rows in different banks

// `rows` is what is left of the sequence; beyond it the tile is zero.
template <int ROWS>
__device__ __forceinline__ void fetch(Row* to, const T* from, Stride stride, int rows) {
  constexpr int PER_ROW = WIDTH > 64 ? 16 : WIDTH > 32 ? 8 : WIDTH / 8, STEP = THREADS / PER_ROW;
  const int y = threadIdx.x / PER_ROW, x = threadIdx.x % PER_ROW * 8;
  from += y * stride + x;
#pragma unroll
  for (int row = 0; row < ROWS; row += STEP, from += STEP * stride)
    if ((ROWS % STEP == 0 || row + y < ROWS) && (PER_ROW * 8 == WIDTH || x < WIDTH))
      copy_async(&to[row + y][x], from, row < rows - y && x < DIM);
  commit_copies();
}

__device__ __forceinline__ unsigned pack(float low, float high) {
  unsigned pair;
  asm("cvt.rn." PAIR_TYPE ".f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ __forceinline__ float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// The online softmax of one of a lane's two rows, which it shares with three other lanes.
struct Softmax {
  float peak = -3.0e38f;  // not -inf, so that a block of -inf scores gives 0 and not NaN
  float total = 0.0f;     // of this lane's columns alone, until the end

  // Turns scores into weights, and brings the earlier sums to the new maximum.
  __device__ void update(float (&scores)[BLOCK_N / 8][4], float (&sums)[WIDTH / 8][4], int at,
                         float exp2_scale) {
    float most = scores[0][at];
#pragma unroll
    for (int j = 1; j < BLOCK_N / 4; ++j) most = fmaxf(most, scores[j / 2][at + j % 2]);
    most = fmaxf(most, __shfl_xor_sync(~0u, most, 1));
    most = fmaxf(most, __shfl_xor_sync(~0u, most, 2));
    most = fmaxf(peak, most * exp2_scale);
    const float shrink = power_of_two(peak - most);
    peak = most;
    total *= shrink;
#pragma unroll
    for (int j = 0; j < BLOCK_N / 4; ++j) {
      float& score = scores[j / 2][at + j % 2];
      score = power_of_two(score * exp2_scale - peak);
      total += score;
    }
#pragma unroll
    for (int j = 0; j < WIDTH / 4; ++j) sums[j / 2][at + j % 2] *= shrink;
  }

  __device__ float inverse() {
    total += __shfl_xor_sync(~0u, total, 1);
    total += __shfl_xor_sync(~0u, total, 2);
    return total == 0.0f ? 0.0f : 1.0f / total;
  }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    flash_attention(const T* q, const T* k, const T* v, T* out, Stride q_batch, Stride q_head,
                    Stride q_row, Stride k_batch, Stride k_head, Stride k_row, Stride v_batch,
                    Stride v_head, Stride v_row, int heads, int sharing, int q_len, int k_len,
                    float exp2_scale) {
  extern __shared__ __align__(16) Row queries[];
  Row *keys = queries + BLOCK_M, *values = keys + BLOCK_N;

  // Late queries see the most keys, so they start first.
  const int blocks = (q_len + BLOCK_M - 1) / BLOCK_M, slot = blockIdx.x / blocks;
  const int top = (blocks - 1 - blockIdx.x % blocks) * BLOCK_M;
  const int batch = slot / heads, head = slot % heads;
  k += batch * k_batch + head / sharing * k_head;
  v += batch * v_batch + head / sharing * v_head;
  fetch<BLOCK_M>(queries, q + batch * q_batch + head * q_head + top * q_row, q_row, q_len - top);
  fetch<BLOCK_N>(keys, k, k_row, k_len);
  wait_for_copies<0>();
  __syncthreads();

  const int lane = threadIdx.x % 32, first = threadIdx.x / 32 * 16;
  unsigned query[WIDTH / 16][4];
#pragma unroll
  for (int d = 0; d < WIDTH / 16; ++d)
    load_four(query[d], &queries[first + lane % 16][16 * d + lane / 16 * 8]);

  float sums[WIDTH / 8][4] = {};
  Softmax softmax[2];
  const int end = CAUSAL ? min(top + BLOCK_M, k_len) : k_len;
  for (int left = 0; left < end; left += BLOCK_N) {
    fetch<BLOCK_N>(values, v + left * v_row, v_row, k_len - left);
    float scores[BLOCK_N / 8][4] = {};
    unsigned part[4];
#pragma unroll
    for (int d = 0; d < WIDTH / 16; ++d)
#pragma unroll
      for (int j = 0; j < BLOCK_N / 8; j += 2) {
        load_four(part, &keys[8 * j + lane % 8 + lane / 16 * 8][16 * d + (lane & 8)]);
        multiply(scores[j], query[d], part);
        multiply(scores[j + 1], query[d], part + 2);
      }
    wait_for_copies<0>();
    __syncthreads();  // the values have landed, and every warp is done with the keys
    if (const int next = left + BLOCK_N; next < end)
      fetch<BLOCK_N>(keys, k + next * k_row, k_row, k_len - next);

    if (left + BLOCK_N > (CAUSAL ? min(top + first + 1, k_len) : k_len)) {
#pragma unroll
      for (int i = 0; i < BLOCK_N / 2; ++i) {
        const int row = top + first + lane / 4 + i % 4 / 2 * 8;
        const int col = left + i / 4 * 8 + lane % 4 * 2 + i % 2;
        if (col >= k_len || (CAUSAL && col > row))
          scores[i / 4][i % 4] = __uint_as_float(0xff800000);  // -inf
      }
    }
    softmax[0].update(scores, sums, 0, exp2_scale);
    softmax[1].update(scores, sums, 2, exp2_scale);

#pragma unroll
    for (int j = 0; j < BLOCK_N / 8; j += 2) {
      const float *s = scores[j], *t = scores[j + 1];
      const unsigned weights[4] = {pack(s[0], s[1]), pack(s[2], s[3]), pack(t[0], t[1]),
                                   pack(t[2], t[3])};
#pragma unroll
      for (int d = 0; d < WIDTH / 8; d += 2) {
        load_four_transposed(part, &values[8 * j + lane % 16][8 * d + lane / 16 * 8]);
        multiply(sums[d], weights, part);
        multiply(sums[d + 1], weights, part + 2);
      }
    }
    wait_for_copies<0>();
    __syncthreads();  // and the other way round
  }

  // The warp's rows of the query tile are free. The result passes through them, to leave in
  // whole vectors.
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float inverse = softmax[half].inverse();
#pragma unroll
    for (int d = 0; d < WIDTH / 8; ++d)
      reinterpret_cast<unsigned*>(queries[first + lane / 4 + 8 * half])[4 * d + lane % 4] =
          pack(sums[d][2 * half] * inverse, sums[d][2 * half + 1] * inverse);
  }
  __syncwarp();
  out += (Stride(slot) * q_len + top + first) * DIM;
  for (int i = 8 * lane; i < min(16, q_len - top - first) * DIM; i += 8 * 32)
    *reinterpret_cast<uint4*>(out + i) =
        reinterpret_cast<const uint4&>(queries[first + i / DIM][i % DIM]);
}
