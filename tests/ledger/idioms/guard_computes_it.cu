#include <cstdint>

__global__ void pairs(float* x, int n) {
  for (int i = threadIdx.x; i * 2 + 1 < n; i += blockDim.x) {  // not safe
    x[2 * i + 1] = 0;  // not safe
  }
}

__global__ void few_pairs(float* x, int n) {
  int i = threadIdx.x;
  if (i * 2 + 1 < n) {  // safe
    x[2 * i + 1] = 0;  // safe
  }
}

void clear(float* x, int n) {
  pairs<<<1, 256>>>(x, n);
  few_pairs<<<1, 256>>>(x, n);
}
