// One `wgmma` of 64 x BLOCK_N x 16, for any BLOCK_N that is a multiple of 8.
#pragma once

// The instruction names each of its BLOCK_N / 2 sums. These are their numbers as operands.
#define UP_TO_8(FIRST, NEXT) FIRST(3, 4, 5, 6)
#define UP_TO_16(FIRST, NEXT) UP_TO_8(FIRST, NEXT) NEXT(7, 8, 9, 10)
#define UP_TO_24(FIRST, NEXT) UP_TO_16(FIRST, NEXT) NEXT(11, 12, 13, 14)
#define UP_TO_32(FIRST, NEXT) UP_TO_24(FIRST, NEXT) NEXT(15, 16, 17, 18)
#define UP_TO_40(FIRST, NEXT) UP_TO_32(FIRST, NEXT) NEXT(19, 20, 21, 22)
#define UP_TO_48(FIRST, NEXT) UP_TO_40(FIRST, NEXT) NEXT(23, 24, 25, 26)
#define UP_TO_56(FIRST, NEXT) UP_TO_48(FIRST, NEXT) NEXT(27, 28, 29, 30)
#define UP_TO_64(FIRST, NEXT) UP_TO_56(FIRST, NEXT) NEXT(31, 32, 33, 34)
#define UP_TO_72(FIRST, NEXT) UP_TO_64(FIRST, NEXT) NEXT(35, 36, 37, 38)
#define UP_TO_80(FIRST, NEXT) UP_TO_72(FIRST, NEXT) NEXT(39, 40, 41, 42)
#define UP_TO_88(FIRST, NEXT) UP_TO_80(FIRST, NEXT) NEXT(43, 44, 45, 46)
#define UP_TO_96(FIRST, NEXT) UP_TO_88(FIRST, NEXT) NEXT(47, 48, 49, 50)
#define UP_TO_104(FIRST, NEXT) UP_TO_96(FIRST, NEXT) NEXT(51, 52, 53, 54)
#define UP_TO_112(FIRST, NEXT) UP_TO_104(FIRST, NEXT) NEXT(55, 56, 57, 58)
#define UP_TO_120(FIRST, NEXT) UP_TO_112(FIRST, NEXT) NEXT(59, 60, 61, 62)
#define UP_TO_128(FIRST, NEXT) UP_TO_120(FIRST, NEXT) NEXT(63, 64, 65, 66)
#define UP_TO_136(FIRST, NEXT) UP_TO_128(FIRST, NEXT) NEXT(67, 68, 69, 70)
#define UP_TO_144(FIRST, NEXT) UP_TO_136(FIRST, NEXT) NEXT(71, 72, 73, 74)
#define UP_TO_152(FIRST, NEXT) UP_TO_144(FIRST, NEXT) NEXT(75, 76, 77, 78)
#define UP_TO_160(FIRST, NEXT) UP_TO_152(FIRST, NEXT) NEXT(79, 80, 81, 82)
#define UP_TO_168(FIRST, NEXT) UP_TO_160(FIRST, NEXT) NEXT(83, 84, 85, 86)
#define UP_TO_176(FIRST, NEXT) UP_TO_168(FIRST, NEXT) NEXT(87, 88, 89, 90)
#define UP_TO_184(FIRST, NEXT) UP_TO_176(FIRST, NEXT) NEXT(91, 92, 93, 94)
#define UP_TO_192(FIRST, NEXT) UP_TO_184(FIRST, NEXT) NEXT(95, 96, 97, 98)
#define UP_TO_200(FIRST, NEXT) UP_TO_192(FIRST, NEXT) NEXT(99, 100, 101, 102)
#define UP_TO_208(FIRST, NEXT) UP_TO_200(FIRST, NEXT) NEXT(103, 104, 105, 106)
#define UP_TO_216(FIRST, NEXT) UP_TO_208(FIRST, NEXT) NEXT(107, 108, 109, 110)
#define UP_TO_224(FIRST, NEXT) UP_TO_216(FIRST, NEXT) NEXT(111, 112, 113, 114)
#define UP_TO_232(FIRST, NEXT) UP_TO_224(FIRST, NEXT) NEXT(115, 116, 117, 118)
#define UP_TO_240(FIRST, NEXT) UP_TO_232(FIRST, NEXT) NEXT(119, 120, 121, 122)
#define UP_TO_248(FIRST, NEXT) UP_TO_240(FIRST, NEXT) NEXT(123, 124, 125, 126)
#define UP_TO_256(FIRST, NEXT) UP_TO_248(FIRST, NEXT) NEXT(127, 128, 129, 130)

#define PASTE(a, b) a##b
#define UP_TO(width) PASTE(UP_TO_, width)
#define QUOTE(x) #x
#define TEXT(x) QUOTE(x)
#define FIRST_NAMES(p, q, r, s) "%" #p ", %" #q ", %" #r ", %" #s
#define NEXT_NAMES(p, q, r, s) ", " FIRST_NAMES(p, q, r, s)
#define FOUR_SUMS(p, q, r, s) , "+f"(d[p - 3]), "+f"(d[q - 3]), "+f"(d[r - 3]), "+f"(d[s - 3])

// Starts d = x @ y.T, plus d if `add`. An operand is transposed if its rows do not run along k.
// A descriptor's upper half says that groups of eight rows are 1024 bytes apart, and swizzled.
__device__ __forceinline__ void start_slab(float (&d)[BLOCK_N / 2], unsigned x, unsigned y,
                                           int add) {
  asm volatile("{.reg .pred add; .reg .b64 x, y; setp.ne.b32 add, %2, 0;"
               "mov.b64 x, {%0, 0x40000040}; mov.b64 y, {%1, 0x40000040};"
               "wgmma.mma_async.sync.aligned.m64n" TEXT(BLOCK_N) "k16.f32." TYPE "." TYPE
               " {" UP_TO(BLOCK_N)(FIRST_NAMES, NEXT_NAMES) "}, x, y, add, 1, 1, "
               TEXT(X_TRANSPOSED) ", " TEXT(Y_TRANSPOSED) ";}"
               : "+r"(x), "+r"(y), "+r"(add) UP_TO(BLOCK_N)(FOUR_SUMS, FOUR_SUMS));
}
