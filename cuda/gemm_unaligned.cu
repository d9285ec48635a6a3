// A product for sm_90a of operands with any strides, which the copy engine cannot load.
//
// It computes x @ y.T in the tiles of `gemm_specialised`, and stores them the same way. But a block
// has one tile and one stage, which all its warps fill through their registers. Several blocks on
// an SM hide each other's waits.
#ifndef X_PAIRS  // whether one load can take two elements
#define X_PAIRS 1
#define Y_PAIRS 0
#endif
#define ALIGNED 0

#include "gemm_stores.cuh"

// Strides are in bytes. A line runs along k, unless the operand is transposed.
struct Operand {
  const char* start;
  long long matrix, line, element;
  int rows;
};

// A warp's share of a slice of ROWS x 64, in lines of 64 elements. Each lane has two of a line.
template <int ROWS, bool TRANSPOSED, bool PAIRS>
struct Lines {
  static constexpr int COUNT = (TRANSPOSED ? (ROWS + 63) / 64 * 64 : ROWS) / (4 * GROUPS);
  unsigned low[COUNT], high[COUNT];

  // What lies outside the operand is zero.
  __device__ Lines(const Operand& x, int matrix, int row, int step, int k, int warp) {
    const int first = warp * COUNT;
    const int line = TRANSPOSED ? step * 64 + first % 64 : row + first;
    const int element = (TRANSPOSED ? row + first / 64 * 64 : step * 64) + threadIdx.x % 32 * 2;
    const int lines = (TRANSPOSED ? k : x.rows) - line, length = TRANSPOSED ? x.rows : k;
    const int lows = element < length ? lines : 0, highs = element + 1 < length ? lines : 0;
    const char* from = x.start + matrix * x.matrix + line * x.line + element * x.element;
#pragma unroll
    for (int i = 0; i < COUNT; ++i, from += x.line) {
      low[i] = high[i] = 0;
      if (PAIRS && i < lows) low[i] = *reinterpret_cast<const unsigned*>(from);
      if (!PAIRS && i < lows) low[i] = *reinterpret_cast<const Element*>(from);
      if (!PAIRS && i < highs) high[i] = *reinterpret_cast<const Element*>(from + x.element);
    }
  }

  __device__ void store(unsigned slice, int warp) const {
    const unsigned lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const unsigned to = slice + offset_of(warp * COUNT + i, lane / 4, 64) + lane % 4 * 4;
      *static_cast<unsigned*>(__cvta_shared_to_generic(to)) = low[i] | high[i] << 16;
    }
  }
};

extern "C" __global__ void __launch_bounds__(128 * GROUPS, 1)
    gemm_unaligned(const char* x_start, const char* y_start, void* c, const Element* bias,
                   long long x_matrix, long long x_line, long long x_element, long long y_matrix,
                   long long y_line, long long y_element, int batch, int m, int n, int k,
                   int steps) {
  constexpr int X_STEP = X_TRANSPOSED ? 2048 : 32, Y_STEP = Y_TRANSPOSED ? 2048 : 32;
  constexpr int ROWS = SWAPPED ? BLOCK_N : BLOCK_M, COLS = SWAPPED ? BLOCK_M : BLOCK_N;
  extern __shared__ __align__(1024) unsigned char shared[];
  const Memory memory{unsigned(__cvta_generic_to_shared(shared)), 0};  // buffers lie over the stage
  const Operand x{x_start, x_matrix, x_line, x_element, SWAPPED ? n : m};
  const Operand y{y_start, y_matrix, y_line, y_element, SWAPPED ? m : n};
  const Result result{nullptr, nullptr, c, bias, batch, m, n};

  const unsigned across = (n - 1) / COLS + 1, down = (m - 1) / ROWS + 1;
  const int left = blockIdx.x % across * COLS, top = blockIdx.x / across % down * ROWS;
  const int first = blockIdx.y * steps;
  const Tile tile{int(blockIdx.x / across / down), SWAPPED ? left : top, SWAPPED ? top : left,
                  int(blockIdx.y), first, min(first + steps, (k + 63) / 64)};
  const int warp = uniform(threadIdx.x / 32), group = warp / 4;
  const unsigned x_slice = memory.stage(0), y_slice = x_slice + X_BYTES;
  const unsigned of_x = describe(x_slice + first_row(group) * 128, 8192);
  const unsigned of_y = describe(y_slice, 8192);
  asm volatile("griddepcontrol.wait;" ::: "memory");

  Sums sums;
  __builtin_assume(tile.end_step > first);
#pragma unroll 1
  for (int step = first; step < tile.end_step; ++step) {
    const Lines<BLOCK_M, X_TRANSPOSED, X_PAIRS> xs(x, tile.matrix, tile.x_row, step, k, warp);
    const Lines<BLOCK_N, Y_TRANSPOSED, Y_PAIRS> ys(y, tile.matrix, tile.y_row, step, k, warp);
    wait_for_products<0>();
    __syncthreads();
    xs.store(x_slice, warp), ys.store(y_slice, warp);
    fence_async();
    __syncthreads();
    begin_products();
#pragma unroll
    for (int i = 0; i < 4; ++i)
      start_slab(sums[0], of_x + i * X_STEP / 16, of_y + i * Y_STEP / 16, i > 0 || step > first);
    commit_products();
  }
  asm volatile("griddepcontrol.launch_dependents;");
  const Biases biases(result, tile, group);
  wait_for_products<0>();
  pin(sums[0]);
  if constexpr (PARTIAL) {
    add_up_and_store(sums, result, tile, memory, group);
  } else {
    int buffer = 0;
    if (GROUPS > 1) __syncthreads();
    store(sums, biases, result, tile, memory, group, buffer);
  }
}
