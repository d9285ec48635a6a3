// Clusters of blocks, which reach each other's shared memory and share the copy engine's loads.
#pragma once

#include "hopper.cuh"

// The same address in another block of the cluster.
__device__ __forceinline__ unsigned in_block(unsigned address, unsigned rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

__device__ __forceinline__ void arrive_in_block(unsigned barrier, unsigned rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(barrier, rank))
               : "memory");
}

// Named barriers, for some of a block's warps. Number 0 is `__syncthreads`.
__device__ __forceinline__ void sync_threads(int name, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

__device__ __forceinline__ void signal_threads(int name, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

// Other blocks then see what this thread wrote.
__device__ __forceinline__ void arrive_at_cluster() {
  asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
}

// It does not wait for this thread's writes.
__device__ __forceinline__ void arrive_at_cluster_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

__device__ __forceinline__ void wait_for_cluster() {
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

// Loads a box, with zeros for what lies outside the tensor. If several blocks share it, it lands
// in each one whose rank is a bit of `blocks`, and counts on each one's barrier.
template <bool SHARED>
__device__ __forceinline__ void load_box(unsigned to, const TensorMap& map, int col, int row,
                                         int matrix, unsigned barrier, unsigned short blocks,
                                         unsigned long long policy) {
  if constexpr (SHARED)
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;"
                 ::"r"(to), "l"(&map), "r"(col), "r"(row), "r"(matrix), "r"(barrier), "h"(blocks),
                 "l"(policy)
                 : "memory");
  else
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
                 "l"(&map), "r"(col), "r"(row), "r"(matrix), "r"(barrier), "l"(policy)
                 : "memory");
}

// Stores the part of a box that lies inside the tensor.
__device__ __forceinline__ void store_box(const TensorMap& map, int col, int row, int matrix,
                                          unsigned from) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
               "cp.async.bulk.commit_group;" ::"l"(&map),
               "r"(col), "r"(row), "r"(matrix), "r"(from)
               : "memory");
}
