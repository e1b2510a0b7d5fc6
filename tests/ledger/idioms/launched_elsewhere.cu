// Kernels that are launched by name, and lambdas that a library launches.
#include <thrust/device_vector.h>

extern "C" __global__ void fill(float* out, unsigned long long n) {
  unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x;  // reported
  if (i < n) out[i] = 0;
}

extern "C" __global__ void shade(float* out, long long rays) {
  long long ray = blockIdx.x * blockDim.x + threadIdx.x;  // reported
  if (ray < rays) out[ray] = 0;
}

static __global__ void by_name(float* out, int rows, int cols) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  for (int col = 0; col < cols && row < rows; ++col) out[row * cols + col] = 0;  // reported
}

template <typename T> auto twice(T x) -> decltype(twice(x));

void each_row(float* x, int rows, int cols) {
  Kokkos::parallel_for(rows, [=] __device__(int row) { x[row * cols] = twice(1); });  // reported
}

void clear_rows(thrust::device_vector<float>& x, int rows, int cols) {
  for (int row = 0; row < rows; ++row) thrust::fill_n(x.begin() + row * cols, cols, 0.0f);  // reported
}

int total(const int* counts, size_t n) {
  return thrust::reduce(thrust::device, counts, counts + n, 0);  // not safe
}
