// Three transposes, each mending the fault of the one before. A block of 32x8 threads moves one
// 32x32 tile.
#include "common.cuh"

constexpr int TILE = 32, ROWS_AT_ONCE = 8;

struct Tile {
  long long matrix;  // where its matrix starts
  int row, col;      // its corner in the input
};

__device__ __forceinline__ Tile this_tile(int rows, int cols) {
  const unsigned across = (cols + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE;
  return {(long long)(blockIdx.x / (across * down)) * rows * cols,
          int(blockIdx.x / across % down) * TILE, int(blockIdx.x % across) * TILE};
}

// A warp reads along a row but writes down a column: 32 sectors of memory for 32 elements.
extern "C" __global__ void __launch_bounds__(TILE* ROWS_AT_ONCE)
    transpose_naive(const Element* __restrict__ x, Element* __restrict__ y, int rows, int cols) {
  const Tile tile = this_tile(rows, cols);
  const long long col = tile.col + threadIdx.x % TILE;
#pragma unroll
  for (int step = 0; step < TILE; step += ROWS_AT_ONCE) {
    const long long row = tile.row + threadIdx.x / TILE + step;
    if (row < rows && col < cols) {
      y[tile.matrix + col * rows + row] = x[tile.matrix + row * cols + col];
    }
  }
}

// The tile turns in shared memory, so a warp reads a row of the input and writes one of the output.
template <int PADDING>
__device__ __forceinline__ void through_shared(const Element* x, Element* y, int rows, int cols) {
  __shared__ Element staged[TILE][TILE + PADDING];
  const Tile tile = this_tile(rows, cols);
  const int lane = threadIdx.x % TILE, warp = threadIdx.x / TILE;
#pragma unroll
  for (int step = 0; step < TILE; step += ROWS_AT_ONCE) {
    const long long row = tile.row + warp + step, col = tile.col + lane;
    if (row < rows && col < cols) staged[warp + step][lane] = x[tile.matrix + row * cols + col];
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < TILE; step += ROWS_AT_ONCE) {
    const long long row = tile.row + lane, col = tile.col + warp + step;
    if (row < rows && col < cols) y[tile.matrix + col * rows + row] = staged[lane][warp + step];
  }
}

// Global memory coalesces now, but a column of the tile lies in one or two of the 32 banks.
extern "C" __global__ void __launch_bounds__(TILE* ROWS_AT_ONCE)
    transpose_tiled(const Element* __restrict__ x, Element* __restrict__ y, int rows, int cols) {
  through_shared<0>(x, y, rows, cols);
}

// One more bank (4 bytes) in each row spreads a column over all of them.
extern "C" __global__ void __launch_bounds__(TILE* ROWS_AT_ONCE)
    transpose_padded(const Element* __restrict__ x, Element* __restrict__ y, int rows, int cols) {
  through_shared<4 / sizeof(Element)>(x, y, rows, cols);
}
