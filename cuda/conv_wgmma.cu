// Convolution on Hopper, as a product of filter positions (m) by filters (n), summed over taps and
// channels (k). It needs sm_90a, and 16-bit operands with their channels last.
//
// One thread asks the copy engine for the operands, and groups of four warps multiply them.
// - The engine's im2col mode wraps around rows and images, so tiles are full at any image size.
// - A filter's row takes `phases` copies: one for each tap, or as many as a stride of 1 or 2. Taps
//   that are a stride apart then share a copy, which each reads one pixel further on. The rows of
//   positions include the padding in that case, whose results are dropped.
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
#ifndef REST  // the last slice of channels is not full
#define REST 0
#endif
#ifndef CLEARS  // it ends halfway through a product: 1 if it is the only slice, and else 2
#define CLEARS 0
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

// Weights come in a ring of stages. Pixels need fewer slots, as one serves `shifts` stages, or
// `next_shifts` in the next phase: an odd filter with stride 2 has more even taps than odd ones.
struct Ring {
  unsigned barriers, weights, pixels;
  int stages, slots, slot_bytes, shifts, next_shifts;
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

  __device__ void next_phase() {
    const int before = shifts;
    shifts = next_shifts, next_shifts = before;
  }

  // Returns the stages that so many copies serve, from the start of this phase.
  __device__ unsigned steps_of(unsigned copies, unsigned slices) const {
    const unsigned pairs = copies / (2 * slices);
    const unsigned in_this = pairs * slices + min(copies - pairs * 2 * slices, slices);
    return in_this * shifts + (copies - in_this) * next_shifts;
  }

  __device__ void skip(unsigned copies, unsigned steps) {
    steps += stage;
    stage = steps % stages, parity ^= steps / stages % 2, slot = (slot + copies) % slots;
  }
};

// A block's tiles, and its share of the copies of pixels that each takes.
struct Work {
  unsigned first_tile, tile_step, tiles, across, slices, first_copy, copies, steps;
};

struct Filter {
  int phases, stride_y, stride_x, pad_y, pad_x;
};

// The copy engine fills with zeros at under half the rate at which it loads, so no box is larger
// than its tensor, and a last slice of fewer channels has maps of its own.
struct Maps {
  const TensorMap &x, &weight, &x_rest, &weight_rest;
};

// A product takes 16 channels. Where only 8 are loaded, `threads` clear the others in each row.
// That is done once if there is a single slice, and else by the fetching warp before each copy.
constexpr bool CLEARS_ONCE = CLEARS == 1, CLEARS_EACH = CLEARS == 2;
__device__ __forceinline__ void clear_after(int channels, unsigned start, int rows,
                                            unsigned threads = 32) {
#pragma unroll 1
  for (int row = threadIdx.x % threads; row < rows; row += threads) {
    const unsigned at = start + row * ROW_BYTES + 2 * channels;
    asm volatile("st.shared.v4.b32 [%0], {0, 0, 0, 0};" ::"r"(at ^ at / 128 * 16 % ROW_BYTES)
                 : "memory");
  }
}

__device__ __forceinline__ void fetch(const Maps& maps, Ring ring, const Work& work,
                                      const Filter& f, const Result& y, unsigned channels) {
  const unsigned first_phase = work.first_copy / work.slices, rest = channels % BLOCK_K;
  const int pixels = min(BLOCK_M, y.positions) + max(ring.shifts, ring.next_shifts) - 1;
  const int filters = min(BLOCK_N, y.filters);
  bool needs_weights = true;
  for (unsigned tile = work.first_tile; tile < work.tiles; tile += work.tile_step) {
    const unsigned position = tile / work.across * BLOCK_M, line = position / y.pitch;
    const int filter = tile % work.across * BLOCK_N, image = line / y.height;
    const int top = line % y.height * f.stride_y - f.pad_y;
    const int left = position % y.pitch * f.stride_x - f.pad_x;
    int slice = work.first_copy % work.slices;
    int row = first_phase / f.phases, phase = first_phase % f.phases;
#pragma unroll 1
    for (int steps = work.steps; steps; --steps) {
      const unsigned full = ring.full(ring.stage), slot = ring.pixels + ring.slot * ring.slot_bytes;
      const unsigned stage = ring.weights + ring.stage * STAGE_BYTES;
      const int pixel_rows = ring.shift ? 0 : pixels, filter_rows = needs_weights ? filters : 0;
      const bool is_rest = REST && slice == channels / BLOCK_K;
      wait_for_phase(ring.empty(ring.stage), ring.parity ^ 1);
      if (CLEARS_EACH && is_rest) {
        clear_after(rest, slot, pixel_rows), clear_after(rest, stage, filter_rows);
        fence_async();
      }
      if (CLEARS_EACH) __syncwarp();
      if (!CLEARS_EACH || elected()) {
        arrive_expecting(full, (pixel_rows + filter_rows) * (is_rest ? 2 * rest : ROW_BYTES));
        if (pixel_rows)
          load_pixels(slot, is_rest ? maps.x_rest : maps.x, full, slice * BLOCK_K, left, top, image,
                      phase, row);
        if (filter_rows)
          load_tile(stage, is_rest ? maps.weight_rest : maps.weight, full, slice * BLOCK_K,
                    phase + ring.shift * f.phases, row, filter);
      }
      if (ring.advance() && ++slice == work.slices) {
        slice = 0, ring.next_phase();
        if (++phase == f.phases) phase = 0, ++row;
      }
    }
    // A ring of whole tiles holds the next one's weights, if it has the same filters.
    if (ring.stages % work.steps == 0 && work.tile_step % work.across == 0)
      needs_weights &= !ring.parity;
  }
}

