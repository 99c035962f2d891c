// Conv, as a matrix product of the weights with the unfolded input.
#include <algorithm>

#include "providers/cpu/gemm.h"
#include "providers/cpu/layout.h"
#include "providers/cpu/operators.h"
#include "providers/cpu/window.h"

namespace tenon::cpu {
namespace {

// The input is unfolded a few lines of the output at a time, in about this many elements.
constexpr int64_t kScratchElements = int64_t{1} << 18;

// Writes what one tap sees of one channel, for some lines of the output. Returns the end of what it wrote.
float* unfold_tap(const Window& window, const float* channel, std::array<int64_t, 3> tap, Range lines, float* to) {
  const auto& [depth, height, width] = window.axes;
  const Range inside = width.outputs_inside(tap[2]);
  std::fill_n(to, lines.size() * width.output, 0.0f);
  for (int64_t line = lines.begin; line < lines.end; ++line, to += width.output) {
    const int64_t z = depth.source(line / height.output, tap[0]), y = height.source(line % height.output, tap[1]);
    if (z < 0 || z >= depth.input || y < 0 || y >= height.input) continue;
    const float* from = channel + (z * height.input + y) * width.input;
    for (int64_t x = inside.begin; x < inside.end; ++x) to[x] = from[width.source(x, tap[2])];
  }
  return to;
}

// Writes a matrix with a row for each channel and tap, and a column for each output.
void unfold(const Window& window, const float* input, int64_t channels, Range lines, float* to) {
  const auto& [depth, height, width] = window.axes;
  const int64_t plane = height.kernel * width.kernel;
  for (int64_t channel = 0; channel < channels; ++channel, input += window.input_size()) {
    for (int64_t tap = 0; tap < depth.kernel * plane; ++tap) {
      to = unfold_tap(window, input, {tap / plane, tap % plane / width.kernel, tap % width.kernel}, lines, to);
    }
  }
}

bool is_pointwise(const Window& window) {
  return std::all_of(window.axes.begin(), window.axes.end(), [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
  });
}

// One group of one image. `product` has the weights and the output, and lacks only the unfolded input.
void convolve(const Call& call, const Window& window, const float* input, int64_t channels, Product product) {
  if (is_pointwise(window)) {
    product.b = {input, product.columns, 1};
    return accumulate(product);
  }
  const int64_t width = window.axes[2].output, all_lines = product.columns / width;
  const int64_t batch =
      std::clamp<int64_t>(kScratchElements / width / std::max<int64_t>(product.depth, 1), 1, all_lines);
  const Tensor scratch = call.make(DType::float32, {product.depth, batch, width});
  for (int64_t line = 0; line < all_lines; line += batch) {
    const Range lines{line, std::min(line + batch, all_lines)};
    unfold(window, input, channels, lines, scratch.data<float>());
    product.columns = lines.size() * width;
    product.b = {scratch.data<float>(), product.columns, 1};
    accumulate(product);
    product.c += product.columns;
  }
}

// The output, filled with the bias.
Tensor start_output(const Call& call, const Shape& shape) {
  if (!call.has_input(2)) {
    Tensor y = call.make(DType::float32, shape);
    std::fill_n(y.data<float>(), y.size(), 0.0f);
    return y;
  }
  const Tensor& bias = call.input(2, DType::float32);
  require(bias.shape() == Shape{shape[1]}, "the bias has shape {}, but there are {} filters", bias.shape(), shape[1]);
  Shape strides(shape.size(), 0);
  strides[1] = 1;
  return copy_view(call, bias, shape, strides);
}

Tensor conv(Call& call) {
  const Tensor &x = call.input(0, DType::float32), &w = call.input(1, DType::float32);
  require(x.rank() >= 3 && w.rank() == x.rank(), "the input {} and the weights {} must have one rank, of 3 or more",
          x.shape(), w.shape());
  const int64_t groups = call.integer("group", 1), filters = w.shape()[0], channels = w.shape()[1];
  require(groups > 0 && filters % groups == 0 && x.shape()[1] % groups == 0 && x.shape()[1] / groups == channels,
          "the weights {} do not fit the channels of the input {} in {} groups", w.shape(), x.shape(), groups);
  const Shape kernel(w.shape().begin() + 2, w.shape().end());
  require(call.integers("kernel_shape").value_or(kernel) == kernel, "kernel_shape differs from the weights' {}",
          kernel);

  const Window window(call, x.shape(), kernel);
  Tensor y = start_output(call, window.output_shape(x.shape(), filters));
  if (y.size() == 0) return y;
  const int64_t rows = filters / groups, columns = around(y.shape(), 1, 2).inner, depth = w.size() / filters;
  for (int64_t i = 0; i < x.shape()[0] * groups; ++i) {
    const MatrixView weights{w.data<float>() + i % groups * rows * depth, depth, 1};
    convolve(call, window, x.data<float>() + i * channels * window.input_size(), channels,
             {rows, columns, depth, weights, {}, y.data<float>() + i * rows * columns, columns});
  }
  return y;
}

constexpr Operator kConvolutionOperators[] = {
    {"Conv", conv, {2, 3}, "auto_pad dilations group kernel_shape pads strides"},
};

}  // namespace

std::span<const Operator> convolution_operators() { return kConvolutionOperators; }

}  // namespace tenon::cpu
