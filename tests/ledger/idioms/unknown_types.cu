// Arithmetic that goes through types and helpers that the tree does not define, or that are not followed.

__global__ void of_elements(float* x, lib::Span<int> a, lib::Span<int> b) {
  x[a[threadIdx.x] * b[0]] = 0;  // not safe
}

__global__ void of_results(float* x, lib::View view) {
  auto offset = lib::row(view) * lib::pitch(view);  // not safe
  x[offset] = 0;
}

template <class Number>
__global__ void of_a_parameter(float* x, const Number* a, const Number* b, size_t base) {
  *(x + a[0] * b[0] / 2) = 0;   // not safe
  Number offset = a[1] * b[1];
  x[offset + base] = 0;  // not safe
}

__global__ void kept_in_one(float* x, size_t width) {
  lib::Row offset = width * blockIdx.x;  // not safe
  x[offset] = 0;
}

__global__ void swizzled(float* x, int width) {
  x[(blockIdx.x * width) ^ 1] = 0;  // reported
}

struct Cursor {
  float* at;
  int pitch;
};

__device__ Cursor operator+(Cursor cursor, int rows) {
  return {cursor.at + rows * cursor.pitch, cursor.pitch};  // not safe
}

void through_a_helper(float* x, int rows, int width) {
  const size_t bytes = lib::align(rows * width);  // reported
  cudaMemset(x, 0, bytes);
  swizzled<<<rows, 1>>>(x, width);
}
