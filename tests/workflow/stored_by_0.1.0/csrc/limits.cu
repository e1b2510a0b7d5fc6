// The kernels stride over whatever grid they get, so twins differ only in the launch.
#include <algorithm>
#include <cstdint>
#include <stdexcept>

__global__ void rows_on_y_kernel(const uint8_t* in, uint8_t* out, int64_t rows, int64_t cols) {
  for (int64_t row = blockIdx.y; row < rows; row += gridDim.y) {
    for (int64_t col = threadIdx.x; col < cols; col += blockDim.x) out[row * cols + col] = in[row * cols + col] + 1;
  }
}

__global__ void rows_on_z_kernel(const uint8_t* in, uint8_t* out, int64_t rows, int64_t cols) {
  for (int64_t row = blockIdx.z; row < rows; row += gridDim.z) {
    for (int64_t col = threadIdx.x; col < cols; col += blockDim.x) out[row * cols + col] = in[row * cols + col] + 1;
  }
}

__global__ void cells_on_x_kernel(const uint8_t* in, uint8_t* out, int64_t count) {
  for (int64_t i = blockIdx.x; i < count; i += gridDim.x) out[i] = in[i] + 1;
}

void rows_on_y(const uint8_t* in, uint8_t* out, int rows, int cols) {
  dim3 grid(1, rows);
  rows_on_y_kernel<<<grid, 256>>>(in, out, rows, cols);  // expect: grid-limit high
}

void rows_on_y_fixed(const uint8_t* in, uint8_t* out, int rows, int cols) {
  dim3 grid(1, std::min(rows, 65535));
  rows_on_y_kernel<<<grid, 256>>>(in, out, rows, cols);
}

// Each factor is within the limit.
void product_on_z(const uint8_t* in, uint8_t* out, int batches, int heads, int cols) {
  if (batches > 1024 || heads > 1024) throw std::invalid_argument("too many");
  dim3 grid;
  grid.z = batches * heads;
  rows_on_z_kernel<<<grid, 256>>>(in, out, batches * heads, cols);  // expect: grid-limit high
}

void product_on_z_fixed(const uint8_t* in, uint8_t* out, int batches, int heads, int cols) {
  if (batches > 1024 || heads > 1024) throw std::invalid_argument("too many");
  dim3 grid;
  grid.z = std::min(batches * heads, 65535);
  rows_on_z_kernel<<<grid, 256>>>(in, out, batches * heads, cols);
}

static dim3 tiles_on_y_grid(int rows) { return dim3(1, rows / 16 + 1); }
void tiles_on_y(const uint8_t* in, uint8_t* out, int rows, int cols) {
  rows_on_y_kernel<<<tiles_on_y_grid(rows), 256>>>(in, out, rows, cols);  // expect: grid-limit high
}

static dim3 tiles_on_y_fixed_grid(int rows) { return dim3(1, std::min(rows / 16 + 1, 65535)); }
void tiles_on_y_fixed(const uint8_t* in, uint8_t* out, int rows, int cols) {
  rows_on_y_kernel<<<tiles_on_y_fixed_grid(rows), 256>>>(in, out, rows, cols);
}

void wide_block(const uint8_t* in, uint8_t* out, int rows, int cols) {
  rows_on_y_kernel<<<1, cols>>>(in, out, rows, cols);  // expect: grid-limit high
}

void wide_block_fixed(const uint8_t* in, uint8_t* out, int rows, int cols) {
  rows_on_y_kernel<<<1, std::min(cols, 1024)>>>(in, out, rows, cols);
}

void cells_on_x(const uint8_t* in, uint8_t* out, int rows, int cols) {
  int64_t count = int64_t(rows) * cols;
  if (count > UINT32_MAX) throw std::invalid_argument("too many");
  cells_on_x_kernel<<<count, 1>>>(in, out, count);  // expect: grid-limit high
}

void cells_on_x_fixed(const uint8_t* in, uint8_t* out, int rows, int cols) {
  int64_t count = int64_t(rows) * cols;
  if (count > UINT32_MAX) throw std::invalid_argument("too many");
  cells_on_x_kernel<<<std::min<int64_t>(count, 65536), 1>>>(in, out, count);
}

// Near misses.
void checked_rows(const uint8_t* in, uint8_t* out, int rows, int cols) {
  if (rows > 65535) throw std::invalid_argument("too many");
  rows_on_y_kernel<<<dim3(1, rows), 256>>>(in, out, rows, cols);
}

void device_limit(const uint8_t* in, uint8_t* out, int rows, int cols) {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  rows_on_y_kernel<<<dim3(1, std::min(rows, properties.maxGridSize[1])), 256>>>(in, out, rows, cols);
}

void chunked_rows(const uint8_t* in, uint8_t* out, int rows, int cols) {
  for (int64_t row = 0; row < rows; row += 65535) {
    int64_t chunk = std::min<int64_t>(rows - row, 65535);
    rows_on_y_kernel<<<dim3(1, chunk), 256>>>(in + row * cols, out + row * cols, chunk, cols);
  }
}

// Too many threads for ROCm, which nothing in this project is built for.
void many_threads(const uint8_t* in, uint8_t* out, int rows) {
  cells_on_x_kernel<<<rows, 512>>>(in, out, rows);
}
