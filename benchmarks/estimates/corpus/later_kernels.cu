// CUDA kernels that were written after the estimator and the search.
// Each is a template, so that only the one that is launched is compiled.
#include <cuda_fp16.h>
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#ifndef ITEMS
#define ITEMS 1
#endif
#ifndef TILE
#define TILE 16
#endif

__device__ float warp_sum(float value) {
  for (int apart = 16; apart; apart /= 2) value += __shfl_xor_sync(~0u, value, apart);
  return value;
}

__device__ float block_total(float value) {
  __shared__ float sums[32];
  value = warp_sum(value);
  __syncthreads();
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_sum(threadIdx.x % 32 < blockDim.x / 32 ? sums[threadIdx.x % 32] : 0);
}

template <int V> __global__ void squared_norm(const float4* in, float* out) {
  float total = 0;
  for (int k = 0; k < ITEMS; k++) {
    float4 v = in[(blockIdx.x * ITEMS + k) * blockDim.x + threadIdx.x];
    total += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
  }
  total = block_total(total);
  if (threadIdx.x == 0) atomicAdd(out, total);
}

template <int V> __global__ void standardise(const __half* in, __half* out, int n) {
  in += blockIdx.x * n, out += blockIdx.x * n;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) sum += (float)in[i];
  float mean = block_total(sum) / n;
  for (int i = threadIdx.x; i < n; i += blockDim.x) squares += ((float)in[i] - mean) * ((float)in[i] - mean);
  float scale = rsqrtf(block_total(squares) / n + 1e-5f);
  for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = ((float)in[i] - mean) * scale;
}

template <int V> __global__ void unfold(const float* in, float* out, int side) {
  int x = THREAD % side, y = THREAD / side % side, plane = THREAD / side / side;
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++) {
      bool inside = y + dy >= 0 && y + dy < side && x + dx >= 0 && x + dx < side;
      out[((plane * 9 + dy * 3 + dx + 4) * side + y) * side + x] = inside ? in[THREAD + dy * side + dx] : 0;
    }
}

template <int V> __global__ void padded_product(const float* values, const int* columns, const float* x, float* out, int rows, int width) {
  float total = 0;
  for (int k = 0; k < width; k++) total += values[k * rows + THREAD] * x[columns[k * rows + THREAD]];
  out[THREAD] = total;
}

template <int V> __global__ void jacobi(const float* in, float* out, int n) {
  __shared__ float tile[TILE + 2][TILE + 2];
  for (int i = threadIdx.y * TILE + threadIdx.x; i < (TILE + 2) * (TILE + 2); i += TILE * TILE) {
    int x = blockIdx.x * TILE + i % (TILE + 2) - 1, y = blockIdx.y * TILE + i / (TILE + 2) - 1;
    tile[i / (TILE + 2)][i % (TILE + 2)] = x >= 0 && x < n && y >= 0 && y < n ? in[y * n + x] : 0;
  }
  __syncthreads();
  int x = threadIdx.x + 1, y = threadIdx.y + 1;
  out[(blockIdx.y * TILE + y - 1) * n + blockIdx.x * TILE + x - 1] = (tile[y - 1][x] + tile[y + 1][x] + tile[y][x - 1] + tile[y][x + 1]) / 4;
}

template <int V> __global__ void scale_runs(const double* in, double* out) {
  int first = (blockIdx.x * blockDim.x + threadIdx.x) * ITEMS;
  for (int k = 0; k < ITEMS; k++) out[first + k] = 2 * in[first + k] + 1;
}

template <int V> __global__ void to_records(const float* in, float* out, int n, int fields) {
  for (int field = 0; field < fields; field++) out[THREAD * fields + field] = in[field * n + THREAD];
}

template <int V> __global__ void row_by_thread(const float* in, float* out, int n) {
  float row[256], top = -1e30f, total = 0;
  for (int k = 0; k < n; k++) top = fmaxf(top, row[k] = in[k * 131072 + THREAD]);
  for (int k = 0; k < n; k++) total += row[k] = __expf(row[k] - top);
  for (int k = 0; k < n; k++) out[k * 131072 + THREAD] = row[k] / total;
}

