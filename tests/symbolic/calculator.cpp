// Answers "TYPE VALUE OPERATOR TYPE VALUE" with "BITS SIGNED VALUE", as the compiler computes it.
// A type is its position in Integer, and a value is converted to it from 64 bits.
#include <algorithm>
#include <iostream>
#include <string>
#include <type_traits>
#include <variant>

using Integer = std::variant<bool, signed char, unsigned char, short, unsigned short, int, unsigned, long,
                             unsigned long, long long, unsigned long long>;

template <size_t Position = 0>
Integer convert(size_t position, unsigned long long value) {
  if constexpr (Position + 1 < std::variant_size_v<Integer>) {
    if (position != Position) return convert<Position + 1>(position, value);
  }
  return static_cast<std::variant_alternative_t<Position, Integer>>(value);
}

template <typename T>
void show(T value) {
  std::cout << (std::is_same_v<T, bool> ? 1 : 8 * sizeof(T)) << ' ' << std::is_signed_v<T> << ' ' << +value << std::endl;
}

int main() {
  size_t left_type, right_type;
  unsigned long long left, right;
  std::string op;
  while (std::cin >> left_type >> left >> op >> right_type >> right) {
    auto answer = [&](auto a, auto b) {
      if (op == "convert") show(static_cast<decltype(b)>(a));
      if (op == "promote") show(+a);
#define OPERATOR(symbol) if (op == #symbol) show(a symbol b);
      OPERATOR(+) OPERATOR(-) OPERATOR(*) OPERATOR(/) OPERATOR(%) OPERATOR(<<) OPERATOR(>>)
      OPERATOR(&) OPERATOR(|) OPERATOR(^) OPERATOR(<) OPERATOR(==)
    };
    std::visit(answer, convert(left_type, left), convert(right_type, right));
  }
}
