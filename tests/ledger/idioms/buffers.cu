// However a buffer is spelled, an index into it is not one into a small local array.
#include <cuda/std/span>
#include <vector>

struct Blob { int count; float data[1]; };
struct Particle { float x, y, z, mass, charge; };

__global__ void open_kernel(float x[], int cols) { x[blockIdx.x * cols] = 0; }  // reported
void open(float x[], int rows, int cols) { open_kernel<<<rows, 1>>>(x, cols); }

__global__ void counts_kernel(int x[], int cols) { x[blockIdx.x * cols] = 0; }  // reported
void counts(int x[], int rows, int cols) { counts_kernel<<<rows, 1>>>(x, cols); }

__global__ void triples_kernel(float (*x)[3], int cols) { x[blockIdx.x * cols][0] = 0; }  // reported
void triples(float (*x)[3], int rows, int cols) { triples_kernel<<<rows, 1>>>(x, cols); }

__global__ void flexible_kernel(Blob* blob, int cols) { blob->data[blockIdx.x * cols] = 0; }  // reported
void flexible(Blob* blob, int rows, int cols) { flexible_kernel<<<rows, 1>>>(blob, cols); }

__global__ void span_kernel(cuda::std::span<float> x, int cols) { x[blockIdx.x * cols] = 0; }  // reported
void span(cuda::std::span<float> x, int rows, int cols) { span_kernel<<<rows, 1>>>(x, cols); }

__global__ void managed_kernel(float* x, int cols) { x[blockIdx.x * cols] = 0; }  // reported
void managed(std::vector<float, Managed<float>>& x, int rows, int cols) { managed_kernel<<<rows, 1>>>(x.data(), cols); }

__global__ void first_kernel(float* x, int cols) { x[blockIdx.x * cols] = 0; }  // reported
void first(std::vector<float, Managed<float>>& x, int rows, int cols) { first_kernel<<<rows, 1>>>(&x[0], cols); }

__global__ void mapped_kernel(float* x, int cols) { x[blockIdx.x * cols] = 0; }  // reported
void mapped(int rows, int cols) { mapped_kernel<<<rows, 1>>>((float*)malloc(sizeof(float) * rows * cols), cols); }

__global__ void structs_kernel(Particle* x, int cols) { x[blockIdx.x * cols].mass = 0; }  // reported
void structs(Particle* x, int rows, int cols) { structs_kernel<<<rows, 1>>>(x, cols); }

__global__ void backwards_kernel(float* end, int cols) {
  int row = blockIdx.x;
  end[-row * cols] = 0;  // reported
}
void backwards(float* end, int rows, int cols) { backwards_kernel<<<rows, 1>>>(end, cols); }

__global__ void between_kernel(const float* begin, const float* end, float* out) {
  int count = end - begin;  // reported
  for (int i = threadIdx.x; i < count; i += 256) out[i] = begin[i];
}
void between(const float* x, size_t count, float* out) { between_kernel<<<1, 256>>>(x, x + count, out); }

__global__ void tile_kernel(float* out, int cols) {
  __shared__ float tile[1024];
  tile[threadIdx.y * cols + threadIdx.x] = 0;  // safe
  out[0] = tile[0];
}
void tile(float* out, int cols) { tile_kernel<<<1, dim3(32, 32)>>>(out, cols); }

__global__ void one_kernel(Particle* x) {}
void chunks(Particle* x, int rows, int cols) {
  for (int row = 0; row < rows; ++row) one_kernel<<<1, 1>>>(x + row * cols);  // reported
}

__global__ void view_kernel(outside::View x, int cols) { x(blockIdx.x * cols) = 0; }  // reported
void view(outside::View x, int rows, int cols) { view_kernel<<<rows, 1>>>(x, cols); }

__global__ void offsets_kernel(int64_t* offsets, int cols) { offsets[blockIdx.x] = blockIdx.x * cols; }  // reported
void offsets(int64_t* x, int rows, int cols) { offsets_kernel<<<rows, 1>>>(x, cols); }
