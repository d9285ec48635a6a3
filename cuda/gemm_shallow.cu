// An fp32 product whose k is at most DEPTH, a small multiple of four. Storing the result bounds it.
//
// A thread keeps four columns of b in registers and walks down the rows of a, storing as it goes.
// No tile of sums fills the registers, so a block stores far more for each wait for its loads.
#include "activation.cuh"
#include "async_copy.cuh"

// The defaults let the file compile by itself. WHOLE says that n is a multiple of four.
#ifndef DEPTH
#define DEPTH 8
#define WHOLE 1
#define ACTIVATION 0
#define BIAS 0
#endif

constexpr int THREADS = 128, SIDE = 128, B_PITCH = SIDE + 4;

// Starts to copy up to SIDE lines of k elements, with zeros up to DEPTH. Lanes run along k if that
// is contiguous. The loop stays rolled, as a small product waits for its code to be fetched.
__device__ __forceinline__ void copy_lines(float* tile, int line_pitch, int k_pitch,
                                           const float* first, long long line_stride,
                                           long long k_stride, int lines, int k) {
  constexpr int LANES = DEPTH <= 8 ? DEPTH : 16;
  const bool is_along_k = k_stride == 1;
  const int line_step = is_along_k ? THREADS / LANES : 0, k_step = !is_along_k;
  int line = is_along_k ? threadIdx.x / LANES : threadIdx.x;
  int place = is_along_k ? threadIdx.x % LANES : 0;
  const float* from = first + (line * line_stride + place * k_stride);
  const long long step = is_along_k ? THREADS / LANES * line_stride : k_stride;
#pragma unroll 1
  for (; line < lines && place < DEPTH; line += line_step, place += k_step, from += step)
    copy_element_async(tile + line * line_pitch + place * k_pitch, from, place < k);
}

// A block's tile is `height` x `width`. Neither is over SIDE, and `width` is a multiple of four.
extern "C" __global__ void __launch_bounds__(THREADS)
    gemm_shallow(const float* a, const float* b, float* c, const float* bias, int m, int n, int k,
                 int height, int width, unsigned down, unsigned across, long long a_matrix,
                 long long a_row, long long a_col, long long b_matrix, long long b_row,
                 long long b_col) {
  __shared__ __align__(16) float a_tile[SIDE * DEPTH], b_tile[DEPTH * B_PITCH];
  const unsigned band = blockIdx.x / across, matrix = band / down;
  const int top = (band - matrix * down) * height, left = (blockIdx.x - band * across) * width;
  const int rows = min(height, m - top), cols = min(width, n - left);
  copy_lines(a_tile, DEPTH, 1, a + matrix * a_matrix + top * a_row, a_row, a_col, rows, k);
  copy_lines(b_tile, 1, B_PITCH, b + matrix * b_matrix + left * b_col, b_col, b_row, cols, k);
  commit_copies();

  // Where rows are not aligned, a thread's columns lie apart, so that a warp's are neighbours.
  const unsigned lanes = (cols + 3) / 4, at_once = THREADS / lanes, first = threadIdx.x / lanes;
  const int col = (threadIdx.x - first * lanes) * (WHOLE ? 4 : 1), apart = WHOLE ? 1 : lanes;
  float biases[4];
#pragma unroll
  for (int j = 0; BIAS && j < 4; ++j) biases[j] = bias[left + min(col + j * apart, cols - 1)];
  wait_for_copies<0>();
  __syncthreads();
  if (first >= at_once) return;

  float columns[DEPTH][4];
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) {
    const float* from = b_tile + i * B_PITCH + col;
    const float4 four = WHOLE ? *reinterpret_cast<const float4*>(from)
                              : float4{from[0], from[apart], from[2 * apart], from[3 * apart]};
    columns[i][0] = four.x, columns[i][1] = four.y, columns[i][2] = four.z, columns[i][3] = four.w;
  }
  c += ((long long)matrix * m + top + first) * n + left + col;
#pragma unroll 1
  for (int row = first; row < rows; row += at_once, c += (long long)at_once * n) {
    float sums[4];
#pragma unroll
    for (int i = 0; i < DEPTH; i += 4) {  // sums of four terms apart lose less than one long sum
      const float4 x = *reinterpret_cast<const float4*>(a_tile + row * DEPTH + i);
      const auto y = columns + i;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const float sum = fmaf(x.w, y[3][j], fmaf(x.z, y[2][j], fmaf(x.y, y[1][j], x.x * y[0][j])));
        sums[j] = i ? sums[j] + sum : sum;
      }
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      sums[j] = activated<ACTIVATION>(BIAS ? sums[j] + biases[j] : sums[j]);
      if (!WHOLE && col + j * apart < cols) c[j * apart] = sums[j];
    }
    if (WHOLE) *reinterpret_cast<float4*>(c) = {sums[0], sums[1], sums[2], sums[3]};
  }
}
