// Hopper's asynchronous parts: barriers in shared memory, the copy engine (TMA), and products that
// a group of four warps starts and later waits for (wgmma). Shared memory is named by its 32-bit
// address. It needs sm_90a, and the macro BF16, which chooses between bf16 and fp16.
#pragma once

// What Python's `TensorMap` becomes. A kernel takes it as `const __grid_constant__ TensorMap`.
struct alignas(64) TensorMap {
  unsigned char opaque[128];
};

// Tells the compiler that all lanes have the same value, which can then stay in a uniform register.
__device__ __forceinline__ int uniform(int value) { return __shfl_sync(~0u, value, 0); }

// True in one lane of a warp, and always the same one.
__device__ __forceinline__ bool elected() {
  int is_elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.b32 %0, 1, 0, p; }" : "=r"(is_elected));
  return is_elected;
}

template <int REGISTERS>
__device__ __forceinline__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS>
__device__ __forceinline__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

// An mbarrier's phase ends when it has had its arrivals, and all the bytes that they announced.
__device__ __forceinline__ void init_barrier(unsigned barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

__device__ __forceinline__ void arrive_expecting(unsigned barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Waits for the end of the phase with this parity. On a new barrier, parity 1 has already ended.
__device__ __forceinline__ void wait_for_phase(unsigned barrier, int parity) {
  asm volatile(
      "{ .reg .pred p;\n"
      "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
      "@!p bra AGAIN; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// Orders this thread's plain accesses to shared memory with those of TMA and wgmma.
__device__ __forceinline__ void fence_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Starts to load a tile of a tensor with four axes. Its bytes count towards `barrier`.
__device__ __forceinline__ void load_tile(unsigned to, const TensorMap& map, unsigned barrier,
                                          int x, int y, int z, int w) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z), "r"(w)
      : "memory");
}

// The same, with a policy for L2.
__device__ __forceinline__ void load_tile(unsigned to, const TensorMap& map, unsigned barrier,
                                          int x, int y, int z, int w, unsigned long long policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], %7;" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z), "r"(w), "l"(policy)
      : "memory");
}

// The same in im2col mode: what one tap sees from a run of a filter's positions. The run starts at
// (left, top), and wraps around rows and images.
__device__ __forceinline__ void load_pixels(unsigned to, const TensorMap& map, unsigned barrier,
                                            int channel, int left, int top, int image,
                                            unsigned short tap_col, unsigned short tap_row) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(channel), "r"(left), "r"(top), "r"(image), "h"(tap_col),
      "h"(tap_row)
      : "memory");
}

__device__ __forceinline__ void store_tile(const TensorMap& map, unsigned from, int x, int y, int z,
                                           int w, unsigned long long policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group.L2::cache_hint "
      "[%0, {%2, %3, %4, %5}], [%1], %6;\n"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(from), "r"(x), "r"(y), "r"(z), "r"(w), "l"(policy)
      : "memory");
}

// Waits until all but this thread's newest PENDING stores have read their shared memory.
template <int PENDING>
__device__ __forceinline__ void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Rounds two sums to the 16-bit type, with `low` in the lower half.
__device__ __forceinline__ unsigned round_pair(float low, float high) {
  unsigned pair;
  if (BF16)
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  else
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}

// Tells wgmma where an operand starts. It lies in panels with rows of 128 swizzled bytes, which
// are `panel_bytes` apart. Adding n to the result moves the start by 16 n bytes.
__device__ __forceinline__ unsigned describe(unsigned start, unsigned panel_bytes = 16) {
  return start / 16 + (panel_bytes / 16 << 16);
}

// Comes before products whose registers were last written by other instructions.
__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING>
__device__ __forceinline__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of these registers across a fence or a wait.
template <int COUNT>
__device__ __forceinline__ void pin(float (&values)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(values[i])::"memory");
}

template <int COUNT>
__device__ __forceinline__ void pin(unsigned (&values)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) asm volatile("" : "+r"(values[i])::"memory");
}

