#include <torch/extension.h>

__global__ void use(int count);

struct Axis {
  int64_t size;
};

void structs_in_an_array(int64_t n) {
  Axis axes[2];
  axes[0].size = n;
  axes[1].size = 1;
  use<<<1, 1>>>((int)axes[0].size);  // not safe
}

void structs_that_a_loop_fills(at::Tensor x) {
  Axis axes[6];
  for (int axis = 0; axis < x.dim(); ++axis) axes[axis].size = x.size(axis);
  TORCH_CHECK(axes[0].size <= 1000);
  use<<<1, 1>>>((int)axes[0].size);  // safe
  use<<<1, 1>>>((int)axes[1].size);  // not safe
}

void a_table_that_loops_fill(int rank) {
  auto given = elsewhere::strides();
  int64_t strides[6][2];
  for (int axis = 0; axis < rank; ++axis) {
    for (int operand = 0; operand < 2; ++operand) strides[axis][operand] = given[operand][axis];
  }
  TORCH_CHECK(strides[0][0] == 2);
  use<<<1, 1>>>((int)strides[1][0]);  // not safe
  use<<<1, 1>>>((int)strides[0][1]);  // not safe
}

void each_and_then_one(at::IntArrayRef padding) {
  for (int axis = 0; axis < padding.size(); ++axis) TORCH_CHECK(padding[axis] <= (1 << 20));
  TORCH_CHECK(padding[0] <= 4);
  use<<<1, 1>>>((int)padding[1]);  // safe
  use<<<1, 1>>>((int)(padding[1] * 65536));  // not safe
}

void stored_at_an_unknown_position(int64_t n, int position) {
  int64_t sizes[2] = {1, 2};
  sizes[position] = n;
  use<<<1, 1>>>((int)sizes[1]);  // not safe
}

void a_list_of_one_list(std::vector<at::Tensor> xs) {
  std::vector<std::vector<at::Tensor>> lists{xs};
  TORCH_CHECK(lists.size() == 1);
  use<<<1, 1>>>((int)(xs.size() * 65536));  // not safe
}
