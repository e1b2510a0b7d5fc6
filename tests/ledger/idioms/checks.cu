#include <torch/extension.h>

__global__ void use(int count);

void after_the_narrowing(int64_t n) {
  int count = n;  // safe
  TORCH_CHECK(n <= INT_MAX);
  use<<<1, 1>>>(count);
}

void on_the_narrowed_value(int64_t n) {
  int count = n;  // not safe
  TORCH_CHECK(count <= 1000);
  use<<<1, 1>>>(count);
}

void that_wraps(int rows, int cols) {
  TORCH_CHECK(rows * cols <= 1000000);
  use<<<1, 1>>>(rows * cols * 2);  // not safe
}

void that_cannot_wrap(int rows, int cols) {
  TORCH_CHECK(rows <= 30000 && cols <= 30000);
  TORCH_CHECK(rows * cols <= 1000000);
  use<<<1, 1>>>(rows * cols * 64);  // safe
}

void on_a_narrowed_copy(int64_t n) {
  int copy = n;
  TORCH_CHECK(copy <= 1000);
  use<<<1, 1>>>((int)(n / 2));  // not safe
}

void in_a_debug_build(int64_t n) {
  assert(n <= INT_MAX);
  use<<<1, 1>>>((int)n);  // not safe
}

void that_only_warns(int64_t n) {
  if (n > INT_MAX) TORCH_WARN("large");
  use<<<1, 1>>>((int)n);  // not safe
}

void in_a_loop_with_no_trips(int64_t n, int rank) {
  for (int axis = 2; axis < rank; ++axis) TORCH_CHECK(n <= INT_MAX);
  use<<<1, 1>>>((int)n);  // not safe
}

void in_one_case(int64_t n, int mode) {
  switch (mode) {
    case 0: TORCH_CHECK(n <= INT_MAX);
    case 1: use<<<1, 1>>>((int)n);  // not safe
  }
}

void behind_a_short_circuit(int64_t n, bool strict) {
  TORCH_CHECK(!strict || n <= INT_MAX);
  use<<<1, 1>>>((int)n);  // not safe
}

void set_through_a_pointer(int cols) {
  int rows = 0;
  elsewhere::query(&rows);
  use<<<1, 1>>>(rows * cols + 1);  // not safe
}

void set_by_a_lambda_in_a_loop(int cols, int passes) {
  int rows = 1;
  auto grow = [&] { rows += 1; };
  for (int pass = 0; pass < passes; ++pass) grow();
  use<<<1, 1>>>(rows * 65536);  // not safe
}

void set_through_an_alias_in_a_loop(int passes) {
  int rows = 1;
  int* alias = &rows;
  for (int pass = 0; pass < passes; ++pass) *alias += 1;
  use<<<1, 1>>>(rows * 65536);  // not safe
}

void on_a_16_bit_copy(int n) {
  uint16_t low = n;
  TORCH_CHECK(low <= 1000);
  use<<<1, 1>>>(n * 4);  // not safe
}

void set_through_a_reference(int cols) {
  int rows = 0;
  elsewhere::query(rows);
  use<<<1, 1>>>(rows * cols + 1);  // not safe
}

void set_by_a_callback() {
  int rows = 1;
  elsewhere::each([&](int item) { rows += 1; });
  use<<<1, 1>>>(rows * 65536);  // not safe
}
