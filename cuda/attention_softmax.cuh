// The online softmax, on scores as the tensor cores leave them in registers.
#pragma once

// A thread holds pairs of columns, 8 apart, in two rows, 8 apart. Four lanes share those rows.
__device__ constexpr int row_of(int i) { return i / 2 % 2; }
__device__ constexpr int column_of(int i) { return i / 4 * 8 + i % 2; }

__device__ __forceinline__ float exp2_fast(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// A query whose scores are all -inf gets zeros, as in PyTorch.
__device__ __forceinline__ float inverse_of(float total) {
  return total == 0 ? 0 : __fdividef(1, total);
}

// A maximum starts here, not at -inf, so that a block of -inf scores gives 0 and not NaN.
constexpr float LOWEST = -3.0e38f;

class Softmax {
 public:
  __device__ Softmax(float exp2_scale) : scale(exp2_scale) {}

  // Turns a tile's first scores into weights.
  template <int COUNT>
  __device__ void start(float (&scores)[COUNT]) {
#pragma unroll
    for (int row = 0; row < 2; ++row)
      peak[row] = fmaxf(highest(scores, row), LOWEST), total[row] = 0;
    weigh(scores);
  }

  // Does so for later ones. Returns whether earlier sums must now be multiplied by `shrink`.
  template <int COUNT>
  __device__ bool add(float (&scores)[COUNT], float (&shrink)[2]) {
    const bool has_grown = may_overflow(scores);
    if (has_grown) {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const float new_peak = fmaxf(highest(scores, row), peak[row]);
        shrink[row] = exp2_fast(peak[row] - new_peak);
        peak[row] = new_peak, total[row] *= shrink[row];
      }
    }
    weigh(scores);
    return has_grown;
  }

  __device__ float peak_of(int row) const { return peak[row]; }

  __device__ float total_of(int row) const {
    const float sum = total[row] + __shfl_xor_sync(~0u, total[row], 1);
    return sum + __shfl_xor_sync(~0u, sum, 2);
  }

  __device__ float inverse_total(int row) const { return inverse_of(total_of(row)); }

 private:
  // An old maximum serves until a weight would pass 2^SLACK, which fp16 holds with ease.
  static constexpr float SLACK = 8;

  // Positive floats are ordered like integers, and Hopper takes the largest of three integers in
  // one instruction. So this finds the largest of the scores and 0 in half the time.
  template <int COUNT>
  __device__ bool may_overflow(const float (&scores)[COUNT]) const {
    int most[4] = {};
#pragma unroll
    for (int i = 0; i < COUNT; i += 2)
      most[i / 2 % 4] =
          __vimax3_s32(most[i / 2 % 4], __float_as_int(scores[i]), __float_as_int(scores[i + 1]));
    const float upper = fmaf(__int_as_float(max(most[0], most[2])), scale, -peak[0]);
    const float lower = fmaf(__int_as_float(max(most[1], most[3])), scale, -peak[1]);
    return __any_sync(~0u, !(upper <= SLACK && lower <= SLACK));
  }

  template <int COUNT>
  __device__ float highest(const float (&scores)[COUNT], int row) const {
    float even = scores[2 * row], odd = scores[2 * row + 1];
#pragma unroll
    for (int i = 2 * row + 4; i < COUNT; i += 4)
      even = fmaxf(even, scores[i]), odd = fmaxf(odd, scores[i + 1]);
    float most = fmaxf(even, odd) * scale;
    most = fmaxf(most, __shfl_xor_sync(~0u, most, 1));
    return fmaxf(most, __shfl_xor_sync(~0u, most, 2));
  }

  template <int COUNT>
  __device__ void weigh(float (&scores)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      scores[i] = exp2_fast(fmaf(scores[i], scale, -peak[row_of(i)]));
      total[row_of(i)] += scores[i];
    }
  }

  const float scale;
  float peak[2] = {LOWEST, LOWEST};
  float total[2] = {};  // each lane has its own part of a row's total
};
