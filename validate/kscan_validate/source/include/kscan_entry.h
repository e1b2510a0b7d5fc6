// What a generated entry uses in order to fill in the arguments of the user's function, whatever their types.
#pragma once

#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>

#define KSCAN_EXPORT extern "C" __attribute__((visibility("default")))

#if defined(__CUDACC__) || defined(__HIP__)
#define KSCAN_ANYWHERE __host__ __device__
#else
#define KSCAN_ANYWHERE
#endif

#ifdef __HIP_PLATFORM_AMD__
#define KSCAN_ALLOW_SHARED_MEMORY(bytes, ...)
#else
#define KSCAN_ALLOW_SHARED_MEMORY(bytes, ...) \
  if (bytes > 48 * 1024) cudaFuncSetAttribute(__VA_ARGS__, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)
#endif

// The body of a function that could not be built.
#if defined(__HIP_DEVICE_COMPILE__)
#define KSCAN_MISSING(name) __builtin_trap()
#elif defined(__CUDA_ARCH__)
#define KSCAN_MISSING(name) __trap(), __builtin_unreachable()
#else
#define KSCAN_MISSING(name) kscan::missing(name)
#endif

namespace kscan {

// Defined in kscan_runtime.cpp. `guarded` gives null, or says how the call failed.
const char* guarded(void (*body)(void*), void* context);
[[noreturn]] void missing(const char* function);
void note_returned(long long value);
void read_device_properties(void* properties);

template <class Body>
const char* run(Body body) {
  return guarded([](void* context) { (*static_cast<Body*>(context))(); }, &body);
}

// For the widened build, where a finding has no fix of its own.
template <class T>
KSCAN_ANYWHERE constexpr auto wide(T value) {
  return static_cast<std::conditional_t<std::is_integral_v<T> && sizeof(T) < 8, int64_t, T>>(value);
}

template <class T, class = void>
struct is_complete : std::false_type {};
template <class T>
struct is_complete<T, std::void_t<decltype(sizeof(T))>> : std::true_type {};

// Zeroed objects, constructed if they can be. They are never destroyed: their fields do not own what they point to.
template <class T>
T* create(size_t count = 1) {
  auto* objects = static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t(256)));
  std::memset(static_cast<void*>(objects), 0, count * sizeof(T));
  if constexpr (std::is_default_constructible_v<T> && !std::is_array_v<T>) {
    for (size_t i = 0; i < count; ++i) new (objects + i) T();
  }
  return objects;
}

// The type that holds an argument. A view needs something that owns its elements.
template <class T>
struct Storage {
  using type = T;
};

template <class Function>
struct Parameter;
template <class T>
struct Parameter<void(T)> {
  using type = typename Storage<std::remove_cv_t<std::remove_reference_t<T>>>::type;
};

// The compiler parses the declaration: argument<void(const float* x)>() is a `const float*&`.
template <class Function>
auto& argument() {
  return *create<typename Parameter<Function>::type>();
}

template <class T>
auto& writable(T& value) {
  return const_cast<std::remove_cv_t<T>&>(value);
}

// The struct that a pointer leads to, which is made on first use, or the struct itself.
template <class T>
auto& object(T& value, size_t count = 1) {
  if constexpr (std::is_pointer_v<T>) {
    if (!value) writable(value) = create<std::remove_cv_t<std::remove_pointer_t<T>>>(count);
    return writable(*value);
  } else {
    return writable(value);
  }
}

template <class T, class = void>
struct is_resizable : std::false_type {};
template <class T>
struct is_resizable<T, std::void_t<decltype(std::declval<T&>().resize(1))>> : std::true_type {};

template <class T>
auto& element(T& values, size_t index) {
  if constexpr (std::is_pointer_v<T>) object(values, 1024);
  if constexpr (is_resizable<T>::value) {
    if (values.size() <= index) values.resize(index + 1);
  }
  return writable(values[index]);
}

// An array takes the value in every element.
template <class T, class Number>
void set(T& target, Number value) {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_array_v<T>) {
    for (auto& each : target) set(each, value);
  } else if constexpr (std::is_enum_v<T>) {
    writable(target) = static_cast<Plain>(static_cast<long long>(value));
  } else if constexpr (std::is_constructible_v<Plain, Number>) {
    new (&writable(target)) Plain(value);
  } else if constexpr (std::is_constructible_v<Plain, float>) {
    new (&writable(target)) Plain(static_cast<float>(value));
  }
}

// kscan reads each buffer's element type, and its size, from the name of this symbol in the object file.
template <int Input, size_t Size, class T>
__attribute__((used, noinline)) void buffer_of() {
  asm volatile("");
}

// A handle, such as a stream, points to an incomplete type and stays null.
template <int Input, class T>
void point(T& target, void* address) {
  using Element = std::remove_cv_t<std::remove_pointer_t<T>>;
  if constexpr (std::is_array_v<T>) {
    for (auto& each : target) point<Input>(each, address);
  } else if constexpr (std::is_pointer_v<T> && (std::is_void_v<Element> || is_complete<Element>::value)) {
    buffer_of<Input, sizeof(std::conditional_t<std::is_void_v<Element>, char, Element>), Element>();
    writable(target) = static_cast<Element*>(address);
  }
}

// A contiguous accessor, such as torch's PackedTensorAccessor.
template <int Input, class T, size_t Rank>
void access(T& target, void* address, const int64_t (&sizes)[Rank]) {
  int64_t strides[Rank];
  for (int64_t axis = Rank - 1, stride = 1; axis >= 0; stride *= sizes[axis--]) strides[axis] = stride;
  std::remove_cv_t<std::remove_reference_t<decltype(*target.data())>>* data;
  point<Input>(data, address);
  new (&target) T(data, sizes, static_cast<const int64_t*>(strides));
}

// What the function returns is compared too, if it is an integer. kscan_torch.h adds tensors.
template <class T, class = void>
struct Result {
  static void keep(const T& value) {
    if constexpr (std::is_integral_v<T>) note_returned(static_cast<long long>(value));
  }
};

template <class Call>
void keep_result(Call call) {
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
  } else {
    Result<std::decay_t<decltype(call())>>::keep(call());
  }
}

}  // namespace kscan
