// Microbenchmarks. Each stresses one part of the GPU. `sink` is never written, but keeps results alive.
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS (gridDim.x * blockDim.x)
#define KEEP(value) if ((value) == 123456789) *sink = 1

template <int V> __global__ void nothing(int* sink) {}

// MODE 0 reads, 1 writes and 2 copies, 16 bytes a thread.
template <int MODE> __global__ void stream(const int4* in, int4* out, int* sink) {
  int4 v = MODE == 1 ? make_int4(THREAD, 1, 2, 3) : in[THREAD];
  if (MODE) out[THREAD] = v;
  else KEEP(v.x ^ v.y ^ v.z ^ v.w);
}

// One 16-byte load in flight for each thread.
template <int V> __global__ void stream_steps(const int4* in, int steps, int* sink) {
  int total = 0;
#pragma unroll 1
  for (int s = 0; s < steps; s++) {
    int4 v = in[s * THREADS + THREAD];
    total += v.x ^ v.y ^ v.z ^ v.w;
  }
  KEEP(total);
}

// Threads are `stride` words apart, and wrap at `mask`.
// MODE 0 loads past the L1, 1 loads through it, 2 stores, 3 adds floats and 4 adds integers.
template <int MODE> __global__ void words(int* data, int stride, int mask, int steps, int* sink) {
  int total = 0;
#pragma unroll 8
  for (unsigned s = 0; s < steps; s++) {
    int* at = data + ((s * (THREADS + 32) + THREAD) * stride & mask);
    if (MODE == 0) total += __ldcg(at);
    if (MODE == 1) total += __ldca(at);
    if (MODE == 2) __stcg(at, s);
    if (MODE == 3) atomicAdd((float*)at, 1.f);
    if (MODE == 4) atomicAdd(at, THREAD);
  }
  KEEP(total);
}

// Each thread stores RUN adjacent words, one right after another, as Triton does under a ragged mask.
template <int RUN> __global__ void word_runs(int* data, int mask, int steps, int* sink) {
  for (unsigned s = 0; s < steps; s++) {
    int* at = data + ((s * (THREADS + 32) + THREAD) * RUN & mask);
#pragma unroll
    for (int k = 0; k < RUN; k++) asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, %2; @p st.global.b32 [%0], %1; }" ::"l"(at + k), "r"(steps), "r"(-k));
  }
}

// As `words`, 16 bytes at a time. MODE 0 loads, 2 stores and 3 adds.
template <int MODE> __global__ void vectors(int4* data, int mask, int steps, int* sink) {
  int total = 0;
#pragma unroll 8
  for (unsigned s = 0; s < steps; s++) {
    int4* at = data + (s * (THREADS + 4096) + THREAD & mask);
    if (MODE == 0) { int4 v = __ldcg(at); total += v.x ^ v.y ^ v.z ^ v.w; }
    if (MODE == 2) __stcg(at, make_int4(s, s, s, s));
#if __CUDA_ARCH__ >= 900
    if (MODE == 3) atomicAdd((float4*)at, make_float4(1, 1, 1, 1));
#endif
  }
  KEEP(total);
}

// MODE 0 loads a word at a scattered place, 2 stores it and 3 adds to it.
template <int MODE> __global__ void scattered(int* data, int mask, int steps, int* sink) {
  int total = 0;
#pragma unroll 8
  for (unsigned s = 0; s < steps; s++) {
    unsigned hash = (s * THREADS + THREAD) * 2654435761u;
    hash = (hash ^ hash >> 15) * 2246822519u;
    int* at = data + ((hash ^ hash >> 13) & mask);
    if (MODE == 0) total += __ldcg(at);
    else if (MODE == 2) __stcg(at, s);
    else atomicAdd((float*)at, 1.f);
  }
  KEEP(total);
}

// Each step waits for the last: `data` holds zeros. MODE 0 loads past the L1, 1 loads through
// it, 2 is an atomic, 3 an atomic that releases and acquires, and 4 a barrier.
template <int MODE> __global__ void chain(int* data, int stride, int mask, int steps, int* sink) {
  int at = 0, got = 0;
#pragma unroll 4
  for (int s = 0; s < steps; s++) {
    if (MODE == 0) got = __ldcg(data + at);
    if (MODE == 1) got = __ldca(data + at);
    if (MODE == 2) got = atomicAdd(data + at, got);
    if (MODE == 3) asm volatile("atom.acq_rel.gpu.add.s32 %0, [%1], 0;" : "=r"(got) : "l"(data + at));
    if (MODE == 4) __syncthreads();
    at = at + stride + got & mask;
  }
  KEEP(at);
}

// MODE 0 is FFMA, and 1 is mma.sync on fp16.
template <int MODE> __global__ void arithmetic(const int* data, int steps, int* sink) {
  float sum[8][4] = {};
  int a = data[threadIdx.x] & 0x3bff3bff, b = data[threadIdx.x + 1] & 0xbbffbbff;
#pragma unroll 8
  for (int s = 0; s < steps; s++)
    for (auto& c : sum)
      if (MODE == 0) for (float& v : c) asm volatile("fma.rn.f32 %0, %0, %1, 0f3F800000;" : "+f"(v) : "f"(__int_as_float(a)));
      else asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%4,%5}, {%5,%4}, {%0,%1,%2,%3};"
                        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a), "r"(b));
  float total = 0;
  for (auto& c : sum) total += c[0] + c[1] + c[2] + c[3];
  KEEP(total);
}

