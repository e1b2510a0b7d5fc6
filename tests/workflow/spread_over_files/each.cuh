#pragma once

__device__ inline int64_t block_number() { return blockIdx.x; }

template <class T>
__global__ void each_kernel(T body) {
  body(block_number());
}

template <class T>
void for_each_row(int rows, T body) {
  each_kernel<<<rows, 1>>>(body);
}
