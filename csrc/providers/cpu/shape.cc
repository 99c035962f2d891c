// Operators that read or change a tensor's shape, and share its elements.
#include <algorithm>

#include "providers/cpu/layout.h"
#include "providers/cpu/operators.h"

namespace tenon::cpu {
namespace {

Tensor identity(Call& call) { return call.input(0); }

// In inference, nothing is dropped.
Tensor dropout(Call& call) {
  const Tensor& x = call.input(0, DType::float32);
  const bool training = call.has_input(2) && *call.scalar_input(2, DType::boolean).data<bool>();
  const float ratio = call.has_input(1) ? *call.scalar_input(1, DType::float32).data<float>() : 0.5f;
  require(!training || ratio == 0, "training mode is not supported; export the model for inference");
  if (call.wants_output(1)) {
    const Tensor mask = call.make(call.opset() >= 10 ? DType::boolean : DType::float32, x.shape());
    if (mask.dtype() == DType::boolean) {
      std::fill_n(mask.data<bool>(), mask.size(), true);
    } else {
      std::fill_n(mask.data<float>(), mask.size(), 1.0f);
    }
    call.set_output(1, mask);
  }
  return x;
}

Tensor shape_of(Call& call) {
  const Tensor& x = call.input(0);
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()); };
  const int64_t start = bound(call.integer("start", 0)), end = bound(call.integer("end", x.rank()));
  Tensor y = call.make(DType::int64, {std::max<int64_t>(end - start, 0)});
  std::copy_n(x.shape().begin() + start, y.size(), y.data<int64_t>());
  return y;
}

Tensor size(Call& call) {
  Tensor y = call.make(DType::int64, {});
  *y.data<int64_t>() = call.input(0).size();
  return y;
}

Tensor reshape(Call& call) {
  const Tensor& x = call.input(0);
  const Shape requested = call.integer_input(1);
  Shape shape = requested;
  const bool zero_copies = !call.flag("allowzero", false);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 0 || !zero_copies) continue;
    require(axis < x.shape().size(), "shape {} copies axis {}, which the input {} lacks", requested, axis, x.shape());
    shape[axis] = x.shape()[axis];
  }
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    require(std::count(open, shape.end(), -1) == 1, "shape {} has more than one -1", requested);
    *open = 1;
    const int64_t known = element_count(shape);
    require(known > 0 && x.size() % known == 0, "cannot reshape {} to {}", x.shape(), requested);
    *open = x.size() / known;
  }
  return x.reshaped(shape);
}

Tensor flatten(Call& call) {
  const Tensor& x = call.input(0);
  const int64_t axis = call.integer("axis", 1);
  const size_t cut = axis == x.rank() ? x.shape().size() : resolve_axis(axis, x.rank());
  const Around parts = around(x.shape(), cut, cut);
  return x.reshaped({parts.outer, parts.inner});
}

Tensor squeeze(Call& call) {
  const Tensor& x = call.input(0);
  Shape shape = x.shape();
  const std::optional<Shape> axes = call.integers("axes", 1);
  if (!axes) {
    std::erase(shape, 1);
    return x.reshaped(shape);
  }
  constexpr int64_t kRemoved = -1;
  for (size_t axis : resolve_axes(*axes, x.rank())) {
    require(shape[axis] == 1, "axis {} of shape {} does not have size 1", axis, x.shape());
    shape[axis] = kRemoved;
  }
  std::erase(shape, kRemoved);
  return x.reshaped(shape);
}

Tensor unsqueeze(Call& call) {
  const Tensor& x = call.input(0);
  const std::optional<Shape> axes = call.integers("axes", 1);
  require(axes.has_value(), "'axes' is missing");
  Shape shape(x.shape().size() + axes->size(), 0);
  for (size_t axis : resolve_axes(*axes, std::ssize(shape))) shape[axis] = 1;
  auto kept = x.shape().begin();
  for (int64_t& size : shape) {
    if (size == 0) size = *kept++;
  }
  return x.reshaped(shape);
}

constexpr Operator kShapeOperators[] = {
    {"Dropout", dropout, {1, 3}, "ratio seed", 2, 7},
    {"Flatten", flatten, {1, 1}, "axis"},
    {"Identity", identity},
    {"Reshape", reshape, {2, 2}, "allowzero"},
    {"Shape", shape_of, {1, 1}, "start end"},
    {"Size", size},
    {"Squeeze", squeeze, {1, 2}, "axes"},
    {"Unsqueeze", unsqueeze, {1, 2}, "axes"},
};

}  // namespace

std::span<const Operator> shape_operators() { return kShapeOperators; }

}  // namespace tenon::cpu