// Threads are `stride` words apart in shared memory. MODE 0 adds integers, and 1 floats.
template <int MODE> __global__ void shared_atomics(int stride, int steps, int* sink) {
  __shared__ int bins[1024];
  bins[threadIdx.x] = 0;
  for (int s = 0; s < steps; s++) {
    int* at = bins + (threadIdx.x * stride + s & 1023);
    if (MODE) atomicAdd((float*)at, 1.f);
    else atomicAdd(at, threadIdx.x);
  }
  KEEP(bins[threadIdx.x]);
}

// Straight code of COUNT instructions, none of which has been fetched yet.
template <int COUNT> __global__ void straight(int seed, int* sink) {
  float sum[8] = {1, 2, 3, 4, 5, 6, 7, 8};
#pragma unroll
  for (int s = 0; s < COUNT; s++) asm volatile("fma.rn.f32 %0, %0, %1, 0f3F800000;" : "+f"(sum[s % 8]) : "f"(__int_as_float(seed)));
  KEEP(sum[0] + sum[1] + sum[2] + sum[3] + sum[4] + sum[5] + sum[6] + sum[7]);
}

// Threads take runs of `run` words, which lie `pitch` words apart in a square's columns.
// MODE 0 loads and 2 stores.
template <int MODE> __global__ void columns(int* data, int run, int pitch, int* sink) {
  int total = 0;
#pragma unroll
  for (int s = 0; s < 4; s++) {
    unsigned i = (blockIdx.x * 4 + s) * blockDim.x + threadIdx.x, rows = THREADS * 4 / pitch;
    int* at = data + i / run % rows * pitch + i / run / rows * run + i % run;
    if (MODE) *at = s;
    else total += *at;
  }
  KEEP(total);
}

// Each run of `group` blocks reads the same data past the L1, as the blocks of a GEMM do.
template <int V> __global__ void together(const int4* data, int group, int mask, int steps, int* sink) {
  int total = 0;
#pragma unroll 8
  for (unsigned s = 0; s < steps; s++) {
    int4 v = __ldcg(data + (s * (THREADS + 4096) + blockIdx.x / group * blockDim.x + threadIdx.x & mask));
    total += v.x ^ v.y ^ v.z ^ v.w;
  }
  KEEP(total);
}

// cp.async of rows of `run` vectors that lie 8 KB apart, with DEPTH groups in flight.
template <int DEPTH> __global__ void copies(const int4* data, int run, int mask, int steps, int* sink) {
  __shared__ int4 tiles[8][256];
#pragma unroll 8
  for (unsigned s = 0; s < steps; s++) {
    const int4* from = data + (threadIdx.x / run * 512 + threadIdx.x % run + (s + blockIdx.x * 1031) * run + s * run / 512 * 131072 & mask);
    unsigned to = __cvta_generic_to_shared(&tiles[s % 8][threadIdx.x]);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.commit_group; cp.async.wait_group %2;" ::"r"(to), "l"(from), "n"(DEPTH - 1) : "memory");
  }
  KEEP(tiles[0][threadIdx.x].x);
}

// One bulk copy after another, each of `bytes`.
template <int V> __global__ void bulk_chain(const char* data, int bytes, int mask, int steps, int* sink) {
#if __CUDA_ARCH__ >= 900
  __shared__ int4 tile[2048];
  __shared__ long long barrier;
  unsigned to = __cvta_generic_to_shared(tile), done = __cvta_generic_to_shared(&barrier);
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(done) : "memory");
  for (unsigned s = 0; s < steps; s++) {
    const char* from = data + ((s * (gridDim.x + 1) + blockIdx.x) * bytes & mask);
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(done), "r"(bytes) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to), "l"(from), "r"(bytes), "r"(done) : "memory");
    asm volatile("{ .reg .pred p; WAIT: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra WAIT; }" ::"r"(done), "r"(s & 1) : "memory");
  }
  KEEP(tile[0].x);
#endif
}

// Each thread walks an array of WORDS on its stack.
template <int WORDS> __global__ void stack(int stride, int steps, int* sink) {
  int array[WORDS];
#pragma unroll 4
  for (int s = 0; s < WORDS; s++) array[s] = s;
#pragma unroll 4
  for (unsigned s = 0; s < steps; s++) array[s * stride % WORDS] += s;
  KEEP(array[stride]);
}

// CHAINS chains of one instruction. MODE 0 is ex2, 1 a shuffle, 2 packs two halves, 3 is a
// maximum, 4 a division, 5 an fp64 FMA and 6 turns an integer into a float.
template <int MODE, int CHAINS> __global__ void units(int seed, int steps, int* sink) {
  float v[CHAINS];
  double d[CHAINS];
  for (int c = 0; c < CHAINS; c++) d[c] = v[c] = seed + c + threadIdx.x;
#pragma unroll 8
  for (int s = 0; s < steps; s++)
    for (int c = 0; c < CHAINS; c++) {
      if (MODE == 0) asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(v[c]));
      if (MODE == 1) v[c] = __shfl_xor_sync(~0u, v[c], 1);
      if (MODE == 2) asm volatile("{ .reg .b32 t; cvt.rn.f16x2.f32 t, %0, %0; mov.b32 %0, t; }" : "+f"(v[c]));
      if (MODE == 3) asm volatile("max.f32 %0, %0, %1;" : "+f"(v[c]) : "f"(__int_as_float(s)));
      if (MODE == 4) v[c] = (seed + 1.5f) / v[c];
      if (MODE == 5) d[c] = fma(d[c], 0.5, 1.);
      if (MODE == 6) v[c] = __float_as_int(v[c]);
    }
  float total = 0;
  for (int c = 0; c < CHAINS; c++) total += v[c] + (MODE == 5 ? d[c] : 0);
  KEEP(total);
}
