#include <climits>
#include <cstdint>

__device__ float within_int(float x) {
  if (x > INT_MAX / 2 || x < INT_MIN) return -100.0f;
  return x;
}

__global__ void neighbours(const float* where, const float* image, float* out, int64_t width, float last) {
  int clamped = floorf(within_int(where[threadIdx.x]));
  int loose = floorf(where[threadIdx.x]);
  int small = fminf(where[threadIdx.x], 4096.0f);
  int rounded = where[threadIdx.x] > INT_MAX - 1 ? 0.0f : where[threadIdx.x];
  int open = fminf(where[threadIdx.x], last);
  if (clamped + 1 < width) out[0] = 1;  // safe
  if (loose + 1 < width) out[1] = 1;  // not safe
  if (small * 1024 < width) out[2] = 1;  // safe
  if (rounded + 1 < width) out[3] = 1;  // not safe
  if (open * 1024 < width) out[4] = 1;  // not safe
}

void sample(const float* where, const float* image, float* out, int64_t width, float last) {
  neighbours<<<1, 32>>>(where, image, out, width, last);
}
