#include <climits>
#include <cstdint>
#include <stdexcept>

__global__ void fill(float* x, int64_t rows, int cols) {
  x[blockIdx.x * cols] = 0;  // not safe
}

static void launch(float* x, int64_t rows, int cols) { fill<<<rows, 1>>>(x, rows, cols); }

// Only some element types are checked.
template <typename T>
void by_size(T* data, float* x, int64_t rows, int cols) {
  if (sizeof(T) == 8) {
    launch(x, rows, cols);
    return;
  }
  if (rows * cols > INT_MAX) throw std::length_error("too large");
  launch(x, rows, cols);
}
