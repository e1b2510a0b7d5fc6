// Takes its types from the file that includes it.
__global__ void scale_kernel(float* out, int cols) {
  row_t row = blockIdx.x;
  out[row * cols + threadIdx.x] *= 2;
}

__global__ void copy_kernel(float* out, Layout layout) {
  out[layout.start(blockIdx.x)] = 1;
}
