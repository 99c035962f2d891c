// Operators that make a tensor from a description.
#include <algorithm>
#include <cmath>

#include "providers/cpu/layout.h"
#include "providers/cpu/operators.h"
#include "providers/cpu/scalar.h"

namespace tenon::cpu {
namespace {

template <class T>
Tensor scalar(const Call& call, T value) {
  Tensor y = call.make(dtype_of<T>(), {});
  *y.data<T>() = value;
  return y;
}

Tensor constant(Call& call) {
  const auto& attributes = call.node().attributes;
  require(attributes.size() == 1, "it needs exactly one attribute, but has {}", attributes.size());
  const std::string& name = attributes[0].first;
  if (name == "value_int") return scalar(call, call.integer(name));
  if (name == "value_float") return scalar(call, call.real(name, 0));
  return *call.tensor(name);
}

Tensor constant_of_shape(Call& call) {
  const Tensor value = call.tensor("value") ? *call.tensor("value") : scalar(call, 0.0f);
  require(value.size() == 1, "attribute 'value' must have one element, but has shape {}", value.shape());
  return broadcast_to(call, value.reshaped({}), call.integer_input(0));
}

template <class T>
int64_t range_length(T start, T limit, T delta) {
  require(delta != 0, "delta must not be 0");
  if constexpr (std::is_floating_point_v<T>) {
    const double length = std::ceil((static_cast<double>(limit) - start) / delta);
    require(length == length, "start, limit and delta do not give a length");
    return std::max<int64_t>(convert<int64_t>(length), 0);
  } else {
    if (delta > 0 ? limit <= start : limit >= start) return 0;
    // Unsigned, because the distance may not fit into T.
    const uint64_t distance = wrapping(delta > 0 ? minus(limit, start) : minus(start, limit));
    const uint64_t step = wrapping(delta > 0 ? delta : negate(delta));
    return static_cast<int64_t>(std::min<uint64_t>((distance - 1) / step + 1, INT64_MAX));
  }
}

Tensor range(Call& call) {
  const DType dtype = call.input(0).dtype();
  return visit_number(dtype, [&]<class T>(T) {
    const auto argument = [&](size_t index) { return *call.scalar_input(index, dtype).template data<T>(); };
    const T start = argument(0), delta = argument(2);
    Tensor y = call.make(dtype, {range_length(start, argument(1), delta)});
    T* to = y.data<T>();
    for (int64_t i = 0; i < y.size(); ++i) to[i] = plus(start, times(static_cast<T>(i), delta));
    return y;
  });
}

constexpr Operator kCreationOperators[] = {
    {"Constant", constant, {0, 0}, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, {1, 1}, "value"},
    {"Range", range, {3, 3}, "stash_type"},  // which concerns only 16-bit floats
};

}  // namespace

std::span<const Operator> creation_operators() { return kCreationOperators; }

}  // namespace tenon::cpu
