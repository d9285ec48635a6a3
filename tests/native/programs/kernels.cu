extern "C" __global__ void plain(float* x, int n) {
  if (threadIdx.x < n) x[threadIdx.x] *= 2;
}
template <class T>
__global__ void scale(T* x, int factor) {
  x[threadIdx.x] *= factor;
}
template __global__ void scale<double>(double*, int);

#define KERNEL(name) \
  extern "C" __global__ void name(int* x, int n) { *x = n; }
KERNEL(extended) KERNEL(node) KERNEL(unlisted) KERNEL(threaded) KERNEL(miscounted)
KERNEL(unused) KERNEL(gemm)
#line 846
KERNEL(forked)
