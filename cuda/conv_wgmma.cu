// Convolution on Hopper, as a product of filter positions (m) by filters (n), summed over taps and
// channels (k). It needs sm_90a, and 16-bit operands with their channels last.
//
// One thread asks the copy engine for the operands, and groups of four warps multiply them.
// - The engine's im2col mode wraps around rows and images, so tiles are full at any image size.
// - With `shifts` > 1, the taps of a filter's row share one copy, which each reads one pixel
//   further on. The rows of positions then include the padding, whose results are dropped.
// - With TEAMS = 2, two groups take tiles in turn, and one multiplies while the other stores.
// - With SPLITS > 1, a cluster of blocks shares a tile, and adds its parts in shared memory.
// - With PARTED, a column of the grid shares a tile, and stores parts that another kernel adds.
#ifndef BF16
#define BF16 0
#endif
#ifndef BLOCK_M
#define BLOCK_M 128
#endif
#ifndef BLOCK_N
#define BLOCK_N 128
#endif
#ifndef BLOCK_K
#define BLOCK_K 64
#endif
#ifndef GROUPS  // groups of four warps that share a tile
#define GROUPS 1
#endif
#ifndef TEAMS
#define TEAMS 1
#endif
#ifndef SPLITS
#define SPLITS 1
#endif
#ifndef PARTED
#define PARTED 0
#endif
#ifndef WHOLE  // the result has its channels last, and a multiple of 8 of them
#define WHOLE 1
#endif
#ifndef BIASED
#define BIASED 0
#endif

// Rows are swizzled over their whole width. That works on address bits, so an operand may start
// at any row of an aligned buffer.
#if BLOCK_K == 32
#define ROW_LAYOUT "0x80000020"
#elif BLOCK_K == 16
#define ROW_LAYOUT "0xc0000010"
#endif

#include "conv_stores.cuh"

constexpr int ROW_BYTES = 2 * BLOCK_K, STAGE_BYTES = BLOCK_N * ROW_BYTES;
// Two blocks of one group fit on an SM, if their sums leave them the registers.
constexpr int THREADS = WARPS == 4 ? 160 : 384, BLOCKS = WARPS == 4 ? 2 : 1;
constexpr int BARRIER_BYTES = 1024;

// Weights come in a ring of stages. Pixels need fewer slots, as one serves `shifts` stages.
struct Ring {
  unsigned barriers, weights, pixels;
  int stages, slots, slot_bytes, shifts;
  int stage = 0, parity = 0, slot = 0, shift = 0;

  __device__ unsigned full(int at) const { return barriers + 16 * at; }
  __device__ unsigned empty(int at) const { return barriers + 16 * at + 8; }

  // Returns whether the next stage begins a slot.
  __device__ bool advance() {
    if (++stage == stages) stage = 0, parity ^= 1;
    if (++shift < shifts) return false;
    shift = 0;
    if (++slot == slots) slot = 0;
    return true;
  }

  __device__ void skip(unsigned copies) {
    const unsigned steps = stage + copies * shifts;
    stage = steps % stages, parity ^= steps / stages % 2, slot = (slot + copies) % slots;
  }
};

// A block's tiles, and its share of the copies of pixels that each takes.
struct Work {
  unsigned first_tile, tile_step, tiles, across, slices, first_copy, copies;
};

struct Filter {
  int cols, stride_y, stride_x, pad_y, pad_x;
};

__device__ __forceinline__ void fetch(const TensorMap& x, const TensorMap& weight, Ring ring,
                                      const Work& work, const Filter& f, const Result& y) {
  const unsigned first_tap = work.first_copy / work.slices * ring.shifts;
  // Filling with zeros is slower than loading, so the maps' boxes are no larger than their tensors.
  const int pixel_bytes = (min(BLOCK_M, y.positions) + ring.shifts - 1) * ROW_BYTES;
  const int weight_bytes = min(BLOCK_N, y.filters) * ROW_BYTES;
  bool needs_weights = true;
  for (unsigned tile = work.first_tile; tile < work.tiles; tile += work.tile_step) {
    const unsigned position = tile / work.across * BLOCK_M, line = position / y.pitch;
    const int filter = tile % work.across * BLOCK_N, image = line / y.height;
    const int top = line % y.height * f.stride_y - f.pad_y;
    const int left = position % y.pitch * f.stride_x - f.pad_x;
    int slice = work.first_copy % work.slices, row = first_tap / f.cols, col = first_tap % f.cols;
#pragma unroll 1
    for (int steps = work.copies * ring.shifts; steps; --steps) {
      const unsigned full = ring.full(ring.stage);
      wait_for_phase(ring.empty(ring.stage), ring.parity ^ 1);
      arrive_expecting(full, (needs_weights ? weight_bytes : 0) + (ring.shift ? 0 : pixel_bytes));
      if (!ring.shift)
        load_pixels(ring.pixels + ring.slot * ring.slot_bytes, x, full, slice * BLOCK_K, left, top,
                    image, col, row);
      if (needs_weights)
        load_tile(ring.weights + ring.stage * STAGE_BYTES, weight, full, slice * BLOCK_K,
                  col + ring.shift, row, filter);
      if (ring.advance() && ++slice == work.slices) {
        slice = 0, col += ring.shifts;
        if (col == f.cols) col = 0, ++row;
      }
    }
    // A ring of whole tiles holds the next one's weights, if it has the same filters.
    if (ring.stages % (work.copies * ring.shifts) == 0 && work.tile_step % work.across == 0)
      needs_weights &= !ring.parity;
  }
}

