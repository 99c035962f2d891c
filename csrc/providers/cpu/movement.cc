// Operators that copy elements to other places, whatever their type.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "providers/cpu/layout.h"
#include "providers/cpu/operators.h"

namespace tenon::cpu {
namespace {

// For the axes that an operator takes when it is given none.
Shape first_axes(size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape with_size(Shape shape, size_t axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

Tensor transpose(Call& call) {
  const Tensor& x = call.input(0);
  const Shape axes = first_axes(x.shape().size());
  const Shape order = call.integers("perm").value_or(Shape(axes.rbegin(), axes.rend()));
  require(order.size() == axes.size(), "perm {} does not fit the input's shape {}", order, x.shape());
  const Shape source_strides = contiguous_strides(x.shape());
  Shape shape, strides;
  for (size_t axis : resolve_axes(order, x.rank())) {
    shape.push_back(x.shape()[axis]);
    strides.push_back(source_strides[axis]);
  }
  return copy_view(call, x, shape, strides);
}

Tensor expand(Call& call) {
  const Tensor& x = call.input(0);
  return broadcast_to(call, x, broadcast_shapes(x.shape(), call.integer_input(1)));
}

Tensor tile(Call& call) {
  Tensor y = call.input(0);
  const Shape repeats = call.integer_input(1);
  require(repeats.size() == y.shape().size(), "repeats {} do not fit the input's shape {}", repeats, y.shape());
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    const auto [outer, size, inner] = around(y.shape(), axis, axis + 1);
    const Tensor copies = copy_view(call, y, {outer, repeats[axis], size, inner}, {size * inner, 0, inner, 1});
    y = copies.reshaped(with_size(y.shape(), axis, size * repeats[axis]));
  }
  return y;
}

struct Cut {
  int64_t start, count;
};

Cut cut_axis(int64_t size, int64_t start, int64_t end, int64_t step) {
  require(step != 0, "a step must not be 0");
  if (size == 0) return {0, 0};
  const int64_t last = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
  if (step > 0 ? end <= start : end >= start) return {0, 0};
  return {start, (end - start + (step > 0 ? -1 : 1)) / step + 1};
}

Tensor slice(Call& call) {
  const Tensor& x = call.input(0);
  const std::optional<Shape> starts = call.integers("starts", 1), ends = call.integers("ends", 2);
  require(starts && ends, "'starts' or 'ends' is missing");
  const size_t count = starts->size();
  const auto axes = resolve_axes(call.integers("axes", 3).value_or(first_axes(count)), x.rank());
  const Shape steps = call.has_input(4) ? call.integer_input(4) : Shape(count, 1);
  require(ends->size() == count && axes.size() == count && steps.size() == count,
          "starts, ends, axes and steps must be equally long");

  Shape shape = x.shape(), strides = contiguous_strides(shape);
  int64_t offset = 0;
  for (size_t i = 0; i < count; ++i) {
    const Cut cut = cut_axis(shape[axes[i]], (*starts)[i], (*ends)[i], steps[i]);
    shape[axes[i]] = cut.count;
    offset += cut.start * strides[axes[i]];
    if (cut.count > 1) strides[axes[i]] *= steps[i];  // otherwise the step can be large enough to overflow
  }
  return copy_view(call, x, shape, strides, offset);
}

Shape split_sizes(const Call& call, int64_t total) {
  const int64_t parts = std::ssize(call.node().outputs);
  require(call.integer("num_outputs", parts) == parts, "num_outputs differs from the node's {} outputs", parts);
  if (std::optional<Shape> sizes = call.integers("split", 1)) return *sizes;
  require(call.opset() >= 18 || total % parts == 0, "size {} cannot be split into {} equal parts", total, parts);
  const int64_t each = (total + parts - 1) / parts;
  Shape sizes;
  for (int64_t i = 0; i < parts; ++i) sizes.push_back(std::clamp<int64_t>(total - i * each, 0, each));
  return sizes;
}

Tensor split(Call& call) {
  const Tensor& x = call.input(0);
  const size_t axis = resolve_axis(call.integer("axis", 0), x.rank());
  const int64_t total = x.shape()[axis];
  const Shape sizes = split_sizes(call, total), strides = contiguous_strides(x.shape());
  const bool in_range = std::all_of(sizes.begin(), sizes.end(), [&](int64_t n) { return n >= 0 && n <= total; });
  require(in_range && std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) == total,
          "the parts {} do not add up to the size {}", sizes, total);
  require(sizes.size() == call.node().outputs.size(), "the parts {} are not one for each output", sizes);

  const auto part = [&](size_t i, int64_t start) {
    return copy_view(call, x, with_size(x.shape(), axis, sizes[i]), strides, start * strides[axis]);
  };
  int64_t start = sizes[0];
  for (size_t i = 1; i < sizes.size(); start += sizes[i++]) call.set_output(i, part(i, start));
  return part(0, 0);
}

Tensor concat(Call& call) {
  const Tensor& first = call.input(0);
  const size_t axis = resolve_axis(call.integer("axis"), first.rank());
  Shape shape = with_size(first.shape(), axis, 0);
  for (size_t i = 0; i < call.inputs().size(); ++i) {
    const Shape& other = call.input(i, first.dtype()).shape();
    require(other.size() == shape.size() && with_size(other, axis, shape[axis]) == shape,
            "shapes {} and {} cannot be joined along axis {}", first.shape(), other, axis);
    shape[axis] += other[axis];
  }
  Tensor y = call.make(first.dtype(), shape);
  const auto outer = static_cast<size_t>(y.size() ? around(shape, axis, axis).outer : 0);
  std::byte* to = y.bytes();
  for (size_t i = 0; i < outer; ++i) {
    for (const Tensor& x : call.inputs()) {
      const size_t bytes = x.byte_size() / outer;
      to = std::copy_n(x.bytes() + i * bytes, bytes, to);
    }
  }
  return y;
}

// Picks slices along an axis. The index -1 gives a slice of `filler`, which is one element or else zeros.
Tensor take(const Call& call, const Tensor& x, size_t axis, const Shape& indices, const Tensor& filler = {}) {
  Tensor y = call.make(x.dtype(), with_size(x.shape(), axis, std::ssize(indices)));
  if (y.size() == 0) return y;
  const auto [outer, size, inner] = around(x.shape(), axis, axis + 1);
  const Tensor filling = filler ? broadcast_to(call, filler.reshaped({}), {inner}) : Tensor();
  const size_t bytes = static_cast<size_t>(inner) * size_of(x.dtype());
  std::byte* to = y.bytes();
  for (int64_t i = 0; i < outer; ++i) {
    for (int64_t index : indices) {
      const std::byte* from = index < 0 ? filling.bytes() : x.bytes() + (i * size + index) * bytes;
      to = from ? std::copy_n(from, bytes, to) : std::fill_n(to, bytes, std::byte{0});
    }
  }
  return y;
}

Tensor gather(Call& call) {
  const Tensor &x = call.input(0), &chosen = call.input(1);
  const size_t axis = resolve_axis(call.integer("axis", 0), x.rank());
  const int64_t size = x.shape()[axis];
  Shape indices = to_integers(chosen);
  for (int64_t& index : indices) {
    require(index >= -size && index < size, "index {} is out of range for axis {} of shape {}", index, axis, x.shape());
    if (index < 0) index += size;
  }
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), chosen.shape().begin(), chosen.shape().end());
  return take(call, x, axis, indices).reshaped(shape);
}

