// Passes tensors between a script and a launcher, without Python's headers: a tensor crosses as its TensorImpl.
#pragma once

#include <ATen/core/Tensor.h>

#include <tuple>
#include <vector>

#include "kscan_entry.h"

namespace kscan {

inline std::vector<at::Tensor>& results() {
  static auto* tensors = new std::vector<at::Tensor>;
  return *tensors;
}

inline at::Tensor tensor(void* handle) {
  if (!handle) return {};
  using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  return at::Tensor(Pointer::reclaim_copy(static_cast<c10::TensorImpl*>(handle)));
}

// Arguments are never destroyed, so each holder is emptied after the call, or its GPU memory would stay taken.
template <class Holder>
struct Lent {
  Holder& holder;
  Lent(Holder& holder, void* handle) : holder(holder) {
    if (handle) holder = tensor(handle);
  }
  ~Lent() { holder = Holder(); }
};

template <class T>
struct Storage<c10::ArrayRef<T>> {
  using type = std::vector<T>;
};

template <>
struct Result<at::Tensor> {
  static void keep(const at::Tensor& value) {
    if (value.defined() && value.layout() == at::kStrided) results().push_back(value);
  }
};

template <class T>
struct Result<std::vector<T>> {
  static void keep(const std::vector<T>& values) {
    for (const auto& value : values) Result<T>::keep(value);
  }
};

template <class... T>
struct Result<std::tuple<T...>> {
  static void keep(const std::tuple<T...>& values) {
    std::apply([](const auto&... value) { (Result<std::decay_t<T>>::keep(value), ...); }, values);
  }
};

}  // namespace kscan

// Moves the next tensor that the launcher returned into `handle`.
KSCAN_EXPORT int kscan_take_result(void* handle) {
  auto& results = kscan::results();
  if (results.empty()) return 0;
  kscan::tensor(handle).set_data(results.front());
  results.erase(results.begin());
  return 1;
}
