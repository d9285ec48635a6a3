#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

template <int STRIDE> __global__ void copy(const float* in, float* out) {
  out[THREAD] = in[THREAD * STRIDE];
}

template <int PITCH> __global__ void transpose(const float* in, float* out, int n) {
  __shared__ float tile[32][PITCH];
  tile[threadIdx.y][threadIdx.x] = in[(blockIdx.y * 32 + threadIdx.y) * n + blockIdx.x * 32 + threadIdx.x];
  __syncthreads();
  out[(blockIdx.x * 32 + threadIdx.y) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

__global__ void one_address(const float* in, float* out) { atomicAdd(out, in[THREAD]); }

__global__ void tiny_blocks(float* out) { out[THREAD] = 1; }

__global__ void serial_sum(const float* in, float* out, int steps) {
  float sum = 0;
#pragma unroll 1
  for (int s = 0; s < steps; s++) sum += in[s * blockDim.x + threadIdx.x];
  out[threadIdx.x] = sum;
}

// Block b takes b + 1 steps, each of which takes 3.
__global__ void triangle(const float* in, float* out) {
  float sum = 0;
  for (int s = 0; s <= blockIdx.x; s++)
#pragma unroll 1
    for (int t = 0; t < 3; t++) sum += in[(s * 3 + t) * blockDim.x + threadIdx.x];
  out[THREAD] = sum;
}

__global__ void resize(const float* in, float* out, float scale) {
  out[THREAD] = in[(int)floorf((THREAD + 0.5f) * scale)];
}

__global__ void gather(const float* in, const int* index, float* out) { out[THREAD] = in[index[THREAD]]; }

__global__ void optional_bias(const float* in, const float* bias, float* out) {
  out[THREAD] = bias ? in[THREAD] + bias[THREAD] : in[THREAD];
}

__global__ void segments(const float* in, const int* starts, float* out) {
  float sum = 0;
  for (int i = starts[blockIdx.x] + threadIdx.x; i < starts[blockIdx.x + 1]; i += blockDim.x) sum += in[i];
  out[THREAD] = sum;
}

__global__ void may_skip(const float* in, const int* wanted, float* out) {
  if (wanted[blockIdx.x]) out[THREAD] = in[THREAD];
}

__global__ void may_clear(const int* labels, float* rows) {
  int label = labels[blockIdx.x];
  if (label < 0) {
    for (int k = 0; k < 4; k++) rows[blockIdx.x * 1024 + k * 256 + threadIdx.x] = 0;
    return;
  }
  float own = rows[blockIdx.x * 1024 + label];
  for (int k = 0; k < 4; k++) rows[blockIdx.x * 1024 + k * 256 + threadIdx.x] -= own;
}

__global__ void long_runs(const float* in, float* out) {
  for (int k = 0; k < 64; k++) out[THREAD * 64 + k] = in[THREAD * 64 + k];
}

__global__ void cosine(const float* in, float* out) { out[THREAD] = cosf(in[THREAD]); }

__global__ void linked_list(const int* next, int* out) {
  int steps = 0;
  for (int at = THREAD; at >= 0; at = next[at]) steps++;
  out[THREAD] = steps;
}

__global__ void until_small(float* x) {
  float v = x[THREAD];
  while (v > 1) v = sqrtf(v) - 0.1f;
  x[THREAD] = v;
}

__global__ void escapes(int* out) {
  float z = 0;
  int steps = 0;
  for (; steps < 1000 && z < 2; steps++) z = z * z + THREAD * 1e-7f;
  out[THREAD] = steps;
}

__global__ void retried(int* out) {
  int old = 0, seen;
  do old = atomicCAS(out, seen = old, old * 3 + THREAD);
  while (old != seen);
}

__device__ void wait_for(const void* barrier) {
  asm volatile("{ .reg .pred p; W: mbarrier.try_wait.parity.b64 p, [%0], 0; @!p bra W; }" ::"l"(barrier)
               : "memory");
}

__global__ void told(float* out) {
  extern __shared__ int message[];
  double d[2] = {};
  do {
    wait_for(message + 2);
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%0}, {%1}, {%0, %1};"
        : "+d"(d[0]), "+d"(d[1]));
  } while (message[0]);
  out[THREAD] = d[0];
}

__global__ void elected_load(const float* x, float* out) {
  extern __shared__ int message[];
  int is_elected;
  wait_for(message);
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p; }" : "=r"(is_elected));
  if (is_elected) out[blockIdx.x] = x[8 * THREAD];
}

__global__ void locked_add(int* lock, volatile float* out) {
  while (atomicCAS(lock, 0, 1)) {}
  *out = *out + 1;
  __threadfence();
  atomicExch(lock, 0);
}

template <int V> __global__ void repeat(float* x, int steps) {
  float v = x[THREAD];
  for (int s = 0; s < steps; s++) v = v * v + 1;
  x[THREAD] = v;
}
