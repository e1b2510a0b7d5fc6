#include <ATen/ATen.h>
#include <blas_types.h>

__global__ void by_rows(float* x, blas_int cols) {
  blas_int row = blockIdx.x;
  x[row * cols] = 0;  // reported
}
void rows_of_an_undefined_type(float* x, blas_int rows, blas_int cols) { by_rows<<<rows, 1>>>(x, cols); }

__global__ void by_wide_rows(float* x, blas_int64 cols) {
  blas_int64 row = blockIdx.x;
  x[row * cols] = 0;  // not safe
}
void rows_of_a_wide_type(float* x, blas_int64 rows, blas_int64 cols) { by_wide_rows<<<rows, 1>>>(x, cols); }

__global__ void by_groups(float* x, int each) { x[blockIdx.x * (size_t)each] = 0; }
void count_by_a_free_function(at::Tensor x, int groups) {
  int each = at::numel(x) / groups;  // reported
  by_groups<<<groups, 1>>>(x.data_ptr<float>(), each);
}

struct Problem { int batch; int length; int width; };
bool read_problem(const char* text, Problem* found);
__global__ void by_problem(float* x, int length, int width) {
  x[(blockIdx.y * length + blockIdx.x) * width] = 0;  // reported
}
void sizes_filled_in_elsewhere(float* x, const char* text) {
  Problem problem = {};
  read_problem(text, &problem);
  by_problem<<<dim3(problem.length, problem.batch), 1>>>(x, problem.length, problem.width);
}

__global__ void clear_all(int count, float* x) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += blockDim.x * gridDim.x) x[i] = 0;
}
void launched_over_a_count(float* x, const Blob& blob) {
  int count = blob.size();  // reported
  FRAMEWORK_LAUNCH(clear_all, count, x);
}

__global__ void by_tiles(float* x) { x[blockIdx.y] = 0; }
void tiles_of_a_shape(float* x, const Shape& shape) {
  size_t count = 1;
  for (auto& extent : shape) count *= extent;
  by_tiles<<<dim3(1, (count + 255) / 256), 256>>>(x);  // reported
}

void choose_grid(dim3& threads, dim3& blocks, long long rows) {  // reported
  threads.x = 32;
  blocks.y = rows;
}

template <typename Device, typename T> class Table {};
template <typename T> class Table<Gpu, T> {
  int rows_, width_;
  T* cells_;
  void grow();
};
template <typename T> void Table<Gpu, T>::grow() {
  cudaMalloc(&cells_, rows_ * width_ * sizeof(T));  // reported
}

namespace detail {
template <typename IdxT> struct Tiles { IdxT n; __device__ Tiles(IdxT n_) : n(n_) {} };
}
namespace linalg {
using detail::Tiles;
}
template <typename IdxT, typename Base = linalg::Tiles<IdxT>> struct Writer : Base {
  __device__ Writer(IdxT n) : Base(n) {}
  __device__ void write(float* x, IdxT row) { x[row * this->n] = 0; }  // reported
};
__global__ void through_a_base(float* x, int n) { Writer<int>(n).write(x, blockIdx.x); }
void members_of_a_base(float* x, int m, int n) { through_a_base<<<m, 1>>>(x, n); }

template <typename Policy> __global__ void by_policy(float* x, int cols) {
  auto row = blockIdx.x + 2 * Policy::RowsPerThread;
  x[row * cols] = 0;  // reported
}
void constants_of_a_policy(float* x, int rows, int cols) { by_policy<lib::Tuned><<<rows, 1>>>(x, cols); }

template <typename Policy> __global__ void below_a_constant(float* x, long count) {
  if (count < Policy::kMost) x[int(count)] = 0;  // not safe
}
void a_constant_bounds_nothing(float* x, long count) { below_a_constant<lib::Tuned><<<1, 1>>>(x, count); }

__global__ void by_a_guessed_grid(float* x, long count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;  // not safe
  if (i < count) x[i] = 0;
}
void blocks_from_a_macro(float* x, long count) { by_a_guessed_grid<<<GET_BLOCKS(count, 256), 256>>>(x, count); }

void a_product_of_unknown_type(const Volume& volume, float* from, float* to) {
  int32_t count = volume.width * volume.height;  // reported
  cudaMemcpy(to, from, count * sizeof(float), cudaMemcpyDeviceToDevice);
}

void resized_on_the_device(GPU_Vector<int>& lists, int atoms, int each) {
  lists.resize(atoms * each);  // reported
}

__global__ void widened_late(float* x, int3 dims) {
  size_t count = dims.x * dims.y * dims.z;  // reported
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) x[i] = 0;
}
void after_a_narrowed_grid(float* x, int3 dims) {
  int count = size_t(dims.x) * dims.y * dims.z;  // reported
  widened_late<<<(count + 255) / 256, 256>>>(x, dims);
}

void constructed_on_the_device(int points, int each) {
  thrust::device_vector<float> cloud(points * each);  // reported
}

__global__ void by_a_shape_from_elsewhere(float* x, int count, int each) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) x[i * each] = 0;  // not safe
}
void a_library_sets_the_shape(float* x, int count, int each) {
  dim3 grid, block;
  lib::configure(count, grid, block);
  by_a_shape_from_elsewhere<<<grid, block>>>(x, count, each);
}

__global__ void by_extents_from_elsewhere(float* x, int each) { x[blockIdx.x * each] = 0; }  // not safe
void a_library_fills_an_array(float* x, Descriptor described) {
  int extents[2] = {1, 1};
  lib_get_extents(described, extents);
  by_extents_from_elsewhere<<<extents[0], 1>>>(x, extents[1]);
}

void launched_by_an_object(Kernel& kernel, int64_t count) {
  int blocks = (count + 255) / 256;  // not safe
  kernel.launch(blocks, 256);
}

template <typename edge_t> edge_t summed_in_its_own_type(const edge_t* degrees, size_t count) {
  return thrust::reduce(thrust::device, degrees, degrees + count, edge_t{0});  // not safe
}
