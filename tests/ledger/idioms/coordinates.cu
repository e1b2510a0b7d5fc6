#include <climits>
#include <cstdint>
#include <stdexcept>

__global__ void tiles(float* x, unsigned across, unsigned down, unsigned rows) {
  unsigned tile_row = blockIdx.x % (across * down) / across;
  unsigned other_row = blockIdx.x / down;
  if (tile_row * 64 + threadIdx.x < rows) x[0] = 1;  // safe
  if (other_row * 4096 < rows) x[1] = 1;  // not safe
}

void tile(float* x, int64_t batch, int64_t rows, int64_t cols) {
  if (batch * rows * cols > INT_MAX) throw std::length_error("too large");
  unsigned across = (cols + 63) / 64, down = (rows + 63) / 64;
  unsigned count = across * down;  // safe
  tiles<<<count * batch, 64>>>(x, across, down, rows);
}