// `start_product<B_ALONG_N>(d, a, b, add)` starts d = a (64 x 16) @ b (16 x n), plus d if `add`.
// `d` holds n / 2 sums, for any n that is a multiple of 16. `b` is a descriptor, whose rows run
// along k unless B_ALONG_N. `a` is a descriptor too, or points to four registers.
//
// An instruction names each of its registers, so the macros below write one function for each n.
#define EIGHT_0(f) f(0, 1, 2, 3, 4, 5, 6, 7)
#define EIGHT_1(f) f(8, 9, 10, 11, 12, 13, 14, 15)
#define EIGHT_2(f) f(16, 17, 18, 19, 20, 21, 22, 23)
#define EIGHT_3(f) f(24, 25, 26, 27, 28, 29, 30, 31)
#define EIGHT_4(f) f(32, 33, 34, 35, 36, 37, 38, 39)
#define EIGHT_5(f) f(40, 41, 42, 43, 44, 45, 46, 47)
#define EIGHT_6(f) f(48, 49, 50, 51, 52, 53, 54, 55)
#define EIGHT_7(f) f(56, 57, 58, 59, 60, 61, 62, 63)
#define EIGHT_8(f) f(64, 65, 66, 67, 68, 69, 70, 71)
#define EIGHT_9(f) f(72, 73, 74, 75, 76, 77, 78, 79)
#define EIGHT_10(f) f(80, 81, 82, 83, 84, 85, 86, 87)
#define EIGHT_11(f) f(88, 89, 90, 91, 92, 93, 94, 95)
#define EIGHT_12(f) f(96, 97, 98, 99, 100, 101, 102, 103)
#define EIGHT_13(f) f(104, 105, 106, 107, 108, 109, 110, 111)
#define EIGHT_14(f) f(112, 113, 114, 115, 116, 117, 118, 119)
#define EIGHT_15(f) f(120, 121, 122, 123, 124, 125, 126, 127)
#define EIGHT_16(f) f(128, 129, 130, 131, 132, 133, 134, 135)
#define FIRST_1(head, f) EIGHT_0(head)
#define FIRST_2(head, f) FIRST_1(head, f) EIGHT_1(f)
#define FIRST_3(head, f) FIRST_2(head, f) EIGHT_2(f)
#define FIRST_4(head, f) FIRST_3(head, f) EIGHT_3(f)
#define FIRST_5(head, f) FIRST_4(head, f) EIGHT_4(f)
#define FIRST_6(head, f) FIRST_5(head, f) EIGHT_5(f)
#define FIRST_7(head, f) FIRST_6(head, f) EIGHT_6(f)
#define FIRST_8(head, f) FIRST_7(head, f) EIGHT_7(f)
#define FIRST_9(head, f) FIRST_8(head, f) EIGHT_8(f)
#define FIRST_10(head, f) FIRST_9(head, f) EIGHT_9(f)
#define FIRST_11(head, f) FIRST_10(head, f) EIGHT_10(f)
#define FIRST_12(head, f) FIRST_11(head, f) EIGHT_11(f)
#define FIRST_13(head, f) FIRST_12(head, f) EIGHT_12(f)
#define FIRST_14(head, f) FIRST_13(head, f) EIGHT_13(f)
#define FIRST_15(head, f) FIRST_14(head, f) EIGHT_14(f)
#define FIRST_16(head, f) FIRST_15(head, f) EIGHT_15(f)

#define NAMES(i, j, k, l, m, n, o, p) \
  "%" #i ", %" #j ", %" #k ", %" #l ", %" #m ", %" #n ", %" #o ", %" #p
#define MORE_NAMES(...) ", " NAMES(__VA_ARGS__)
#define SUMS(i, j, k, l, m, n, o, p) \
  "+f"(d[i]), "+f"(d[j]), "+f"(d[k]), "+f"(d[l]), "+f"(d[m]), "+f"(d[n]), "+f"(d[o]), "+f"(d[p])
#define MORE_SUMS(...) , SUMS(__VA_ARGS__)

// A descriptor's upper half says that groups of eight rows are 1024 bytes apart, and swizzled.
// A kernel with shorter rows defines its own.
#ifndef ROW_LAYOUT
#define ROW_LAYOUT "0x40000040"
#endif
#define SET_UP(B, ADD, ...)                                                                 \
  "{ .reg .pred add; .reg .b64 a, b; setp.ne.b32 add, %" #ADD ", 0; mov.b64 b, {%" #B ", " \
  ROW_LAYOUT "};\n"
#define SET_UP_A(B, ADD, ALONG_N, A, ...) "mov.b64 a, {%" #A ", " ROW_LAYOUT "};\n"
#define FROM_SHARED(B, ADD, ALONG_N, ...) "}, a, b, add, 1, 1, 0, %" #ALONG_N "; }"
#define FROM_REGISTERS(B, ADD, ALONG_N, A0, A1, A2, A3, ...) \
  "}, {%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, b, add, 1, 1, %" #ALONG_N "; }"
#if BF16
#define WGMMA(N) "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 {"
#else
#define WGMMA(N) "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 {"
#endif

#define PRODUCTS(N, EIGHTS)                                                                        \
  template <int B_ALONG_N>                                                                         \
  __device__ __forceinline__ void start_product(float (&d)[N / 2], unsigned a, unsigned b,         \
                                                int add) {                                         \
    asm volatile(EIGHT_##EIGHTS(SET_UP) EIGHT_##EIGHTS(SET_UP_A) WGMMA(N)                          \
                     FIRST_##EIGHTS(NAMES, MORE_NAMES) EIGHT_##EIGHTS(FROM_SHARED)                 \
                 : FIRST_##EIGHTS(SUMS, MORE_SUMS)                                                 \
                 : "r"(b), "r"(add), "n"(B_ALONG_N), "r"(a));                                      \
  }                                                                                                \
  template <int B_ALONG_N>                                                                         \
  __device__ __forceinline__ void start_product(float (&d)[N / 2], const unsigned* a, unsigned b,  \
                                                int add) {                                         \
    asm volatile(EIGHT_##EIGHTS(SET_UP) WGMMA(N) FIRST_##EIGHTS(NAMES, MORE_NAMES)                 \
                     EIGHT_##EIGHTS(FROM_REGISTERS)                                                \
                 : FIRST_##EIGHTS(SUMS, MORE_SUMS)                                                 \
                 : "r"(b), "r"(add), "n"(B_ALONG_N), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));  \
  }

PRODUCTS(16, 1) PRODUCTS(32, 2) PRODUCTS(48, 3) PRODUCTS(64, 4)
PRODUCTS(80, 5) PRODUCTS(96, 6) PRODUCTS(112, 7) PRODUCTS(128, 8)
PRODUCTS(144, 9) PRODUCTS(160, 10) PRODUCTS(176, 11) PRODUCTS(192, 12)
PRODUCTS(208, 13) PRODUCTS(224, 14) PRODUCTS(240, 15) PRODUCTS(256, 16)
