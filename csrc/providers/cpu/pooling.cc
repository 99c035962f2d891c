// MaxPool and AveragePool.
#include "providers/cpu/operators.h"
#include "providers/cpu/scalar.h"
#include "providers/cpu/window.h"

namespace tenon::cpu {
namespace {

// The part of the input that one output reads.
struct Patch {
  const Window& window;
  int64_t channel;  // counted through the whole batch
  std::array<int64_t, 3> out = {};
  std::array<Range, 3> taps = {};

  // Calls visit(index) for each element of the input that it covers.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const auto& [depth, height, width] = window.axes;
    for (int64_t i = taps[0].begin; i < taps[0].end; ++i) {
      const int64_t plane = channel * depth.input + depth.source(out[0], i);
      for (int64_t j = taps[1].begin; j < taps[1].end; ++j) {
        const int64_t line = plane * height.input + height.source(out[1], j);
        for (int64_t k = taps[2].begin; k < taps[2].end; ++k) visit(line * width.input + width.source(out[2], k));
      }
    }
  }

  int64_t size(bool with_padding) const {
    int64_t count = 1;
    for (size_t i = 0; i < out.size(); ++i) {
      count *= (with_padding ? window.axes[i].taps_inside_padding(out[i]) : taps[i]).size();
    }
    return count;
  }

  // Moves to the next output in row-major order.
  void advance() {
    for (size_t i = out.size(); i-- > 0;) {
      out[i] = out[i] + 1 < window.axes[i].output ? out[i] + 1 : 0;
      taps[i] = window.axes[i].taps_inside(out[i]);
      if (out[i] != 0) return;
    }
    ++channel;
  }
};

Patch first_patch(const Window& window) {
  Patch patch{window, 0};
  for (size_t i = 0; i < patch.taps.size(); ++i) patch.taps[i] = window.axes[i].taps_inside(0);
  return patch;
}

Window pooling_window(const Call& call) {
  const std::optional<Shape> kernel = call.integers("kernel_shape");
  require(kernel.has_value(), "attribute 'kernel_shape' is missing");
  return Window(call, call.input(0).shape(), *kernel);
}

// The same element's index if the spatial axes of each channel were stored in reverse order.
int64_t column_major(const Window& window, int64_t index) {
  const auto& [depth, height, width] = window.axes;
  const int64_t within = index % window.input_size(), line = within / width.input;
  return index - within + (within % width.input * height.input + line % height.input) * depth.input +
         line / height.input;
}

Tensor max_pool(Call& call) {
  const Tensor& x = call.input(0, DType::float32);
  const Window window = pooling_window(call);
  const bool reversed = call.flag("storage_order", false);
  Tensor y = call.make(DType::float32, window.output_shape(x.shape(), x.shape()[1]));
  const Tensor indices = call.wants_output(1) ? call.make(DType::int64, y.shape()) : Tensor();
  const float* from = x.data<float>();
  float* to = y.data<float>();
  Patch patch = first_patch(window);
  for (int64_t i = 0; i < y.size(); ++i, patch.advance()) {
    float best = lowest<float>();
    int64_t where = -1;
    patch.for_each([&](int64_t index) {
      if (from[index] > best || from[index] != from[index] || where < 0) best = from[where = index];
    });
    to[i] = best;
    if (indices) indices.data<int64_t>()[i] = reversed && where >= 0 ? column_major(window, where) : where;
  }
  call.set_output(1, indices);
  return y;
}

// ceil_mode can push the last window beyond the padding. That part is not counted, as in PyTorch, where such models
// come from. PyTorch has no dilation here, and for that onnx's test data and onnxruntime give different results.
void refuse_disputed_overhang(const Window& window) {
  for (const WindowAxis& axis : window.axes) {
    require(axis.dilation == 1 || axis.taps_inside_padding(axis.output - 1).size() == axis.kernel,
            "count_include_pad is not supported for a dilated window that ends beyond the padding; turn off ceil_mode");
  }
}

Tensor average_pool(Call& call) {
  const Tensor& x = call.input(0, DType::float32);
  const Window window = pooling_window(call);
  const bool with_padding = call.flag("count_include_pad", false);
  if (with_padding) refuse_disputed_overhang(window);
  Tensor y = call.make(DType::float32, window.output_shape(x.shape(), x.shape()[1]));
  const float* from = x.data<float>();
  float* to = y.data<float>();
  Patch patch = first_patch(window);
  for (int64_t i = 0; i < y.size(); ++i, patch.advance()) {
    double sum = 0;
    patch.for_each([&](int64_t index) { sum += from[index]; });
    to[i] = static_cast<float>(sum / static_cast<double>(patch.size(with_padding)));
  }
  return y;
}

constexpr Operator kPoolingOperators[] = {
    {"AveragePool", average_pool, {1, 1}, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"MaxPool", max_pool, {1, 1}, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", 2},
};

}  // namespace

std::span<const Operator> pooling_operators() { return kPoolingOperators; }

}  // namespace tenon::cpu
