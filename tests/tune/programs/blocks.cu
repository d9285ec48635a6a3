#ifndef ITEMS
#define ITEMS 1
#endif

__global__ void flat(const float* x, float* out) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    out[at] = 2 * x[at];
}

__global__ void image(const float* x, float* out, int n) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    out[row * n + column] = 2 * x[row * n + column];
}

__global__ void runs(const float* x, float* out) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * ITEMS;
    for (int item = 0; item < ITEMS; item++) out[first + item] = 2 * x[first + item];
}

__global__ void __launch_bounds__(32) bounded(const float* x, float* out) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    out[at] = 2 * x[at];
}

__global__ void reversed(const float* x, float* out) {
    int first = blockIdx.x * blockDim.x;
    out[first + threadIdx.x] = x[first + blockDim.x - 1 - threadIdx.x];
}
