#include <torch/extension.h>

__global__ void whole_blocks(float* out) {
  int index = blockIdx.x * 256 + threadIdx.x;  // safe
  out[index] = 0;
}

__global__ void uneven_blocks(float* out) {
  int index = blockIdx.x * 384 + threadIdx.x;  // not safe
  out[index] = 0;
}

void rounded_up(float* out, int rows, int cols) {
  TORCH_CHECK((int64_t)rows * cols <= INT_MAX);
  whole_blocks<<<((int64_t)cols * rows + 255) / 256, 256>>>(out);
  uneven_blocks<<<((int64_t)cols * rows + 383) / 384, 384>>>(out);
}

__global__ void of_a_narrow_value(float* out, int64_t width) {
  int index = elsewhere::position();  // not safe
  int row = index / width;  // safe
  out[row] = 0;
}

__global__ void narrow_on_one_path(float* out, bool small) {
  int64_t count = elsewhere::count();
  int64_t chosen = small ? (int)count : count;
  int half = chosen / 2;  // not safe
  out[half] = 0;
}

void unknown_values(float* out, int64_t width, bool small) {
  of_a_narrow_value<<<1, 1>>>(out, width);
  narrow_on_one_path<<<1, 1>>>(out, small);
}

__global__ void use(int count);

void all_extents_but_one(at::Tensor x, int64_t dim) {
  TORCH_CHECK(x.numel() <= INT_MAX);
  int64_t others = 1;
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (axis != dim) others *= x.size(axis);
  }
  use<<<1, 1>>>((int)others);  // safe
}

constexpr int threads() { return 256; }
constexpr int twice(int n) { return 2 * n; }
constexpr int kBase = 4;
template <int N, int M> __global__ void by_called_constants(float* x) { x[blockIdx.x * N * M] = 0; }  // safe
void calls_as_template_arguments(float* x) { by_called_constants<threads(), twice(kBase)><<<1000, 1>>>(x); }

__global__ void backwards(float* x, int count, int step) {
  if (step < 0) x += step * (1 - count);  // reported
  x[long(threadIdx.x) * step] = 0;
}
void a_negative_stride(float* x, int count, int step) { backwards<<<1, 32>>>(x, count, step); }

namespace big { using offset = long; }
namespace small { using offset = int; }
using namespace small;
constexpr long kUnit = 1, kMostCells = 1000000;
__global__ void by_a_namespace(float* x, int cols) { x[offset(blockIdx.x) * cols] = 0; }  // reported
void the_namespace_that_is_used(float* x, int rows, int cols) { by_a_namespace<<<rows, 1>>>(x, cols); }
__global__ void below_a_second_constant(float* x, int cols) { x[blockIdx.x * cols] = 0; }  // safe
void two_constants_in_one_declaration(float* x, int rows, int cols) {
  if (long(rows) * cols <= kMostCells) below_a_second_constant<<<rows, 1>>>(x, cols);
}

__global__ void one_each(float* x) { x[threadIdx.x] = 0; }
void a_grid_that_has_wrapped(float* x, int count) {
  int blocks = (count + 511) / 512;  // not safe
  one_each<<<blocks, 512>>>(x);  // not safe
}

__global__ void through_a_reference(float* x, int cols) {
  const int& row = blockIdx.x;
  x[row * cols] = 0;  // reported
}
void a_reference_takes_its_own_type(float* x, int rows, int cols) {
  if (long(rows) * cols < 4000000000) through_a_reference<<<rows, 1>>>(x, cols);
}

__global__ void skip_back(const int* jumps, int width, float* x) {
  int jump = jumps[0];
  if (jump < 0) x[-jump * width] = 0;  // not safe
}
void run_skip_back(const int* jumps, int width, float* x) { skip_back<<<1, 1>>>(jumps, width, x); }

__global__ void into_assembly(const float* x, float* out, int cols) {
  asm volatile("ld.global.f32 %0, [%1];" : "=f"(out[0]) : "l"(x + blockIdx.x * cols) : "memory");  // reported
  int lane = 0;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  out[lane * cols] = 0;  // not safe
}
void run_into_assembly(const float* x, float* out, int rows, int cols) { into_assembly<<<rows, 1>>>(x, out, cols); }

struct Pair {
  int x, y;
  __device__ Pair operator*(int by) const { return {x * by, y}; }  // reported
};
__device__ Pair operator<<(Pair pair, int by);
__global__ void through_operators(float* x, int cols) {
  int2 corner = make_int2(blockIdx.x, 0) * cols;  // reported
  x[corner.x] = x[(Pair{int(blockIdx.x), 0} * cols).x];
  x[(Pair{1, 1} << cols).x * 4] = 0;  // not safe
}
void run_through_operators(float* x, int rows, int cols) { through_operators<<<rows, 1>>>(x, cols); }
