// Attention for a few queries, whose time goes into reading keys and values once.
//
// The queries that share a key head are the rows of one tile. A warp takes 16 of them, and
// WARP_KEYS of each step's keys. If tiles are too few to keep memory busy, their keys are split:
// among the CLUSTER blocks of a cluster, which add up their sums through shared memory, or into
// `parts`, which `attention_merge` adds up.
//
// It needs sm_90, and contiguous rows that start on 16-byte boundaries.
#include "attention_parts.cuh"
#include "cluster.cuh"
#include "warp_products.cuh"

constexpr int THREADS = 32 * ROW_WARPS * KEY_WARPS;
constexpr int ROWS = 16 * ROW_WARPS, STEP_KEYS = WARP_KEYS * KEY_WARPS, QUADS = DIM / 4;

// A thread copies 16 bytes of a row, and the block copies COPY_ROWS rows at once.
constexpr int PER_ROW = WIDTH > 128 ? 32 : WIDTH > 64 ? 16 : WIDTH > 32 ? 8 : WIDTH / 8;
constexpr int COPY_ROWS = THREADS / PER_ROW;
using Row = uint4[PER_ROW];

// A swizzle puts eight rows in different banks. Padding would too, but cp.async then moved only
// 40 GB/s into each SM.
__device__ __forceinline__ uint4* place(Row* rows, unsigned row, unsigned vector) {
  return &rows[row][vector ^ (PER_ROW < 8 ? row * PER_ROW / 8 % PER_ROW : row % 8)];
}

struct Stage {
  Row keys[STEP_KEYS], values[STEP_KEYS];
};

// Starts to copy the first `count` rows, whose places `row_at` gives. The others become zeros.
template <int COUNT, typename RowAt>
__device__ __forceinline__ void fetch(Row (&to)[COUNT], int count, RowAt row_at) {
  const int y = threadIdx.x / PER_ROW, x = threadIdx.x % PER_ROW * 8;
#pragma unroll
  for (int top = 0; top < COUNT; top += COPY_ROWS)
    if ((COUNT % COPY_ROWS == 0 || top + y < COUNT) && (PER_ROW * 8 == WIDTH || x < WIDTH)) {
      const bool inside = top + y < count && (DIM == WIDTH || x < DIM);
      copy_once_async(place(to, top + y, x / 8), row_at(top + y) + x, inside);
    }
}

// One warp's queries, and their sums over its share of the keys.
class Sums {
 public:
  __device__ Sums(Row* rows, float exp2_scale) : rows(rows), softmax(exp2_scale) {
#pragma unroll
    for (int d = 0; KEEPS_QUERIES && d < WIDTH / 16; ++d) load_queries(d);
  }

  __device__ void add(Row* keys, Row* values, int count) {
    float scores[WARP_KEYS / 2] = {}, shrink[2];
    unsigned operand[4];
#pragma unroll
    for (int d = 0; d < WIDTH / 16; ++d)
#pragma unroll
      for (int key = 0; key < WARP_KEYS; key += 16) {
        if (!KEEPS_QUERIES && key == 0) load_queries(d);
        load_four(operand, place(keys + key, lane % 8 + lane / 16 * 8, 2 * d + lane / 8 % 2));
        multiply(scores + key / 2, queries[d], operand);
        multiply(scores + key / 2 + 4, queries[d], operand + 2);
      }
    if (count < WARP_KEYS)
#pragma unroll
      for (int i = 0; i < WARP_KEYS / 2; ++i)
        if (column_of(i) + lane % 4 * 2 >= count) scores[i] = __int_as_float(0xff800000);
    if (softmax.add(scores, shrink))
#pragma unroll
      for (int i = 0; i < WIDTH / 2; ++i) sums[i] *= shrink[row_of(i)];
#pragma unroll
    for (int key = 0; key < WARP_KEYS; key += 16) {
      unsigned weights[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        weights[i] = round_pair(scores[key / 2 + 2 * i], scores[key / 2 + 2 * i + 1]);
#pragma unroll
      for (int d = 0; d < WIDTH; d += 16) {
        load_four_transposed(operand, place(values + key, lane % 16, d / 8 + lane / 16));
        multiply(sums + d / 2, weights, operand);
        multiply(sums + d / 2 + 4, weights, operand + 2);
      }
    }
  }

  __device__ void store(Part* parts, int count) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float total = softmax.total_of(row);
      if (lane / 4 + 8 * row >= count) continue;
      Part& part = parts[lane / 4 + 8 * row];
#pragma unroll
      for (int i = 2 * row; i < WIDTH / 2; i += 4)
        reinterpret_cast<float2&>(part.sums[column_of(i) + lane % 4 * 2]) = {sums[i], sums[i + 1]};
      if (lane % 4 == 0) reinterpret_cast<float2&>(part.peak) = {softmax.peak_of(row), total};
    }
  }

 private:
  static constexpr bool KEEPS_QUERIES = WIDTH <= 128;  // wider sums need the registers

  __device__ void load_queries(int d) {
    load_four(queries[d], place(rows, lane % 16, 2 * d + lane / 16));
  }

  Row* const rows;
  const int lane = threadIdx.x % 32;
  Softmax softmax;
  unsigned queries[WIDTH / 16][4];
  float sums[WIDTH / 2] = {};
};

