// The OpenCL C built-ins that compute kernels commonly use, in terms of CUDA's.
#pragma once

#ifndef __HIP__
#include <cuda_fp16.h>
#endif

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define CLK_LOCAL_MEM_FENCE 1
#define CLK_GLOBAL_MEM_FENCE 2
#define KSCAN_AXIS(v) (axis == 0 ? v.x : axis == 1 ? v.y : v.z)

__device__ inline size_t get_local_id(uint axis) { return KSCAN_AXIS(threadIdx); }
__device__ inline size_t get_group_id(uint axis) { return KSCAN_AXIS(blockIdx); }
__device__ inline size_t get_local_size(uint axis) { return KSCAN_AXIS(blockDim); }
__device__ inline size_t get_num_groups(uint axis) { return KSCAN_AXIS(gridDim); }
__device__ inline size_t get_global_id(uint axis) { return get_group_id(axis) * get_local_size(axis) + get_local_id(axis); }
__device__ inline size_t get_global_size(uint axis) { return get_num_groups(axis) * get_local_size(axis); }
__device__ inline size_t get_global_offset(uint) { return 0; }
__device__ inline void barrier(int) { __syncthreads(); }
__device__ inline void work_group_barrier(int) { __syncthreads(); }
__device__ inline void mem_fence(int) { __threadfence(); }

namespace kscan_cl {

template <class T, int N>
struct Lanes {
  union {
    T lanes[N];
    struct { T s0, s1, s2, s3, s4, s5, s6, s7; };
  };
};
template <class T>
struct Lanes<T, 2> {
  union {
    T lanes[2];
    struct { T x, y; };
    struct { T s0, s1; };
  };
};
template <class T>
struct Lanes<T, 4> {
  union {
    T lanes[4];
    struct { T x, y, z, w; };
    struct { T s0, s1, s2, s3; };
  };
};

// Aligned only as its elements are, since AMD's GPUs allow that and kernels written for them rely on it.
template <class T, int N>
struct Vector : Lanes<T, N == 3 ? 4 : N> {
  Vector() = default;
  __device__ Vector(T all) {
    for (int i = 0; i < N; ++i) this->lanes[i] = all;
  }
  template <class... Each, class = std::enable_if_t<sizeof...(Each) == N>>
  __device__ Vector(Each... each) {
    int i = 0;
    ((this->lanes[i++] = T(each)), ...);
  }
#define KSCAN_LANEWISE(op)                                                 \
  __device__ Vector& operator op##=(const Vector& other) {                 \
    for (int i = 0; i < N; ++i) this->lanes[i] op##= other.lanes[i];       \
    return *this;                                                          \
  }                                                                        \
  __device__ friend Vector operator op(Vector left, const Vector& right) { \
    return left op##= right;                                               \
  }
  KSCAN_LANEWISE(+) KSCAN_LANEWISE(-) KSCAN_LANEWISE(*) KSCAN_LANEWISE(/)
};

template <class To, class From>
__device__ To bits_as(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

}  // namespace kscan_cl

#define KSCAN_CONVERSIONS(T)                                                           \
  template <class From> __device__ T as_##T(From value) { return kscan_cl::bits_as<T>(value); } \
  template <class From> __device__ T convert_##T(From value) { return T(value); }
KSCAN_CONVERSIONS(float) KSCAN_CONVERSIONS(half) KSCAN_CONVERSIONS(int) KSCAN_CONVERSIONS(uint) KSCAN_CONVERSIONS(ushort)

#define KSCAN_VECTOR_ACCESS(N)                                                                   \
  template <class T> __device__ auto vload##N(size_t i, const T* p) {                            \
    return reinterpret_cast<const kscan_cl::Vector<T, N>*>(p)[i];                                \
  }                                                                                              \
  template <class T> __device__ void vstore##N(kscan_cl::Vector<T, N> value, size_t i, T* p) {   \
    reinterpret_cast<kscan_cl::Vector<T, N>*>(p)[i] = value;                                     \
  }
KSCAN_VECTOR_ACCESS(2) KSCAN_VECTOR_ACCESS(4) KSCAN_VECTOR_ACCESS(8)

template <class A, class B, class C> __device__ auto mad(A a, B b, C c) { return a * b + c; }
template <class A, class B, class C> __device__ auto mad24(A a, B b, C c) { return a * b + c; }
template <class T, class U> __device__ T clamp(T x, U low, U high) { return x < low ? T(low) : x > high ? T(high) : x; }
template <class T, class U> __device__ T select(T a, T b, U pick) { return pick ? b : a; }
template <class T, class U> __device__ T atomic_add(volatile T* p, U v) { return atomicAdd(const_cast<T*>(p), T(v)); }
template <class T, class U> __device__ T atomic_max(volatile T* p, U v) { return atomicMax(const_cast<T*>(p), T(v)); }
template <class T> __device__ T atomic_inc(volatile T* p) { return atomic_add(p, 1); }
template <class T> __device__ T atomic_cmpxchg(volatile T* p, T old, T v) { return atomicCAS(const_cast<T*>(p), old, v); }
#define mul24(a, b) ((a) * (b))
#define native_divide(a, b) ((a) / (b))
#define native_recip(a) (1 / (a))
#define native_exp exp
#define native_log log
#define native_sqrt sqrt
#define native_rsqrt rsqrt