// Where position i of an axis gets its value, if only the elements in `kept` are left. -1 is the constant.
int64_t padding_source(std::string_view mode, int64_t i, Cut kept) {
  const int64_t size = kept.count;
  i -= kept.start;
  if (i >= 0 && i < size) return kept.start + i;
  if (mode == "constant") return -1;
  require(size > 0, "an empty axis cannot be padded in mode '{}'", mode);
  if (mode == "edge" || size == 1) return kept.start + (i < 0 ? 0 : size - 1);
  const int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const int64_t phase = (i % period + period) % period;
  return kept.start + (phase < size ? phase : period - phase);
}

// Negative padding crops, and does so first.
Tensor pad_axis(const Call& call, const Tensor& x, size_t axis, int64_t before, int64_t after, const Tensor& filler) {
  const int64_t size = x.shape()[axis];
  require(std::min(before, after) >= INT32_MIN && std::max(before, after) <= INT32_MAX && before + size + after >= 0,
          "an axis of size {} cannot be padded by {} and {}", size, before, after);
  element_count(with_size(x.shape(), axis, before + size + after));  // before a list of that length is built
  const int64_t start = std::max<int64_t>(-before, 0);
  const Cut kept{start, size + std::min<int64_t>(after, 0) - start};
  const std::string_view mode = call.text("mode", "constant");
  Shape indices;
  for (int64_t i = -before; i < size + after; ++i) indices.push_back(padding_source(mode, i, kept));
  return take(call, x, axis, indices, filler);
}

Tensor pad(Call& call) {
  Tensor y = call.input(0);
  const std::string_view mode = call.text("mode", "constant");
  require(mode == "constant" || mode == "edge" || mode == "reflect" || mode == "wrap", "mode '{}' is not supported",
          mode);
  const auto axes = resolve_axes(call.has_input(3) ? call.integer_input(3) : first_axes(y.shape().size()), y.rank());
  const Shape pads = call.integers("pads", 1).value_or(Shape());
  require(pads.size() == 2 * axes.size(), "pads {} must have two values for each of {} axes", pads, axes.size());

  Tensor filler = call.has_input(2) ? call.scalar_input(2, y.dtype()) : Tensor();
  if (call.attribute("value")) filler = Tensor::of<float>({}, {call.real("value", 0)});
  require(!filler || filler.dtype() == y.dtype(), "attribute 'value' can only pad float32");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = pads[i], after = pads[axes.size() + i];
    if (before != 0 || after != 0) y = pad_axis(call, y, axes[i], before, after, filler);
  }
  return y;
}

constexpr Operator kMovementOperators[] = {
    {"Concat", concat, {1, kAny}, "axis"},
    {"Expand", expand, {2, 2}},
    {"Gather", gather, {2, 2}, "axis"},
    {"Pad", pad, {1, 4}, "mode pads value"},
    {"Slice", slice, {1, 5}, "axes ends starts"},
    {"Split", split, {1, 2}, "axis num_outputs split", kAny},
    {"Tile", tile, {2, 2}},
    {"Transpose", transpose, {1, 1}, "perm"},
};

}  // namespace

std::span<const Operator> movement_operators() { return kMovementOperators; }

}  // namespace tenon::cpu
