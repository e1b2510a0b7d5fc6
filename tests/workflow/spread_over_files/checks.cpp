#include "common.h"

void check_shape(const at::Tensor& x) {
  TORCH_CHECK(x.size(0) <= kMostRows);
  TORCH_CHECK(x.size(1) <= 8192);
}
