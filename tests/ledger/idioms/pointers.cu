#include <torch/extension.h>

__global__ void in_its_buffer(float* out, int cols) {
  out[blockIdx.x * cols + threadIdx.x] = 0;  // safe
}

__global__ void shared_or_global(float* scratch, int cols, bool small) {
  __shared__ float tile[1024];
  float* buffer = small ? tile : scratch;
  buffer[blockIdx.x * cols + threadIdx.x] = 0;  // not safe
}

__global__ void dynamic_or_global(float* scratch, int cols, bool small) {
  extern __shared__ float tile[];
  float* buffer = tile;
  if (!small) buffer = scratch;
  buffer[blockIdx.x * cols + threadIdx.x] = 0;  // not safe
}

__global__ void either_tensor(float* small, float* large, int cols, bool first) {
  float* buffer = first ? small : large;
  buffer[blockIdx.x * cols + threadIdx.x] = 0;  // not safe
}

__global__ void tensor_or_unknown(float* small, int cols, bool first) {
  auto buffer = first ? small : elsewhere::workspace();
  buffer[blockIdx.x * cols + threadIdx.x] = 0;  // not safe
}

__global__ void switched_in_a_loop(float* small, float* large, int cols, int passes) {
  float* buffer = small;
  for (int pass = 0; pass < passes; ++pass) {
    buffer[pass * cols] = 0;  // not safe
    buffer = large;
  }
}

__global__ void shard(float* out, int cols, int64_t first, int row) {
  out[row * cols - first] = 0;  // not safe
}

__global__ void shard_by_pointer(float* out, int cols, int64_t first, int row) {
  float* whole = out - first;
  whole[row * cols] = 0;  // not safe
}

__global__ void both_buffers(float* small, float* large, int cols, bool keep) {
  int offset = blockIdx.x * cols;  // not safe
  if (keep) small[offset] = 0;
  large[offset] = 0;
}

__global__ void through_shared_memory(float* out, int cols) {
  __shared__ int row;
  if (threadIdx.x == 0) row = blockIdx.x;
  __syncthreads();
  out[row * cols] = 0;  // not safe
}

void run(at::Tensor small, at::Tensor large, int rows, int cols, int64_t first, bool flag) {
  TORCH_CHECK(small.numel() <= INT_MAX);
  float* s = small.data_ptr<float>();
  float* l = large.data_ptr<float>();
  in_its_buffer<<<rows, 32>>>(s, cols);
  shared_or_global<<<rows, 32>>>(l, cols, flag);
  dynamic_or_global<<<rows, 32>>>(l, cols, flag);
  either_tensor<<<rows, 32>>>(s, l, cols, flag);
  tensor_or_unknown<<<rows, 32>>>(s, cols, flag);
  switched_in_a_loop<<<1, 32>>>(s, l, cols, rows);
  shard<<<1, 32>>>(s, cols, first, rows);
  shard_by_pointer<<<1, 32>>>(s, cols, first, rows);
  both_buffers<<<rows, 32>>>(s, l, cols, flag);
  through_shared_memory<<<rows, 32>>>(l, cols);
}
