// How a tile of conv_wgmma.cu gets from the registers to the result.
#pragma once

#include "async_copy.cuh"
#include "cluster.cuh"

using Stride = long long;
using Bits = unsigned short;  // an fp16 or a bf16: their headers would double the time to compile
#if BF16
#define ELEMENT "bf16"
#else
#define ELEMENT "f16"
#endif

// A group of four warps sums SLABS of 64 rows.
constexpr int SLABS = BLOCK_M / GROUPS / 64, WARPS = 4 * GROUPS * TEAMS;
using Sums = float[SLABS][BLOCK_N / 2];
// Each warp has 16 rows of 128 bytes in which to gather its results.
constexpr int GATHER_BYTES = SPLITS > 1 || PARTED ? 0 : 2048;

struct Result {
  Bits* values;
  const Bits* bias;
  int positions, pitch;  // of the filter: in all, and in a row
  int height, width, filters;
  Stride image, channel;

  // Counted through all images, or -1 for a position that has no result.
  __device__ int pixel_at(unsigned position) const {
    if (position >= positions) return -1;
    if (pitch == width) return position;
    const unsigned row = position / pitch, col = position - row * pitch;
    return col < width ? int(row * width + col) : -1;
  }

  __device__ Bits* at(unsigned pixel, int filter) const {
    if (WHOLE || channel == 1) return values + Stride(pixel) * filters + filter;
    const unsigned area = height * width;
    return values + pixel / area * image + pixel % area + filter * channel;
  }

  __device__ float bias_of(int filter) const {
    float value = 0;
    if (BIASED)
      asm("cvt.f32." ELEMENT " %0, %1;" : "=f"(value) : "h"(bias[min(filter, filters - 1)]));
    return value;
  }
};

__device__ __forceinline__ unsigned pack(float low, float high, float low_bias, float high_bias) {
  if (BIASED) low += low_bias, high += high_bias;
  return round_pair(low, high);
}

__device__ __forceinline__ void pin_all(Sums& sums) {
#pragma unroll
  for (int slab = 0; slab < SLABS; ++slab) pin(sums[slab]);
}

__device__ __forceinline__ void sync_cluster() { arrive_at_cluster(), wait_for_cluster(); }

// Reads from the shared memory of the cluster's block number `rank`.
__device__ __forceinline__ float4 load_from_block(const float* values, int rank) {
  float4 v;
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %4, %5;\n"
      "ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [remote]; }"
      : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
      : "r"(shared_address(values)), "r"(rank));
  return v;
}

// Each row's vectors are swizzled, so that neither rows nor columns share a bank.
__device__ __forceinline__ unsigned char* gathered(unsigned char* gather, int row, int col) {
  return gather + row * 128 + (2 * col ^ row % 8 * 16);
}

// Stores `count` columns of the gathered rows. `pixel` is that of row `lane % 16`.
__device__ __forceinline__ void store_rows(unsigned char* gather, const Result& y, int pixel,
                                           int filter, int count) {
  const int lane = threadIdx.x % 32;
  if (WHOLE) {
    const int col = lane % 8 * 8;
    uint4 vectors[4] = {};
    int pixels[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      pixels[i] = __shfl_sync(~0u, pixel, 4 * i + lane / 8);
      if (col < count)
        vectors[i] = *reinterpret_cast<uint4*>(gathered(gather, 4 * i + lane / 8, col));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      if (pixels[i] >= 0 && col < count)
        *reinterpret_cast<uint4*>(y.at(pixels[i], filter + col)) = vectors[i];
  } else if (y.channel == 1 && y.filters > 16) {  // a warp runs along a row
#pragma unroll 4
    for (int row = 0; row < 16; ++row) {
      const int row_pixel = __shfl_sync(~0u, pixel, row);
#pragma unroll
      for (int col = lane, half = 0; half < 2; ++half, col += 32)
        if (row_pixel >= 0 && col < count)
          *y.at(row_pixel, filter + col) = *reinterpret_cast<Bits*>(gathered(gather, row, col));
    }
  } else if (pixel >= 0) {  // half a warp runs down a column
    Bits* const first = y.at(pixel, filter);
#pragma unroll 1
    for (int col = lane / 16 * 8; col < count; col += 16) {
      const uint4 vector = *reinterpret_cast<uint4*>(gathered(gather, lane % 16, col));
      const unsigned pairs[4] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
      for (int i = 0; i < 8; ++i)
        if (col + i < count) first[(col + i) * y.channel] = pairs[i / 2] >> i % 2 * 16;
    }
  }
}

// Stores a warp's 16 rows of each slab. A thread holds pairs of columns, so they are gathered in
// shared memory first, 64 columns at a time.
__device__ __forceinline__ void store(const Sums& sums, unsigned char* gather, const Result& y,
                                      unsigned position, int filter) {
  const int lane = threadIdx.x % 32;
  const int count = min(BLOCK_N, y.filters - filter);
  int pixels[SLABS];
#pragma unroll
  for (int slab = 0; slab < SLABS; ++slab)
    pixels[slab] = y.pixel_at(position + slab * 64 + lane % 16);
#pragma unroll
  for (int first = 0; first < BLOCK_N; first += 64) {
    float biases[16];
#pragma unroll
    for (int i = 0; i < 16; ++i)
      biases[i] = y.bias_of(filter + first + i / 2 * 8 + lane % 4 * 2 + i % 2);
#pragma unroll
    for (int slab = 0; slab < SLABS; ++slab) {
#pragma unroll
      for (int col = 0; col < 64; col += 16) {
        if (first + col >= BLOCK_N) continue;
        const float *s = sums[slab] + (first + col) / 2, *b = biases + col / 4;
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         shared_address(gathered(gather, lane % 16, col + lane / 16 * 8))),
                     "r"(pack(s[0], s[1], b[0], b[1])), "r"(pack(s[2], s[3], b[0], b[1])),
                     "r"(pack(s[4], s[5], b[2], b[3])), "r"(pack(s[6], s[7], b[2], b[3]))
                     : "memory");
      }
      __syncwarp();
      store_rows(gather, y, pixels[slab], filter + first, min(count - first, 64));
      __syncwarp();
    }
  }
}

