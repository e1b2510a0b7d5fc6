#include <torch/extension.h>

__global__ void use(int count);

void checked_count(at::Tensor x) {
  TORCH_CHECK(x.numel() <= INT_MAX);
  use<<<1, 1>>>((int)x.size(1));  // safe
}

void leading_extents_only(at::Tensor x, int64_t dim) {
  TORCH_CHECK(c10::size_to_dim_(dim, x.sizes()) <= INT_MAX);
  use<<<1, 1>>>((int)x.size(2));  // not safe
}

void strided(at::Tensor x) {
  TORCH_CHECK(x.numel() <= INT_MAX);
  use<<<1, 1>>>((int)x.stride(0));  // not safe
}

void dense(at::Tensor x) {
  TORCH_CHECK(x.numel() <= INT_MAX && x.is_contiguous());
  use<<<1, 1>>>((int)x.stride(0));  // safe
}

void slice_of_a_large_tensor(at::Tensor x) {
  auto part = x.contiguous().narrow(1, 0, 4);
  TORCH_CHECK(part.numel() <= INT_MAX);
  use<<<1, 1>>>((int)part.stride(0));  // not safe
}

void resized_after_the_check(at::Tensor x, int64_t n) {
  TORCH_CHECK(x.numel() <= INT_MAX);
  x.resize_({n, 4});
  use<<<1, 1>>>((int)x.numel());  // not safe
}

void expanded(at::Tensor x, int64_t n) {
  TORCH_CHECK(x.numel() <= INT_MAX);
  use<<<1, 1>>>((int)x.expand({n, -1}).numel());  // not safe
}

void repeated(at::Tensor x) {
  TORCH_CHECK(x.numel() <= INT_MAX);
  use<<<1, 1>>>((int)x.repeat({4, 1}).numel());  // not safe
}

void padded(at::Tensor x) {
  TORCH_CHECK(x.numel() <= INT_MAX);
  at::Tensor y = at::constant_pad_nd(x, {1, 1});
  use<<<1, 1>>>((int)y.numel());  // not safe
}

void viewed_as_bytes(at::Tensor x) {
  TORCH_CHECK(x.numel() <= INT_MAX);
  use<<<1, 1>>>((int)x.view(at::kByte).numel());  // not safe
}

void in_bytes(at::Tensor x) {
  TORCH_CHECK(x.numel() < (1 << 29));
  use<<<1, 1>>>((int)(x.numel() * x.element_size()));  // not safe
}

void dispatched(at::Tensor x) {
  TORCH_CHECK(x.numel() < (1 << 29));
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "", [&] {
    use<<<1, 1>>>((int)(x.numel() * sizeof(scalar_t)));  // not safe
  });
}

void each_of_a_list(at::TensorList xs) {
  for (const auto& x : xs) TORCH_CHECK(x.numel() <= INT_MAX);
  use<<<1, 1>>>((int)xs[1].numel());  // safe
}

void one_of_two(at::Tensor x, at::Tensor y, bool first) {
  TORCH_CHECK(x.numel() <= INT_MAX);
  const at::Tensor& z = first ? x : y;
  use<<<1, 1>>>((int)z.numel());  // not safe
}

void reassigned_in_a_loop(at::Tensor x, int passes) {
  TORCH_CHECK(x.numel() <= INT_MAX);
  for (int pass = 0; pass < passes; ++pass) {
    use<<<1, 1>>>((int)x.numel());  // not safe
    x = at::cat({x, x});
  }
}

__global__ void pooled_kernel(float* out, int width) { out[threadIdx.x % width] = 0; }
void a_checked_count_bounds_the_extents_of_an_output(at::Tensor x, int64_t stride) {
  int64_t height = (x.size(1) - 3) / stride + 1, width = (x.size(2) - 3) / stride + 1;
  auto out = at::empty({height, width}, x.options());
  TORCH_CHECK(out.numel() <= INT_MAX);
  pooled_kernel<<<1, 32>>>(out.data_ptr<float>(), width);  // safe
}

inline int64_t pooled_length(int64_t length, int64_t stride) {
  int whole = length / stride;
  return whole + 1;
}
__global__ void by_planes(float* x, int height, int width) { x[blockIdx.x * height * width] = 0; }  // reported
void a_narrow_helper_is_no_allocator(at::Tensor x, int64_t stride) {
  auto out = at::empty({x.size(0), pooled_length(x.size(1), stride), pooled_length(x.size(2), stride)}, x.options());
  at::Tensor plain = lib::prepared(x.size(0));
  by_planes<<<x.size(0), 1>>>(plain.data_ptr<float>(), x.size(1), x.size(2));
}

__global__ void second_of_a_list(float* x, int cols) {
  x[blockIdx.x * cols] = 0;  // reported
}
void a_check_of_the_first_says_nothing_of_the_second(std::vector<at::Tensor> inputs) {
  TORCH_CHECK(inputs[0].numel() < 1024);
  second_of_a_list<<<inputs[1].size(0), 1>>>(inputs[1].data_ptr<float>(), inputs[1].size(1));
}
