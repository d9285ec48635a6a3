// How the sums of `gemm_specialised` and `gemm_unaligned` leave the registers.
//
// In each slab of 64 rows of x, a warp has 16. Of every 8 rows of y, a thread has two neighbours,
// against row `lane / 4` of the warp's and then against the row 8 below it.
#pragma once

#include "gemm_specialised.cuh"

struct Result {
  const TensorMap *chunks, *rest;  // boxes of 64 x 64, and of what is left of BLOCK_N
  void* c;
  const Element* bias;
  int batch, m, n;

  __device__ Element bias_at(int col) const { return BIAS ? bias[min(col, n - 1)] : 0; }
};

// A tile's biases, loaded before its product starts. If SWAPPED, a thread has the two that it needs
// for each slab. If not, it keeps two neighbours of each 64, and the warp passes them round.
struct Biases {
  static constexpr int COUNT = SWAPPED ? SLABS : (BLOCK_N + 63) / 64;
  Element low[COUNT], high[COUNT];

  __device__ Biases(const Result& result, const Tile& tile, int group) {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4;
    const int col =
        SWAPPED ? tile.x_row + first_row(group) + warp * 16 + lane / 4 : tile.y_row + lane * 2;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      low[i] = result.bias_at(col + i * 64);
      high[i] = result.bias_at(col + i * 64 + (SWAPPED ? 8 : 1));
    }
  }

  // The two for this thread's sums of a slab, against 8 rows of y.
  __device__ unsigned pair(int slab, int y_row) const {
    const int i = SWAPPED ? slab : y_row / 64;
    const unsigned own = low[i] | high[i] << 16;
    return SWAPPED || !BIAS ? own : __shfl_sync(~0u, own, y_row % 64 / 2 + threadIdx.x % 4);
  }
};

__device__ __forceinline__ float widen(Element bits) {
  float value = __uint_as_float(unsigned(bits) << 16);
  if (!BF16) asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ __forceinline__ float finish(float x, Element bias) {
  if (BIAS) x += widen(bias);
  if (ACTIVATION == 1) asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  if (ACTIVATION == 2) {
    // The fit of the normal distribution's tail that the Triton kernels use, in steps.py.
    const float t = fminf(fabsf(x), 8.0f);
    float tail = (-3.3991365e-4f * t + 6.2135518e-3f) * t - 5.0147101e-2f;
    tail = ((tail * t - 0.46106577f) * t - 1.1506601f) * t - 1.0000152f;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(tail));
    x = 0.5f * x + 0.5f * fabsf(x) - t * tail;
  }
  return x;
}

#if SWAPPED
#define STMATRIX(count) "stmatrix.sync.aligned.m8n8." count ".trans.shared.b16 "
#else
#define STMATRIX(count) "stmatrix.sync.aligned.m8n8." count ".shared.b16 "
#endif

// Where a vector of 8 results lies in a buffer. Rows of 64 are swizzled, and shorter ones packed.
__device__ __forceinline__ unsigned offset_of(unsigned row, unsigned vector, int cols) {
  return row * cols * 2 + (cols == 64 ? vector ^ row % 8 : vector) * 16;
}

// Stores a buffer of up to 64 x 64 without the copy engine, one or two elements at a time.
template <typename Unit>
__device__ __forceinline__ void copy_out(const Result& result, int matrix, int top, int left,
                                         unsigned start, int rows, int cols) {
  constexpr int ELEMENTS = sizeof(Unit) / 2, LANES = 64 / ELEMENTS, STRIDE = 128 / LANES;
  const int col = threadIdx.x % LANES * ELEMENTS, first = threadIdx.x % 128 / LANES;
  const int end = col < cols && left + col < result.n ? min(rows, result.m - top) : 0;
  Element* to = static_cast<Element*>(result.c) +
                ((long long)matrix * result.m + top + first) * result.n + left + col;
#pragma unroll 1
  for (int row = first; row < end; row += 8 * STRIDE) {
    Unit units[8];  // all are read first, as the compiler cannot tell that a store spares them
#pragma unroll
    for (int i = 0; i < 8; ++i)
      if (row + i * STRIDE < end)
        units[i] = *static_cast<const Unit*>(__cvta_shared_to_generic(
            start + offset_of(row + i * STRIDE, col / 8, cols) + col % 8 * 2));
#pragma unroll
    for (int i = 0; i < 8; ++i, to += (long long)STRIDE * result.n)
      if (row + i * STRIDE < end) *reinterpret_cast<Unit*>(to) = units[i];
  }
  __syncwarp();
}

