// On the host, HIP declares min and max for int alone.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <cstdint>

__global__ void fill_kernel(uint8_t* out, int64_t count) {
  // Device code has an overload for each type.
  int64_t end = min(count, int64_t(1) << 40);
  for (int64_t i = threadIdx.x; i < end; i += blockDim.x) out[i] = i % 251 + 1;
}

void bare_min(uint8_t* out, int64_t rows, int64_t cols) {
  int64_t threads = min(rows * cols, int64_t(256));  // expect: hip-minmax high
  fill_kernel<<<1, threads>>>(out, rows * cols);
}

void bare_min_fixed(uint8_t* out, int64_t rows, int64_t cols) {
  int64_t threads = std::min<int64_t>(rows * cols, int64_t(256));
  fill_kernel<<<1, threads>>>(out, rows * cols);
}

void global_max(uint8_t* out, int64_t rows, int64_t cols) {
  int64_t count = ::max(rows * cols, int64_t(1));  // expect: hip-minmax high
  fill_kernel<<<1, 256>>>(out, count);
}

void global_max_fixed(uint8_t* out, int64_t rows, int64_t cols) {
  int64_t count = std::max<int64_t>(rows * cols, int64_t(1));
  fill_kernel<<<1, 256>>>(out, count);
}

float truncated_float(float scale) {
  return max(scale, 0.5f);  // expect: hip-minmax medium
}

float truncated_float_fixed(float scale) {
  return std::max<float>(scale, 0.5f);
}

// Near misses. Nothing rewrites std::min in a project that is not built on torch.
void qualified_min(uint8_t* out, int64_t rows, int64_t cols) {
  fill_kernel<<<1, std::min(rows * cols, int64_t(256))>>>(out, rows * cols);
}

void int_operands(uint8_t* out, int cols) {
  int64_t threads = min(cols, 256);
  fill_kernel<<<1, threads>>>(out, cols);
}