template <int V> __global__ void lookup_on_stack(const int* in, float* out, int n, int steps) {
  float table[64], total = 0;
  for (int k = 0; k < 64; k++) table[k] = k * THREAD;
  for (int s = 0; s < steps; s++) total += table[in[s * n + THREAD] % 64u];
  out[THREAD] = total;
}

template <int V> __global__ void shortest_paths(float* distances, int n, int via) {
  int i = THREAD / n, j = THREAD % n;
  distances[THREAD] = fminf(distances[THREAD], distances[i * n + via] + distances[via * n + j]);
}

template <int V> __global__ void mix_bits(const unsigned* in, unsigned* out, int rounds) {
  unsigned a = in[THREAD], b = THREAD, c = 0x9e3779b9, d = ~a;
  for (int r = 0; r < rounds; r++) {
    a += b, d = __funnelshift_l(d ^ a, d ^ a, 16), c += d, b = __funnelshift_l(b ^ c, b ^ c, 12);
    a += b, d = __funnelshift_l(d ^ a, d ^ a, 8), c += d, b = __funnelshift_l(b ^ c, b ^ c, 7);
  }
  out[THREAD] = a ^ b ^ c ^ d;
}

template <int V> __global__ void double_gemm(const double* a, const double* b, double* out, int n) {
  __shared__ double left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  double total = 0;
  for (int start = 0; start < n; start += TILE) {
    left[y][x] = a[row * n + start + x], right[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) total += left[y][k] * right[k][x];
    __syncthreads();
  }
  out[row * n + column] = total;
}

template <int V> __global__ void biased_tanh(const __half2* in, const __half2* bias, __half2* out, int n) {
  for (int k = 0; k < ITEMS; k++) {
    int at = (blockIdx.x * ITEMS + k) * blockDim.x + threadIdx.x;
    float2 v = __half22float2(__hadd2(in[at], bias[at % n]));
    out[at] = __floats2half2_rn(tanhf(v.x), tanhf(v.y));
  }
}

template <int V> __global__ void fourier(const float* in, float2* out, int n) {
  float2 total = {};
  for (int t = 0; t < n; t++) {
    float sine, cosine;
    __sincosf(6.2831853f * (THREAD * t & (n - 1)) / n, &sine, &cosine);
    total.x += in[t] * cosine, total.y -= in[t] * sine;
  }
  out[THREAD] = total;
}

// The first warp loads each tile, and the others sum it. Named barriers pass two buffers around.
template <int V> __global__ void handed_over(const float4* in, float* out, int steps) {
  __shared__ float4 tiles[2][256];
  float total = 0;
  for (int s = 0; s < steps; s++)
    if (threadIdx.x < 32) {
      if (s >= 2) asm volatile("bar.sync %0, %1;" ::"r"(3 + s % 2), "r"(blockDim.x) : "memory");
      for (int k = 0; k < 8; k++) tiles[s % 2][k * 32 + threadIdx.x] = in[(blockIdx.x * steps + s) * 256 + k * 32 + threadIdx.x];
      asm volatile("bar.arrive %0, %1;" ::"r"(1 + s % 2), "r"(blockDim.x) : "memory");
    } else {
      asm volatile("bar.sync %0, %1;" ::"r"(1 + s % 2), "r"(blockDim.x) : "memory");
      for (int i = threadIdx.x - 32; i < 256; i += blockDim.x - 32) total += sqrtf(fabsf(tiles[s % 2][i].x * tiles[s % 2][i].w));
      if (s + 2 < steps) asm volatile("bar.arrive %0, %1;" ::"r"(3 + s % 2), "r"(blockDim.x) : "memory");
    }
  total = warp_sum(total);
  if (threadIdx.x % 32 == 0) atomicAdd(out + blockIdx.x, total);
}