// A group's tile leaves in chunks of up to 64 x 64, through a ring of buffers. The copy engine
// empties them while the group starts on its next tile.
__device__ __forceinline__ void store(const Sums& sums, const Biases& biases, const Result& result,
                                      const Tile& tile, const Memory& memory, int group,
                                      int& buffer) {
  const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4;
#pragma unroll
  for (int slab = 0; slab < SLABS; ++slab) {
    const int x_row = tile.x_row + first_row(group) + slab * 64;
#pragma unroll
    for (int first = 0; first < BLOCK_N; first += 64) {
      const int width = BLOCK_N - first < 64 ? BLOCK_N - first : 64, y_row = tile.y_row + first;
      const int rows = SWAPPED ? width : 64, cols = SWAPPED ? 64 : width;
      unsigned pairs[16];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (i >= width / 8) continue;
        const unsigned low = biases.pair(slab, first + i * 8), high = low >> 16;
        const float* four = &sums[slab][first / 2 + i * 4];
        pairs[2 * i] = round_pair(finish(four[0], low), finish(four[1], SWAPPED ? low : high));
        pairs[2 * i + 1] = round_pair(finish(four[2], SWAPPED ? high : low), finish(four[3], high));
      }

      const unsigned start = memory.buffer(group, buffer);
      if (++buffer == BUFFERS) buffer = 0;
      if (ALIGNED) wait_for_stores<BUFFERS - 1>();
      sync_threads(STORE + group, 128);
#pragma unroll
      for (int i = 0; i < 8; i += 2) {
        // Each lane gives the address of one row of four 8 x 8 squares.
        const unsigned of_x = warp * 2 + lane / 8 % 2, of_y = i + lane / 16;
        const unsigned to = start + offset_of((SWAPPED ? of_y : of_x) * 8 + lane % 8,
                                              SWAPPED ? of_x : of_y, cols);
        if (i + 1 < width / 8)
          asm volatile(STMATRIX("x4") "[%0], {%1, %2, %3, %4};" ::"r"(to), "r"(pairs[2 * i]),
                       "r"(pairs[2 * i + 1]), "r"(pairs[2 * i + 2]), "r"(pairs[2 * i + 3])
                       : "memory");
        else if (i < width / 8)
          asm volatile(STMATRIX("x2") "[%0], {%1, %2};" ::"r"(to), "r"(pairs[2 * i]),
                       "r"(pairs[2 * i + 1])
                       : "memory");
      }
      if (ALIGNED) fence_async();
      sync_threads(STORE + group, 128);

      const int top = SWAPPED ? y_row : x_row, left = SWAPPED ? x_row : y_row;
      if (ALIGNED) {
        if (threadIdx.x % 128 == 0)
          store_box(*(width == 64 ? result.chunks : result.rest), left, top, tile.matrix, start);
        __syncwarp();
      } else if (result.n % 2) {
        copy_out<Element>(result, tile.matrix, top, left, start, rows, cols);
      } else {
        copy_out<unsigned>(result, tile.matrix, top, left, start, rows, cols);
      }
    }
  }
}

