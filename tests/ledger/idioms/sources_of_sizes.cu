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
