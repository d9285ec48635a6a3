// CUDA kernels that were written after the estimator's last change.
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#ifndef ITEMS
#define ITEMS 1
#endif
#ifndef TILE
#define TILE 16
#endif

template <int V> __global__ void momentum(float* p, float* speed, const float* g, int n) {
  for (int k = 0; k < ITEMS; k++) {
    int at = (blockIdx.x * ITEMS + k) * blockDim.x + threadIdx.x;
    if (at < n) p[at] -= 0.1f * (speed[at] = 0.9f * speed[at] + g[at]);
  }
}

template <int V> __global__ void column_means(const float* in, float* out, int rows, int n) {
  float total = 0;
  for (int row = 0; row < rows; row++) total += in[row * n + THREAD];
  out[THREAD] = total / rows;
}

template <int V> __global__ void run_sums(const int* in, int* out) {
  int first = (blockIdx.x * blockDim.x + threadIdx.x) * ITEMS;
  for (int k = 0; k < ITEMS; k++) out[first + k] = in[first + k] * in[first + k] + 1;
}

template <int V> __global__ void place(const float* in, const int* targets, float* out) {
  out[targets[THREAD]] = in[THREAD];
}

template <int V> __global__ void edges(const unsigned char* in, unsigned char* out, int n) {
  int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
  if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
  const unsigned char* at = in + y * n + x;
  int across = at[1 - n] + 2 * at[1] + at[1 + n] - at[-1 - n] - 2 * at[-1] - at[n - 1];
  int down = at[n - 1] + 2 * at[n] + at[n + 1] - at[-n - 1] - 2 * at[-n] - at[1 - n];
  out[y * n + x] = min(255, (int)sqrtf(across * across + down * down));
}

template <int V> __global__ void min_plus(const float* a, const float* b, float* out, int n) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float least = 1e30f;
  for (int start = 0; start < n; start += TILE) {
    left[y][x] = a[row * n + start + x], right[x][y] = b[column * n + start + y];
    __syncthreads();
    for (int k = 0; k < TILE; k++) least = fminf(least, left[y][k] + right[x][k]);
    __syncthreads();
  }
  out[row * n + column] = least;
}

template <int V> __global__ void direct_convolution(const float* __restrict__ in, const float* __restrict__ w, float* out, int channels) {
  int x = THREAD % 64, y = THREAD / 64 % 64, filter = THREAD / 4096;
  float total = 0;
  for (int c = 0; c < channels; c++)
    for (int dy = 0; dy < 3; dy++)
      for (int dx = 0; dx < 3; dx++) total += in[(c * 66 + y + dy) * 66 + x + dx] * w[((filter * channels + c) * 3 + dy) * 3 + dx];
  out[THREAD] = total;
}

template <int V> __global__ void reverse_on_stack(const float* in, float* out, int n, int length) {
  float kept[48];
  for (int k = 0; k < length; k++) kept[k] = in[k * n + THREAD];
  for (int k = 0; k < length; k++) out[k * n + THREAD] = kept[length - 1 - k];
}

template <int V> __global__ void row_products(const float* a, const float* b, float* out, int n) {
  __shared__ float parts[1024];
  float total = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) total += a[blockIdx.x * n + i] * b[blockIdx.x * n + i];
  parts[threadIdx.x] = total;
  for (int half = blockDim.x / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
  }
  if (threadIdx.x == 0) out[blockIdx.x] = parts[0];
}

template <int V> __global__ void pendulums(double* angles, int steps) {
  double angle = angles[THREAD], speed = 0;
  for (int s = 0; s < steps; s++) speed -= 0.01 * (angle - angle * angle * angle / 6), angle += 0.01 * speed;
  angles[THREAD] = angle;
}