// Starts the products of one stage, over as many of its channels as exist.
template <int DEPTH = BLOCK_K>
__device__ __forceinline__ void multiply(Sums& sums, unsigned a, unsigned b, int channels,
                                         int add) {
  if constexpr (DEPTH > 16)
    if (REST && channels <= DEPTH - 16) return multiply<DEPTH - 16>(sums, a, b, channels, add);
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
  int steps = work.steps;
#pragma unroll 1
  do {
    const unsigned a = pixels + ring.slot * slot_step + ring.shift * (ROW_BYTES / 16);
    wait_for_phase(ring.full(ring.stage), ring.parity);
    multiply(sums, a, weights + ring.stage * (STAGE_BYTES / 16), left, previous >= 0);
    const int finished = previous;
    previous = ring.stage;
    if (ring.advance() && (left -= BLOCK_K) <= 0) left = channels, ring.next_phase();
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
                   const __grid_constant__ TensorMap x_rest,
                   const __grid_constant__ TensorMap weight_rest,
                   const Bits* bias, Bits* y, int positions, int pitch, int out_height,
                   int out_width, int filters, int channels, int phases, int stride_y,
                   int stride_x, int pad_y, int pad_x, int copies, int shifts, int next_shifts,
                   int stages, int slots, Stride y_image, Stride y_channel) {
  extern __shared__ __align__(1024) unsigned char shared[];  // the swizzle repeats at 1024 bytes
  const int warp = uniform(threadIdx.x / 32);
  if (threadIdx.x == 32 * WARPS) {
    if (!REST || channels > BLOCK_K) prefetch_map(x), prefetch_map(weight);
    if (REST) prefetch_map(x_rest), prefetch_map(weight_rest);
  }
  unsigned char* operands = shared + BARRIER_BYTES + WARPS * GATHER_BYTES;
  const unsigned weights = shared_address(operands);
  Ring ring{shared_address(shared), weights, weights + stages * STAGE_BYTES,
            stages, slots, (BLOCK_M + shifts + 6) / 8 * 8 * ROW_BYTES, shifts, next_shifts};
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
  const unsigned end_copy = copies * (rank + 1) / ranks;
  const unsigned slices = unsigned(channels + BLOCK_K - 1) / BLOCK_K;
  const Work work{blockIdx.x / SPLITS,
                  gridDim.x / SPLITS,
                  unsigned(positions + BLOCK_M - 1) / BLOCK_M * across,
                  across,
                  slices,
                  first_copy,
                  end_copy - first_copy,
                  ring.steps_of(end_copy, slices) - ring.steps_of(first_copy, slices)};
  if (first_copy / slices % 2) ring.next_phase();
  __syncthreads();
  if (PARTED) asm volatile("griddepcontrol.launch_dependents;");

  if (warp >= WARPS) {
    if (WARPS > 4) give_up_registers<40>();
    if (warp == WARPS && (CLEARS_EACH || elected()))
      fetch({x, weight, x_rest, weight_rest}, ring, work,
            {phases, stride_y, stride_x, pad_y, pad_x}, result, channels);
    __syncwarp();
    if (SPLITS > 1) sync_cluster(), sync_cluster();
  } else {
    if (WARPS > 4) take_registers<232>();
    if (CLEARS_ONCE) {
      const int rows = stages * BLOCK_N + slots * (ring.slot_bytes / ROW_BYTES);
      clear_after(channels, weights, rows, 32 * WARPS);
      fence_async();
      sync_threads(3, 32 * WARPS);
    }
    const int team = warp / 4 / GROUPS, top = warp / 4 % GROUPS * SLABS * 64;
    Sums sums = {};
    for (unsigned tile = work.first_tile + team * work.tile_step; tile < work.tiles;
         tile += TEAMS * work.tile_step) {
      if (TEAMS > 1 && tile != work.first_tile) {
        ring.skip(work.copies, work.steps);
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
