// An fp32 product whose k is at most DEPTH, a small multiple of four. Storing the result bounds it.
//
// A thread keeps four columns of b in registers and walks down the rows of a, storing as it goes. No
// tile of sums waits in registers, so a block stores far more for each time that it waits for a load.
#include "activation.cuh"

// The defaults let the file compile by itself. WHOLE says that n is a multiple of four.
#ifndef DEPTH
#define DEPTH 8
#define WHOLE 1
#define ACTIVATION 0
#define BIAS 0
#endif

constexpr int THREADS = 128, SIDE = 128, B_PITCH = SIDE + 4;

// A thread's share of up to SIDE lines of k elements. Lanes run along k if that is contiguous.
struct Share {
  const bool is_along_k;
  float values[DEPTH];

  __device__ int line(int i) const {
    return is_along_k ? (i * THREADS + threadIdx.x) / DEPTH : threadIdx.x;
  }
  __device__ int place(int i) const { return is_along_k ? (i * THREADS + threadIdx.x) % DEPTH : i; }

  __device__ Share(const float* first, long long line_stride, long long k_stride, int lines, int k)
      : is_along_k(k_stride == 1) {
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      const bool is_inside = line(i) < lines && place(i) < k;
      values[i] = is_inside ? __ldg(first + line(i) * line_stride + place(i) * k_stride) : 0;
    }
  }

  __device__ void put(float* to, int line_pitch, int k_pitch) const {
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) to[line(i) * line_pitch + place(i) * k_pitch] = values[i];
  }
};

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
  const Share of_a(a + matrix * a_matrix + top * a_row, a_row, a_col, rows, k);
  const Share of_b(b + matrix * b_matrix + left * b_col, b_col, b_row, cols, k);

  // Where rows are not aligned, a thread's columns lie apart, so that a warp's are neighbours.
  const unsigned lanes = (cols + 3) / 4, at_once = THREADS / lanes, first = threadIdx.x / lanes;
  const int col = (threadIdx.x - first * lanes) * (WHOLE ? 4 : 1), apart = WHOLE ? 1 : lanes;
  float biases[4];
#pragma unroll
  for (int j = 0; BIAS && j < 4; ++j) biases[j] = bias[left + min(col + j * apart, cols - 1)];
  of_a.put(a_tile, DEPTH, 1), of_b.put(b_tile, 1, B_PITCH);
  __syncthreads();
  if (first >= at_once) return;

  float4 columns[DEPTH];
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) {
    const float* from = b_tile + i * B_PITCH + col;
    columns[i] = WHOLE ? *reinterpret_cast<const float4*>(from)
                       : float4{from[0], from[apart], from[2 * apart], from[3 * apart]};
  }
  c += ((long long)matrix * m + top + first) * n + left + col;
#pragma unroll 2
  for (int row = first; row < rows; row += at_once, c += (long long)at_once * n) {
    float sums[4] = {};
#pragma unroll
    for (int i = 0; i < DEPTH; i += 4) {
      const float4 four = *reinterpret_cast<const float4*>(a_tile + row * DEPTH + i);
      const float factors[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int at = 0; at < 4; ++at) {
        const float4 y = columns[i + at];
        sums[0] += factors[at] * y.x, sums[1] += factors[at] * y.y;
        sums[2] += factors[at] * y.z, sums[3] += factors[at] * y.w;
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
