#include "common.h"
#include "each.cuh"
#include "rows.cuh"

__global__ void fill_kernel(float* out, int cols) {
  int row = blockIdx.x;
  out[row * cols + threadIdx.x] = 0;
}

__global__ void pad_kernel(float* out, int cols) {
#ifdef PAD_FIRST
  OFFSET_T row = blockIdx.x;
#else
  int64_t row = blockIdx.x;
#endif
  out[row * cols] = 0;
}

struct Clear {
  float* out;
  int cols;
  template <class Row>
  __device__ void operator()(Row row) const { out[row * cols] = 0; }
};

void launch_fill(float* out, int rows, int cols) {
  fill_kernel<<<rows, 256>>>(out, cols);
}

void launch_scale(float* out, int rows, int cols) {
  scale_kernel<<<rows, 256>>>(out, cols);
}

void launch_copy(float* out, int rows, int cols) {
  copy_kernel<<<rows, 1>>>(out, Layout{cols});
}

void launch_clear(float* out, int rows, int cols) {
  for_each_row(rows, Clear{out, cols});
}

void launch_pad(float* out, int rows, int cols) {
  pad_kernel<<<rows, 1>>>(out, cols);
}
