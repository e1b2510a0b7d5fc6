// Probes. Each computes what the user's expression does, in its type, and records the first time that it wraps.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kscan_entry.h"
#include "kscan_record.h"

namespace kscan {
namespace {

#if defined(__CUDACC__) || defined(__HIP__)
enum { kUnseen, kRecording, kRecorded };
__device__ Record* device_record;
__device__ int reached[kMaxSites], claimed[kMaxSites];
__device__ unsigned long long owner[kMaxSites];

void arm_unit(Record* record) {
#ifdef __HIP__
  (void)hipMemcpyToSymbol(HIP_SYMBOL(device_record), &record, sizeof record);
#else
  cudaMemcpyToSymbol(device_record, &record, sizeof record);
#endif
}
const bool is_registered = register_unit(arm_unit);
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
__device__ inline void note_reached(int site) {
  if (reached[site]) return;
  reached[site] = 1;
  if (device_record && atomicExch(&reached[site], 2) != 2) device_record->sites[site].reached = 1;
}

// Returns whether to go on with the wrapped value. Another site's wrap must not fault before the watched one is seen.
__device__ __noinline__ bool note_wrap(int site, Site seen) {
  if (!device_record) return true;
  const unsigned long long block = blockIdx.x + 1ull * gridDim.x * (blockIdx.y + 1ull * gridDim.y * blockIdx.z);
  const unsigned long long self = 1 + block * 1024 + threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  volatile int* state = &claimed[site];
  Site& slot = device_record->sites[site];
  const bool is_first = *state == kUnseen && atomicCAS(&claimed[site], kUnseen, kRecording) == kUnseen;
  if (is_first) {
    seen.on_device = 1;
    seen.block[0] = blockIdx.x, seen.block[1] = blockIdx.y, seen.block[2] = blockIdx.z;
    seen.thread[0] = threadIdx.x, seen.thread[1] = threadIdx.y, seen.thread[2] = threadIdx.z;
    slot = seen;
    if (device_record->watched == site) owner[site] = self;
    __threadfence_system();
    *state = kRecorded;
  }
  while (*state == kRecording) {  // a fault in this thread would cut the record short
  }
  if (owner[site] == self && ++slot.wraps >= device_record->stop_at) {
    __threadfence_system();
#ifdef __HIP__
    __builtin_trap();
#else
    __trap();
#endif
  }
  return false;
}
#else
KSCAN_ANYWHERE inline void note_reached(int site) {
  if (Record* record = host_record()) record->sites[site].reached = 1;
}

KSCAN_ANYWHERE inline bool note_wrap(int site, Site seen) {
  if (Record* record = host_record()) {
    Site& slot = record->sites[site];
    if (!slot.wraps) slot = seen;
    if (++slot.wraps >= record->stop_at && record->watched == site) stop_host();
  }
  return true;
}
#endif

template <class T>
constexpr bool is_narrow = std::is_integral_v<T> && sizeof(T) <= 4;

template <char Operation, class A, class B>
KSCAN_ANYWHERE constexpr auto operate(A left, B right) {
  if constexpr (Operation == '*') return left * right;
  if constexpr (Operation == '+') return left + right;
  if constexpr (Operation == '-') return left - right;
  if constexpr (Operation == '<') return left << right;
  if constexpr (Operation == '=') return left;
}

// `Kept` is the type that the result ends in. Returns whether the caller should go on with that result.
template <char Operation, class Kept, class A, class B>
KSCAN_ANYWHERE constexpr bool check(int site, A left, B right) {
  if (__builtin_is_constant_evaluated()) return true;
  note_reached(site);
  if constexpr (is_narrow<Kept> && (std::is_integral_v<A> || std::is_enum_v<A>) &&
                (std::is_integral_v<B> || std::is_enum_v<B>)) {
    const auto a = static_cast<long long>(left), b = static_cast<long long>(right);
    const auto exact = static_cast<long long>(operate<Operation>(uint64_t(a), uint64_t(b)));
    const auto kept = static_cast<long long>(static_cast<Kept>(exact));
    // A small negative number in an unsigned type is arithmetic modulo 2^32 at work, and no overflow.
    const bool is_modular = std::is_unsigned_v<Kept> && Operation != '-' && exact < 0 && exact >= INT32_MIN;
    if (kept != exact && !is_modular) {
      return note_wrap(site, Site{1, 0, 0, 8 * sizeof(Kept), std::is_signed_v<Kept>, Operation, {}, {}, a, b, kept});
    }
  }
  return true;
}

// left * right, and likewise for + - and <<. `Held` is the type that the finding says the result is stored in.
template <char Operation, class Held = void, class A, class B>
KSCAN_ANYWHERE constexpr auto binary(int site, A left, B right) {
  using Result = decltype(operate<Operation>(left, right));
  using Kept = std::conditional_t<is_narrow<Result> && std::is_signed_v<Held>, Held, Result>;
  if constexpr (std::is_integral_v<Result>) {
    if (!check<Operation, Kept>(site, left, right)) return Result(0);
  }
  return operate<Operation>(left, right);
}

// target += step, and likewise. A loop must go on as it really would, so the value is never replaced.
template <char Operation, class A, class B>
KSCAN_ANYWHERE constexpr A& update(int site, A& target, B step) {
  check<Operation, A>(site, target, step);
  if constexpr (std::is_integral_v<A>) {
    return target = static_cast<A>(operate<Operation>(static_cast<uint64_t>(target), step));
  } else {
    return target = operate<Operation>(target, step);
  }
}

// A value on its way into `Kept`.
template <class Kept, class A>
KSCAN_ANYWHERE constexpr A narrowed(int site, A value) {
  check<'=', Kept>(site, value, 0);
  return value;
}

}  // namespace
}  // namespace kscan