__device__ __forceinline__ void add_from_block(Quad& quad, const Part& part, int column, int rank) {
  if (CLUSTER == 1) return quad.add(part, column);
  float4 sums;
  float peak, total;
  asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(sums.x), "=f"(sums.y), "=f"(sums.z), "=f"(sums.w)
               : "r"(in_block(shared_address(part.sums + column), rank)));
  asm volatile("ld.shared::cluster.v2.f32 {%0, %1}, [%2];"
               : "=f"(peak), "=f"(total)
               : "r"(in_block(shared_address(&part.peak), rank)));
  quad.add(sums, peak, total);
}

// A block takes `share` keys. `scratch` has `parts` parts for each query, unless there is only one.
extern "C" __global__ void __launch_bounds__(THREADS)
#if CLUSTER > 1
    __cluster_dims__(CLUSTER, 1, 1)
#endif
    attention_decoding(const Element* q, const Element* k, const Element* v, Element* out,
                       Part* scratch, Stride q_batch, Stride q_head, Stride q_row, Stride k_batch,
                       Stride k_head, Stride k_row, Stride v_batch, Stride v_head, Stride v_row,
                       Stride out_head, Stride out_row, unsigned key_heads, unsigned sharing,
                       unsigned q_len, int k_len, int share, unsigned parts,
                       float exp2_scale) {
  extern __shared__ __align__(128) unsigned char memory[];
  auto& queries = *reinterpret_cast<Row(*)[ROWS]>(memory);
  Stage* stages = reinterpret_cast<Stage*>(memory + sizeof(queries));
  if (parts > 1) asm volatile("griddepcontrol.launch_dependents;");

  const unsigned splits = parts * CLUSTER, tile = blockIdx.x / splits, split = blockIdx.x % splits;
  const unsigned batch = tile / key_heads, key_head = tile % key_heads;
  const int first = split * share, count = min(share, k_len - first), rows = sharing * q_len;
  k += batch * k_batch + key_head * k_head + first * k_row;
  v += batch * v_batch + key_head * v_head + first * v_row;
  auto fetch_step = [&](Stage& stage, int left) {
    if (left < count) {
      fetch(stage.keys, count - left, [&](int row) { return k + (left + row) * k_row; });
      fetch(stage.values, count - left, [&](int row) { return v + (left + row) * v_row; });
    }
  };
  fetch_step(stages[0], 0);
  fetch(queries, rows, [&](unsigned row) {
    return q + batch * q_batch + (key_head * sharing + row / q_len) * q_head + row % q_len * q_row;
  });
  commit_copies();
#pragma unroll 1
  for (int stage = 1; stage < STAGES - 1; ++stage)
    fetch_step(stages[stage], stage * STEP_KEYS), commit_copies();
  wait_for_copies<STAGES - 2>();
  __syncthreads();

  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int top = warp / KEY_WARPS * 16, own = warp % KEY_WARPS * WARP_KEYS;
  Sums sums(queries + top, exp2_scale);
#pragma unroll 1
  for (int left = 0, stage = 0, spare = STAGES - 1; left < count; left += STEP_KEYS) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();  // this stage has landed, and every warp is done with the spare one
    fetch_step(stages[spare], left + (STAGES - 1) * STEP_KEYS), commit_copies();
    if (left + own < count && top < rows)
      sums.add(stages[stage].keys + own, stages[stage].values + own, count - left - own);
    spare = stage, stage = stage + 1 < STAGES ? stage + 1 : 0;
  }
  __syncthreads();

  auto* of_warps = reinterpret_cast<Part(*)[ROWS]>(stages);
  sums.store(of_warps[warp % KEY_WARPS] + top, rows - top);
  if (CLUSTER > 1)
    __syncwarp(), arrive_at_cluster(), wait_for_cluster();
  else
    __syncthreads();

  // With few rows there are threads to spare, so several lanes share the blocks that they read.
  constexpr int LANES = ROW_WARPS > 1 ? 1 : CLUSTER < 4 ? CLUSTER : 4;
  const int quads = rows * QUADS;
  out += Stride(batch) * key_heads * rows * DIM;
  for (int start = (warp * CLUSTER + split % CLUSTER) * 32 / LANES; start < quads;
       start += CLUSTER * THREADS / LANES) {
    const unsigned at = min(start + lane / LANES, quads - 1);
    const unsigned row = at / QUADS, column = at % QUADS * 4;
    Quad quad;
#pragma unroll
    for (int rank = 0; rank < CLUSTER; rank += LANES)
#pragma unroll
      for (int i = 0; i < KEY_WARPS; ++i)
        add_from_block(quad, of_warps[i][row], column, rank + lane % LANES);
    quad.add_across_lanes<LANES>();
    if (lane % LANES || start + lane / LANES >= quads) continue;
    const unsigned head = key_head * sharing + row / q_len;
    if (parts > 1)
      quad.store(scratch[(Stride(tile) * rows + row) * parts + split / CLUSTER], column);
    else
      quad.store(out + head * out_head + row % q_len * out_row, column);
  }
  // A block's shared memory must outlast the others' reads.
  if (CLUSTER > 1) __syncwarp(), arrive_at_cluster_relaxed(), wait_for_cluster();
}
