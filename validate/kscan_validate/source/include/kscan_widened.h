// For the widened build. Where only one operand of `min` or `max` became 64 bits wide, the call would not compile.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kscan_entry.h"

namespace kscan {

template <class A, class B>
using Wider = std::enable_if_t<std::is_integral_v<A> && std::is_integral_v<B> && (sizeof(A) == 8) != (sizeof(B) == 8),
                               std::common_type_t<A, B>>;

template <class A, class B>
KSCAN_ANYWHERE constexpr Wider<A, B> min(A a, B b) {
  return Wider<A, B>(b) < Wider<A, B>(a) ? b : a;
}

template <class A, class B>
KSCAN_ANYWHERE constexpr Wider<A, B> max(A a, B b) {
  return Wider<A, B>(a) < Wider<A, B>(b) ? b : a;
}

}  // namespace kscan

using kscan::max;
using kscan::min;

namespace std {
using kscan::max;
using kscan::min;
}  // namespace std
