// Operators that reduce some axes to one element.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "providers/cpu/layout.h"
#include "providers/cpu/operators.h"
#include "providers/cpu/scalar.h"

namespace tenon::cpu {
namespace {

// Totals are wider than the elements, so that long sums keep their precision.
template <class T>
using Total = std::conditional_t<std::is_same_v<T, float>, double, int64_t>;

// A reducer says how a total starts, takes in an element, and becomes the result.
struct Sum {
  template <class T>
  static constexpr Total<T> start = 0;
  static auto add(auto total, auto x) { return plus(total, x); }
  static auto finish(auto total, int64_t) { return total; }
};

struct Mean : Sum {
  static double finish(double total, int64_t count) { return total / static_cast<double>(count); }
  static int64_t finish(int64_t total, int64_t count) {
    require(count > 0, "the mean of no integers is undefined");
    return total / count;
  }
};

struct Norm : Sum {
  static auto add(auto total, auto x) { return plus(total, times(x, x)); }
  static auto finish(auto total, int64_t) { return convert<decltype(total)>(std::sqrt(static_cast<double>(total))); }
};

struct Prod : Sum {
  template <class T>
  static constexpr Total<T> start = 1;
  static auto add(auto total, auto x) { return times(total, x); }
};

struct Max : Sum {
  template <class T>
  static constexpr Total<T> start = lowest<T>();
  static auto add(auto total, auto x) { return larger(total, x); }
};

struct Min : Sum {
  template <class T>
  static constexpr Total<T> start = highest<T>();
  static auto add(auto total, auto x) { return smaller(total, x); }
};

// `rows` walks x, with y as its operand.
template <class Reducer, class T>
void reduce_rows(Rows& rows, const Tensor& x, const Tensor& y) {
  std::vector<Total<T>> totals(static_cast<size_t>(y.size()), Reducer::template start<T>);
  const T* elements = x.data<T>();
  for (; !rows.done(); rows.next()) {
    const T *from = elements + rows.position(), *end = from + rows.length();
    Total<T>* total = totals.data() + rows.offset(0);
    const auto add = [](Total<T> so_far, Total<T> element) { return Reducer::add(so_far, element); };
    if (rows.step(0) == 0) {
      *total = std::accumulate(from, end, *total, add);
    } else {
      std::transform(total, total + rows.length(), from, total, add);
    }
  }
  T* to = y.data<T>();
  for (Total<T> total : totals) *to++ = static_cast<T>(Reducer::finish(total, x.size() / y.size()));
}

using ReduceRows = void (*)(Rows&, const Tensor&, const Tensor&);

template <class Reducer>
ReduceRows for_type(DType dtype) {
  if constexpr (std::is_same_v<Reducer, Max> || std::is_same_v<Reducer, Min>) {
    if (dtype == DType::boolean) return reduce_rows<Reducer, bool>;
  }
  return visit_number(dtype, []<class T>(T) -> ReduceRows { return reduce_rows<Reducer, T>; });
}

Shape reduced_shape(const Shape& shape, const std::vector<size_t>& axes, bool keep_axes) {
  Shape reduced;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_reduced = std::find(axes.begin(), axes.end(), axis) != axes.end();
    if (!is_reduced || keep_axes) reduced.push_back(is_reduced ? 1 : shape[axis]);
  }
  return reduced;
}

Tensor reduce_axes(const Call& call, const std::vector<size_t>& axes, ReduceRows reduce) {
  const Tensor& x = call.input(0);
  const Tensor y = call.make(x.dtype(), reduced_shape(x.shape(), axes, true));
  Rows rows(x.shape(), {broadcast_strides(y.shape(), x.shape())});
  reduce(rows, x, y);
  return y.reshaped(reduced_shape(x.shape(), axes, call.flag("keepdims", true)));
}

std::vector<size_t> axes_from(size_t first, const Tensor& x) {
  std::vector<size_t> axes;
  for (size_t axis = first; axis < x.shape().size(); ++axis) axes.push_back(axis);
  return axes;
}

std::vector<size_t> chosen_axes(const Call& call) {
  const Shape axes = call.integers("axes", 1).value_or(Shape());
  if (axes.empty() && !call.flag("noop_with_empty_axes", false)) return axes_from(0, call.input(0));
  return resolve_axes(axes, call.input(0).rank());
}

template <class Reducer>
Tensor reduce(Call& call) {
  return reduce_axes(call, chosen_axes(call), for_type<Reducer>(call.input(0).dtype()));
}

template <class Reducer>
Tensor global_pool(Call& call) {
  return reduce_axes(call, axes_from(2, call.input(0, DType::float32)), reduce_rows<Reducer, float>);
}

// As in numpy, a NaN beats every number.
template <class T>
int64_t find_extreme(const T* x, int64_t count, int64_t step, bool largest, bool last) {
  const auto beats = [=](T a, T b) { return (largest ? a > b : a < b) || (a != a && b == b); };
  int64_t best = 0;
  for (int64_t i = 1; i < count; ++i) {
    if (last ? !beats(x[best * step], x[i * step]) : beats(x[i * step], x[best * step])) best = i;
  }
  return best;
}

Tensor arg_extreme(const Call& call, bool largest) {
  const Tensor& x = call.input(0);
  const size_t axis = resolve_axis(call.integer("axis", 0), x.rank());
  const Around parts = around(x.shape(), axis, axis + 1);
  require(parts.middle > 0, "axis {} of shape {} is empty", axis, x.shape());
  const bool last = call.flag("select_last_index", false);
  Tensor y = call.make(DType::int64, reduced_shape(x.shape(), {axis}, call.flag("keepdims", true)));
  visit_number(x.dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < y.size(); ++i) {
      const T* line = x.data<T>() + i / parts.inner * parts.middle * parts.inner + i % parts.inner;
      y.data<int64_t>()[i] = find_extreme(line, parts.middle, parts.inner, largest, last);
    }
  });
  return y;
}

Tensor arg_max(Call& call) { return arg_extreme(call, true); }
Tensor arg_min(Call& call) { return arg_extreme(call, false); }

constexpr const char* kReduceAttributes = "axes keepdims noop_with_empty_axes";

constexpr Operator kReductionOperators[] = {
    {"ArgMax", arg_max, {1, 1}, "axis keepdims select_last_index"},
    {"ArgMin", arg_min, {1, 1}, "axis keepdims select_last_index"},
    {"GlobalAveragePool", global_pool<Mean>},
    {"GlobalMaxPool", global_pool<Max>},
    {"ReduceL2", reduce<Norm>, {1, 2}, kReduceAttributes},
    {"ReduceMax", reduce<Max>, {1, 2}, kReduceAttributes},
    {"ReduceMean", reduce<Mean>, {1, 2}, kReduceAttributes},
    {"ReduceMin", reduce<Min>, {1, 2}, kReduceAttributes},
    {"ReduceProd", reduce<Prod>, {1, 2}, kReduceAttributes},
    {"ReduceSum", reduce<Sum>, {1, 2}, kReduceAttributes},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kReductionOperators; }

}  // namespace tenon::cpu
