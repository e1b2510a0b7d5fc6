#include "common.h"

void fill(at::Tensor x) {
  CHECK_SIZE(x);
  launch_fill(x.data_ptr<float>(), x.size(0), x.size(1));
}

void fill_rows(at::Tensor x) {
  check_shape(x);
  launch_fill(x.data_ptr<float>(), x.size(0), x.size(1));
}

void transform(at::Tensor x) {
  launch_scale(x.data_ptr<float>(), x.size(0), x.size(1));
  launch_copy(x.data_ptr<float>(), x.size(0), x.size(1));
  launch_clear(x.data_ptr<float>(), x.size(0), x.size(1));
}

void pad(at::Tensor x) {
  launch_pad(x.data_ptr<float>(), x.size(0), x.size(1));
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("fill", &fill);
  m.def("fill_rows", &fill_rows);
  m.def("transform", &transform);
  m.def("pad", &pad);
}
