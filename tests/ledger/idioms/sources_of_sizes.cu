// A size that starts as a small constant need not stay one.
#include <istream>

static int configured_cols = 16;
static int fixed_cols = 16;
void configure(int cols) { configured_cols = cols; }

__global__ void configured_kernel(float* x, int cols) { x[blockIdx.y * cols] = 0; }  // reported
void configured(float* x, int rows) { configured_kernel<<<dim3(1, rows), 1>>>(x, configured_cols); }

__global__ void fixed_kernel(float* x, int cols) { x[blockIdx.y * cols] = 0; }  // safe
void fixed(float* x, int rows) { fixed_kernel<<<dim3(1, rows), 1>>>(x, fixed_cols); }

__global__ void parsed_kernel(float* x, int cols) { x[blockIdx.x * cols] = 0; }  // reported
void parsed(float* x, const char* text) {
  int side = atoi(text);
  parsed_kernel<<<side, 1>>>(x, side);
}

__global__ void streamed_kernel(float* x, int cols) { x[blockIdx.x * cols] = 0; }  // reported
void streamed(float* x, std::istream& in) {
  int rows = 0, cols = 0;
  in >> rows >> cols;
  streamed_kernel<<<rows, 1>>>(x, cols);
}

__global__ void asked_kernel(float* x, int cols) { x[blockIdx.x * cols] = 0; }  // not safe
void asked(float* x, Reader& reader) {
  int rows = 1, cols = 1;
  reader.read_shape(rows, cols);
  asked_kernel<<<rows, 1>>>(x, cols);
}

__global__ void loaded_kernel(float* x, int cols) { x[blockIdx.x * cols] = 0; }  // not safe
struct Image {
  int rows, cols;
  Image() : rows(0), cols(0) {}
  void load(const char* path);
};
void loaded(float* x, const char* path) {
  Image image;
  image.load(path);
  loaded_kernel<<<image.rows, 1>>>(x, image.cols);
}

__global__ void volume_kernel(float* x, dim3 size) { x[(blockIdx.y * size.y + blockIdx.x) * size.x] = 0; }  // reported
void volume(float* x, dim3 size) { volume_kernel<<<dim3(size.y, size.z), 1>>>(x, size); }

struct Grid { uint3 cells; unsigned gates; };
typedef int extent_t;
void allocate(float** x, Grid grid, extent_t rows, extent_t cols) {
  cudaMalloc(x, size_t(grid.cells.x * grid.cells.y * grid.gates));  // reported
}
void allocate_rows(float** x, extent_t rows, extent_t cols) {
  cudaMalloc(x, rows * cols * sizeof(float));  // reported
}

void amplitudes(float* state, unsigned qubits) {
  uint64_t count = 1 << qubits;  // reported
  cudaMemset(state, 0, count * sizeof(float));
}

__global__ void flat_kernel(float* x, size_t count) {}
void flat(float* x, const std::vector<int>& dims) {
  int count = 1;
  for (int dim : dims) count *= dim;  // reported
  flat_kernel<<<(count + 255) / 256, 256>>>(x, count);
}

#ifdef WIDE_INDICES
typedef int64_t position_t;
#else
typedef int position_t;
#endif
__global__ void by_default_kernel(float* x, position_t cols) { x[blockIdx.x * cols] = 0; }  // reported
void by_default(float* x, position_t rows, position_t cols) { by_default_kernel<<<rows, 1>>>(x, cols); }

__constant__ Grid settings[1];
__global__ void gates_kernel(float* x, int gate) { x[gate * settings->cells.z] = 0; }  // reported
void gates(float* x, int gate) { gates_kernel<<<1, 1>>>(x, gate); }

__global__ void square_kernel(float* x, size_t n) {
  size_t i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;  // reported
  if (i < n) x[i] = 0;
}
void square(float* x, size_t n) {
  size_t side = ceil(sqrt(n / 512 + 1));
  square_kernel<<<dim3(side, n / 512 / side + 1), 512>>>(x, n);
}
