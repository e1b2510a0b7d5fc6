#pragma once
#include "small_limits.h"
#include "wide_types.h"

#define CHECK_SIZE(x) TORCH_CHECK(x.numel() <= MOST_ELEMENTS)

struct Layout {
  stride_t stride;
  __host__ __device__ int64_t start(int row) const { return row * stride; }
};

void check_shape(const at::Tensor& x);
void launch_fill(float* out, int rows, int cols);
void launch_scale(float* out, int rows, int cols);
void launch_copy(float* out, int rows, int cols);
void launch_clear(float* out, int rows, int cols);
void launch_pad(float* out, int rows, int cols);
