// The same arithmetic, with less and less reason to believe that it wraps.
#include <cstdint>

__global__ void launched_elsewhere(const uint8_t* in, uint8_t* out, int cols) {
  int row = blockIdx.x;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) {
    int64_t offset = row * cols + col;  // expect: index-overflow medium
    out[offset] = in[offset] + 1;
  }
}

__global__ void launched_elsewhere_fixed(const uint8_t* in, uint8_t* out, int cols) {
  int row = blockIdx.x;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) {
    int64_t offset = int64_t(row) * cols + col;
    out[offset] = in[offset] + 1;
  }
}

static __global__ void never_launched_kernel(uint8_t* out, int cols) {
  int row = blockIdx.x;
  out[row * cols] = 1;  // expect: index-overflow low
}

// One extent of 2^30.
__global__ void extreme_extent_kernel(uint8_t* out) {
  int row = blockIdx.x;
  out[row * 2] = 1;  // expect: index-overflow low
}
void extreme_extent(uint8_t* out, int rows) {
  extreme_extent_kernel<<<rows, 1>>>(out);
}

// 2^31 records of 128 bytes are more than a GPU holds.
struct Record {
  double fields[16];
};
__global__ void too_much_memory_kernel(Record* out, int cols) {
  int row = blockIdx.x;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) {
    out[row * cols + col].fields[0] = 1;  // expect: index-overflow low
  }
}
void too_much_memory(Record* out, int rows, int cols) {
  too_much_memory_kernel<<<rows, 256>>>(out, cols);
}