// Each block lays its sums over its stages. Then it adds up a share of the tile from all the blocks
// that split it, always in the same order.
__device__ __forceinline__ void add_up_and_store(const Sums& sums, const Result& result,
                                                 const Tile& tile, const Memory& memory,
                                                 int group) {
  constexpr int ROWS = SWAPPED ? BLOCK_N : BLOCK_M, COLS = SWAPPED ? BLOCK_M : BLOCK_N;
  constexpr int PITCH = COLS + (SWAPPED ? 4 : 8);  // a warp's writes then share no bank
  const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4;
  float* own = static_cast<float*>(__cvta_shared_to_generic(memory.stage(0)));
  sync_threads(CONSUMERS, 128 * GROUPS);
#pragma unroll
  for (int slab = 0; slab < SLABS; ++slab)
#pragma unroll
    for (int i = 0; i < BLOCK_N / 2; i += 2) {
      const int of_x = first_row(group) + slab * 64 + warp * 16 + lane / 4 + i % 4 * 4;
      const int of_y = i / 4 * 8 + lane % 4 * 2;
      if (SWAPPED) {
        own[of_y * PITCH + of_x] = sums[slab][i];
        own[(of_y + 1) * PITCH + of_x] = sums[slab][i + 1];
      } else {
        reinterpret_cast<float2&>(own[of_x * PITCH + of_y]) = {sums[slab][i], sums[slab][i + 1]};
      }
    }
  if (CLUSTER_K > 1)
    arrive_at_cluster(), wait_for_cluster();
  else
    sync_threads(CONSUMERS, 128 * GROUPS);

  const int top = SWAPPED ? tile.y_row : tile.x_row, left = SWAPPED ? tile.x_row : tile.y_row;
  const int vectors = min(ROWS, result.m - top) * (COLS / 4);
  const long long matrix = (long long)tile.part * result.batch + tile.matrix;
  const long long corner = (matrix * result.m + top) * result.n + left;
  // Several vectors are on their way at once, as another block's memory is slow to answer.
  constexpr int STRIDE = 128 * GROUPS * CLUSTER_K, EACH = (ROWS * COLS / 4 - 1) / STRIDE + 1;
  constexpr int MOST = CLUSTER_K > 4 ? 2 : 4, AT_ONCE = EACH < MOST ? EACH : MOST;
  for (int first = rank_k() * 128 * GROUPS + threadIdx.x; first < vectors;
       first += AT_ONCE * STRIDE) {
    float4 terms[AT_ONCE][CLUSTER_K];
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) {
      const unsigned at = first + i * STRIDE;
      if (at >= vectors || left + int(at % (COLS / 4) * 4) >= result.n) continue;
      const unsigned offset = at / (COLS / 4) * PITCH + at % (COLS / 4) * 4;
#pragma unroll
      for (int split = 0; split < CLUSTER_K; ++split) {
        float4& term = terms[i][split];
        if (CLUSTER_K == 1)
          term = reinterpret_cast<const float4&>(own[offset]);
        else
          asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
                       : "=f"(term.x), "=f"(term.y), "=f"(term.z), "=f"(term.w)
                       : "r"(in_block(memory.stage(0) + offset * 4, split * PLANE + rank() % PLANE))
                       : "memory");
      }
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) {
      const int at = first + i * STRIDE, row = at / (COLS / 4), col = at % (COLS / 4) * 4;
      if (at >= vectors || left + col >= result.n) continue;
      float sum[4] = {};
      for (const float4& term : terms[i])
        sum[0] += term.x, sum[1] += term.y, sum[2] += term.z, sum[3] += term.w;
      const long long offset = corner + (long long)row * result.n + col;
      if (PARTIAL) {
        float* to = static_cast<float*>(result.c) + offset;
        if (ALIGNED) *reinterpret_cast<float4*>(to) = {sum[0], sum[1], sum[2], sum[3]};
        for (int j = 0; j < 4; ++j)
          if (!ALIGNED && left + col + j < result.n) to[j] = sum[j];
      } else {
        Element* to = static_cast<Element*>(result.c) + offset;
        for (int j = 0; j < 4; ++j) sum[j] = finish(sum[j], result.bias_at(left + col + j));
        if (ALIGNED)
          *reinterpret_cast<uint2*>(to) = {round_pair(sum[0], sum[1]), round_pair(sum[2], sum[3])};
        for (int j = 0; j < 4; ++j)
          if (!ALIGNED && left + col + j < result.n) to[j] = round_pair(sum[j], 0);
      }
    }
  }
  __syncwarp();
  if (CLUSTER_K > 1) arrive_at_cluster_relaxed();
}
