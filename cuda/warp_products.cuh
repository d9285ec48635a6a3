// Products that one warp makes from its registers (mma.sync), and the loads that feed them.
// It needs sm_80. The macro BF16 chooses between bf16 and fp16.
#pragma once

#include "async_copy.cuh"

#if BF16
#define OPERAND_TYPES "bf16.bf16"
#else
#define OPERAND_TYPES "f16.f16"
#endif

// Four 8 x 8 matrices; each lane gives the address of one row.
__device__ __forceinline__ void load_four(unsigned (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row)));
}

__device__ __forceinline__ void load_four_transposed(unsigned (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row)));
}

// d += a (16 x 16) @ b (16 x 8). A lane holds two columns of row lane / 4 in d[0] and d[1], and
// of the row 8 below in d[2] and d[3].
__device__ __forceinline__ void multiply(float* d, const unsigned (&a)[4], const unsigned* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32." OPERAND_TYPES
      ".f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
