// Operators that combine the elements of several tensors, with broadcasting.
#include <cmath>

#include "providers/cpu/layout.h"
#include "providers/cpu/operators.h"
#include "providers/cpu/scalar.h"

namespace tenon::cpu {
namespace {

// Only the loop over one row is compiled for each function and type; the walk around it exists once.
struct RowKernel {
  DType result;
  void (*run)(const Rows& rows, const std::byte* a, const std::byte* b, std::byte* y);
};

template <const auto& function, class A, class B, class Y>
void combine_row(const Rows& rows, const std::byte* a_bytes, const std::byte* b_bytes, std::byte* y_bytes) {
  const A* a = reinterpret_cast<const A*>(a_bytes) + rows.offset(0);
  const B* b = reinterpret_cast<const B*>(b_bytes) + rows.offset(1);
  Y* __restrict y = reinterpret_cast<Y*>(y_bytes) + rows.position();
  const int64_t length = rows.length();
  // Under broadcasting a step is 0 or 1. A loop for each case lets the compiler vectorize it.
  if (rows.step(0) == 0) {
    for (int64_t i = 0; i < length; ++i) y[i] = function(*a, b[i]);
  } else if (rows.step(1) == 0) {
    for (int64_t i = 0; i < length; ++i) y[i] = function(a[i], *b);
  } else {
    for (int64_t i = 0; i < length; ++i) y[i] = function(a[i], b[i]);
  }
}

template <const auto& function, class A, class B = A>
RowKernel row_kernel() {
  using Y = decltype(function(A{}, B{}));
  return {dtype_of<Y>(), combine_row<function, A, B, Y>};
}

Tensor combine(const Call& call, const Tensor& a, const Tensor& b, RowKernel kernel) {
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  Tensor y = call.make(kernel.result, shape);
  Rows rows(shape, {broadcast_strides(a.shape(), shape), broadcast_strides(b.shape(), shape)});
  for (; !rows.done(); rows.next()) kernel.run(rows, a.bytes(), b.bytes(), y.bytes());
  return y;
}

// Combines all inputs from left to right. They must be of one type.
Tensor fold(const Call& call, RowKernel kernel) {
  const DType dtype = call.input(0).dtype();
  Tensor y = call.input(0);
  for (size_t i = 1; i < call.inputs().size(); ++i) {
    const Tensor& next = call.input(i);
    require(next.dtype() == dtype, "the inputs must be of one type, but are {} and {}", dtype, next.dtype());
    y = combine(call, y, next, kernel);
  }
  return y;
}

template <const auto& function>
Tensor on_numbers(Call& call) {
  return fold(call, visit_number(call.input(0).dtype(), []<class T>(T) { return row_kernel<function, T>(); }));
}

template <const auto& function>
Tensor on_booleans(Call& call) {
  call.input(0, DType::boolean);
  return fold(call, row_kernel<function, bool>());
}

constexpr auto divide = []<class T>(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    require(b != 0, "integer division by zero");
    if (b == -1) return negate(a);  // the lowest integer over -1 would trap
  }
  return a / b;
};

template <class T>
T integer_power(T base, int64_t exponent) {
  if (exponent < 0) {
    base = divide(T{1}, base);
    exponent = exponent % 2 ? 1 : 2;
  }
  T result = 1;
  for (; exponent > 0; exponent /= 2, base = times(base, base)) {
    if (exponent % 2) result = times(result, base);
  }
  return result;
}

constexpr auto raise = []<class A, class B>(A base, B exponent) -> A {
  if constexpr (std::is_integral_v<A> && std::is_integral_v<B>) {
    return integer_power(base, exponent);
  } else {
    if (exponent == 2) return times(base, base);  // as in every spelled-out layer normalization
    return convert<A>(std::pow(base, exponent));
  }
};

constexpr auto leak_below_zero = []<class T>(T x, T slope) { return x < 0 ? times(x, slope) : x; };
constexpr auto equal_to = [](auto a, auto b) { return a == b; };
constexpr auto less = [](auto a, auto b) { return a < b; };
constexpr auto less_or_equal = [](auto a, auto b) { return a <= b; };
constexpr auto greater = [](auto a, auto b) { return a > b; };
constexpr auto greater_or_equal = [](auto a, auto b) { return a >= b; };
constexpr auto both = [](bool a, bool b) { return a && b; };
constexpr auto either = [](bool a, bool b) { return a || b; };
constexpr auto differ = [](bool a, bool b) { return a != b; };

Tensor equal(Call& call) {
  return call.input(0).dtype() == DType::boolean ? on_booleans<equal_to>(call) : on_numbers<equal_to>(call);
}

Tensor power(Call& call) {
  const Tensor &base = call.input(0), &exponent = call.input(1);
  const RowKernel kernel = visit_number(base.dtype(), [&]<class A>(A) {
    return visit_number(exponent.dtype(), []<class B>(B) { return row_kernel<raise, A, B>(); });
  });
  return combine(call, base, exponent, kernel);
}

Tensor mean(Call& call) {
  call.input(0, DType::float32);
  const Tensor count = call.make(DType::float32, {});
  *count.data<float>() = static_cast<float>(call.inputs().size());
  return combine(call, on_numbers<plus>(call), count, row_kernel<divide, float>());
}

template <class T>
void select_rows(Rows& rows, const bool* condition, const T* a, const T* b, T* y) {
  for (; !rows.done(); rows.next()) {
    for (int64_t i = 0; i < rows.length(); ++i) {
      const auto at = [&](size_t operand) { return rows.offset(operand) + i * rows.step(operand); };
      y[rows.position() + i] = condition[at(0)] ? a[at(1)] : b[at(2)];
    }
  }
}

Tensor where(Call& call) {
  const Tensor &condition = call.input(0, DType::boolean), &a = call.input(1), &b = call.input(2, a.dtype());
  const Shape shape = broadcast_shapes(condition.shape(), broadcast_shapes(a.shape(), b.shape()));
  Tensor y = call.make(a.dtype(), shape);
  const auto strides = [&](const Tensor& operand) { return broadcast_strides(operand.shape(), shape); };
  Rows rows(shape, {strides(condition), strides(a), strides(b)});
  visit_any(a.dtype(),
            [&]<class T>(T) { select_rows(rows, condition.data<bool>(), a.data<T>(), b.data<T>(), y.data<T>()); });
  return y;
}

constexpr Operator kBinaryOperators[] = {
    {"Add", on_numbers<plus>, {2, 2}},
    {"And", on_booleans<both>, {2, 2}},
    {"Div", on_numbers<divide>, {2, 2}},
    {"Equal", equal, {2, 2}},
    {"Greater", on_numbers<greater>, {2, 2}},
    {"GreaterOrEqual", on_numbers<greater_or_equal>, {2, 2}},
    {"Less", on_numbers<less>, {2, 2}},
    {"LessOrEqual", on_numbers<less_or_equal>, {2, 2}},
    {"Max", on_numbers<larger>, {1, kAny}},
    {"Mean", mean, {1, kAny}},
    {"Min", on_numbers<smaller>, {1, kAny}},
    {"Mul", on_numbers<times>, {2, 2}},
    {"Or", on_booleans<either>, {2, 2}},
    {"Pow", power, {2, 2}},
    {.name = "PRelu", .kernel = on_numbers<leak_below_zero>, .inputs = {2, 2}, .oldest_opset = 7},
    {"Sub", on_numbers<minus>, {2, 2}},
    {"Sum", on_numbers<plus>, {1, kAny}},
    {"Where", where, {3, 3}},
    {"Xor", on_booleans<differ>, {2, 2}},
};

}  // namespace

std::span<const Operator> binary_operators() { return kBinaryOperators; }

}  // namespace tenon::cpu