// Stores a warp's fp32 sums in the block's own copy of the result. Four threads fill a sector.
__device__ __forceinline__ void store_part(const Sums& sums, const Result& y, unsigned position,
                                           int filter) {
  const int lane = threadIdx.x % 32;
  const Stride pixels = y.positions / y.pitch * y.width;
  filter += lane % 4 * 2;
#pragma unroll
  for (int band = 0; band < 2 * SLABS; ++band) {
    const int pixel = y.pixel_at(position + band / 2 * 64 + band % 2 * 8 + lane / 4);
    float* to = reinterpret_cast<float*>(y.values) + (blockIdx.y * pixels + pixel) * y.filters;
#pragma unroll
    for (int col = 0; col < BLOCK_N; col += 8) {
      const float* pair = sums[band / 2] + col / 2 + band % 2 * 2;
      if (pixel >= 0 && filter + col < y.filters)
        *reinterpret_cast<float2*>(to + filter + col) = {pair[0], pair[1]};
    }
  }
}

// Each block of the cluster lays out its sums, then adds up and stores some of the tile.
__device__ __forceinline__ void add_and_store(const Sums& sums, unsigned char* buffer,
                                              const Result& y, unsigned position, int filter) {
  const auto part = reinterpret_cast<float(*)[BLOCK_N + 8]>(buffer);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  sync_threads(1, 32 * WARPS);  // the buffer held their operands
#pragma unroll
  for (int slab = 0; slab < SLABS; ++slab)
#pragma unroll
    for (int i = 0; i < BLOCK_N / 2; i += 2) {
      const int row = (warp / 4 * SLABS + slab) * 64 + warp % 4 * 16 + lane / 4 + i % 4 * 4;
      reinterpret_cast<float2&>(part[row][i / 4 * 8 + lane % 4 * 2]) = {sums[slab][i],
                                                                        sums[slab][i + 1]};
    }
  sync_cluster();
  // An item is four columns. A thread has about 16 loads in flight, if it has that many to make.
  constexpr int ACROSS = BLOCK_N / 4, STEP = SPLITS * 32 * WARPS;
  constexpr int ITEMS = (BLOCK_M * ACROSS + STEP - 1) / STEP;
  constexpr int BATCH = ITEMS < 16 / SPLITS ? ITEMS : 16 / SPLITS;
  const int count = min(BLOCK_M, y.positions - int(position)) * ACROSS;
#pragma unroll 1
  for (int first = blockIdx.x % SPLITS * 32 * WARPS + threadIdx.x; first < count;
       first += BATCH * STEP) {
    float4 parts[BATCH][SPLITS];
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      const unsigned item = min(first + i * STEP, count - 1);
#pragma unroll
      for (int rank = 0; rank < SPLITS; ++rank)
        parts[i][rank] = load_from_block(&part[item / ACROSS][item % ACROSS * 4], rank);
    }
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      const unsigned item = first + i * STEP;
      const int pixel = y.pixel_at(position + item / ACROSS), col = filter + item % ACROSS * 4;
      if (item >= count || pixel < 0 || col >= y.filters) continue;
      float4 sum = parts[i][0];
#pragma unroll
      for (int rank = 1; rank < SPLITS; ++rank) {
        const float4 more = parts[i][rank];
        sum = {sum.x + more.x, sum.y + more.y, sum.z + more.z, sum.w + more.w};
      }
      const unsigned pairs[2] = {pack(sum.x, sum.y, y.bias_of(col), y.bias_of(col + 1)),
                                 pack(sum.z, sum.w, y.bias_of(col + 2), y.bias_of(col + 3))};
      Bits* const to = y.at(pixel, col);
      if (WHOLE) {
        *reinterpret_cast<uint2*>(to) = {pairs[0], pairs[1]};
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j)
          if (col + j < y.filters) to[j * y.channel] = pairs[j / 2] >> j % 2 * 16;
      }
    }
  }
  __syncwarp();
  sync_cluster();  // a block's shared memory must outlive the reads of it
}