// Starts the products of one stage, over as many of its channels as exist.
template <int DEPTH = BLOCK_K>
__device__ __forceinline__ void multiply(Sums& sums, unsigned a, unsigned b, int channels,
                                         int add) {
  if constexpr (DEPTH > 16)
    if (channels <= DEPTH - 16) return multiply<DEPTH - 16>(sums, a, b, channels, add);
  begin_products();
#pragma unroll
  for (int k = 0; k < DEPTH; k += 16)
#pragma unroll
    for (int slab = 0; slab < SLABS; ++slab)
      start_product<0>(sums[slab], a + slab * 4 * ROW_BYTES + k / 8, b + k / 8, k || add);
  commit_products();
}

// Sums a tile's rows from `top`, and returns the last stage, which is still being read.
__device__ __forceinline__ int sum_tile(Sums& sums, Ring& ring, const Work& work, int top,
                                        int channels) {
  constexpr unsigned IN_BLOCK = 0x3ffff;
  const unsigned pixels = describe((ring.pixels & IN_BLOCK) + top * ROW_BYTES);
  const unsigned weights = describe(ring.weights & IN_BLOCK), slot_step = ring.slot_bytes / 16;
  int left = channels - work.first_copy % work.slices * BLOCK_K, previous = -1;
  int steps = work.copies * ring.shifts;
#pragma unroll 1
  do {
    const unsigned a = pixels + ring.slot * slot_step + ring.shift * (ROW_BYTES / 16);
    wait_for_phase(ring.full(ring.stage), ring.parity);
    multiply(sums, a, weights + ring.stage * (STAGE_BYTES / 16), left, previous >= 0);
    const int finished = previous;
    previous = ring.stage;
    if (ring.advance()) left = left > BLOCK_K ? left - BLOCK_K : channels;
    wait_for_products<1>();
    if (finished >= 0 && threadIdx.x % 32 == 0) arrive(ring.empty(finished));
  } while (--steps);
  return previous;
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
#if SPLITS > 1
    __cluster_dims__(SPLITS, 1, 1)
#endif
        conv_wgmma(const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap weight,
                   const Bits* bias, Bits* y, int positions, int pitch, int out_height,
                   int out_width, int filters, int channels, int cols, int stride_y, int stride_x,
                   int pad_y, int pad_x, int copies, int shifts, int stages, int slots,
                   Stride y_image, Stride y_channel) {
  extern __shared__ __align__(1024) unsigned char shared[];  // the swizzle repeats at 1024 bytes
  const int warp = uniform(threadIdx.x / 32);
  if (threadIdx.x == 32 * WARPS) prefetch_map(x), prefetch_map(weight);
  unsigned char* operands = shared + BARRIER_BYTES + WARPS * GATHER_BYTES;
  const unsigned weights = shared_address(operands);
  Ring ring{shared_address(shared), weights, weights + stages * STAGE_BYTES,
            stages, slots, (BLOCK_M + shifts + 6) / 8 * 8 * ROW_BYTES, shifts};
  if (threadIdx.x < stages) {
    init_barrier(ring.full(threadIdx.x), 1);
    init_barrier(ring.empty(threadIdx.x), 4 * GROUPS);
    fence_async();
  }
  const Result result{y,         bias,    positions, pitch,    out_height,
                      out_width, filters, y_image,   y_channel};
  const unsigned across = unsigned(filters + BLOCK_N - 1) / BLOCK_N;
  const unsigned rank = PARTED ? blockIdx.y : blockIdx.x % SPLITS;
  const unsigned ranks = PARTED ? gridDim.y : SPLITS, first_copy = copies * rank / ranks;
  const Work work{blockIdx.x / SPLITS,
                  gridDim.x / SPLITS,
                  unsigned(positions + BLOCK_M - 1) / BLOCK_M * across,
                  across,
                  unsigned(channels + BLOCK_K - 1) / BLOCK_K,
                  first_copy,
                  copies * (rank + 1) / ranks - first_copy};
  __syncthreads();
  if (PARTED) asm volatile("griddepcontrol.launch_dependents;");

  if (warp >= WARPS) {
    if (WARPS > 4) give_up_registers<40>();
    if (warp == WARPS && elected())
      fetch(x, weight, ring, work, {cols, stride_y, stride_x, pad_y, pad_x}, result);
    __syncwarp();
    if (SPLITS > 1) sync_cluster(), sync_cluster();
  } else {
    if (WARPS > 4) take_registers<232>();
    const int team = warp / 4 / GROUPS, top = warp / 4 % GROUPS * SLABS * 64;
    Sums sums = {};
    for (unsigned tile = work.first_tile + team * work.tile_step; tile < work.tiles;
         tile += TEAMS * work.tile_step) {
      if (TEAMS > 1 && tile != work.first_tile) {
        ring.skip(work.copies);
        team ? sync_threads(2, 256) : sync_threads(1, 256);
      }
      pin_all(sums);
      const int last = sum_tile(sums, ring, work, top, channels);
      if (TEAMS > 1 && tile + work.tile_step < work.tiles)
        team ? signal_threads(1, 256) : signal_threads(2, 256);
      const unsigned position = tile / across * BLOCK_M, filter = tile % across * BLOCK_N;
      wait_for_products<0>();
      pin_all(sums);
      if (SPLITS > 1) return add_and_store(sums, operands, result, position, filter);
      if (PARTED) return store_part(sums, result, position + top + warp % 4 * 16, filter);
      if (threadIdx.x % 32 == 0) arrive(ring.empty(last));
      store(sums, shared + BARRIER_BYTES + warp * GATHER_BYTES, result,
            position + top + warp % 4 * 16, filter);
    }
  }
}
