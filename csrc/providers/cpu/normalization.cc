// Softmax and the normalization layers.
#include <algorithm>
#include <cmath>

#include "providers/cpu/layout.h"
#include "providers/cpu/operators.h"
#include "providers/cpu/scalar.h"

namespace tenon::cpu {
namespace {

template <bool logarithm>
void softmax_line(const float* x, float* y, int64_t count, int64_t step) {
  const int64_t end = count * step;
  float largest = lowest<float>();
  for (int64_t i = 0; i < end; i += step) largest = std::max(largest, x[i]);
  for (int64_t i = 0; i < end; i += step) y[i] = std::exp(x[i] - largest);
  double sum = 0;
  for (int64_t i = 0; i < end; i += step) sum += y[i];
  const auto term = static_cast<float>(logarithm ? std::log(sum) : 1 / sum);
  for (int64_t i = 0; i < end; i += step) y[i] = logarithm ? x[i] - largest - term : y[i] * term;
}

template <bool logarithm>
Tensor softmax(Call& call) {
  const Tensor& x = call.input(0, DType::float32);
  // Before opset 13, it works on all axes from `axis` on.
  const bool one_axis = call.opset() >= 13;
  const size_t axis = resolve_axis(call.integer("axis", one_axis ? -1 : 1), x.rank());
  const auto [outer, count, inner] = around(x.shape(), axis, one_axis ? axis + 1 : x.shape().size());
  Tensor y = call.make(DType::float32, x.shape());
  if (y.size() == 0) return y;
  for (int64_t line = 0; line < outer * inner; ++line) {
    const int64_t start = line / inner * count * inner + line % inner;
    softmax_line<logarithm>(x.data<float>() + start, y.data<float>() + start, count, inner);
  }
  return y;
}

Around around_channels(const Tensor& x) {
  require(x.rank() >= 2, "the input needs a batch and a channel dimension, but has shape {}", x.shape());
  return around(x.shape(), 1, 2);
}

Tensor batch_normalization(Call& call) {
  require(!call.flag("training_mode", false), "training mode is not supported; export the model for inference");
  const Tensor& x = call.input(0, DType::float32);
  const Around parts = around_channels(x);
  const auto per_channel = [&](size_t index) {
    const Tensor& values = call.input(index, DType::float32);
    require(values.shape() == Shape{parts.middle}, "input {} has shape {}, but there are {} channels", index,
            values.shape(), parts.middle);
    return values.data<float>();
  };
  const float *scale = per_channel(1), *bias = per_channel(2), *mean = per_channel(3), *variance = per_channel(4);
  const float epsilon = call.real("epsilon", 1e-5f);

  Tensor y = call.make(DType::float32, x.shape());
  for (int64_t start = 0; start < x.size(); start += parts.inner) {
    const int64_t c = start / parts.inner % parts.middle;
    const float factor = scale[c] / std::sqrt(variance[c] + epsilon), centre = mean[c], shift = bias[c];
    const float* from = x.data<float>() + start;
    std::transform(from, from + parts.inner, y.data<float>() + start,
                   [=](float value) { return (value - centre) * factor + shift; });
  }
  return y;
}

struct Moments {
  float mean, inverse_deviation;
};

Moments standardize(const float* x, float* y, int64_t count, float epsilon) {
  double sum = 0, squares = 0;
  for (int64_t i = 0; i < count; ++i) sum += x[i];
  const double mean = sum / static_cast<double>(count);
  for (int64_t i = 0; i < count; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const double inverse = 1 / std::sqrt(squares / static_cast<double>(count) + epsilon);
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<float>((x[i] - mean) * inverse);
  return {static_cast<float>(mean), static_cast<float>(inverse)};
}

// y = function(y, operand), with the operand broadcast.
template <class Function>
void update(const Tensor& y, const Tensor& operand, Function function) {
  for (Rows rows(y.shape(), {broadcast_strides(operand.shape(), y.shape())}); !rows.done(); rows.next()) {
    float* to = y.data<float>() + rows.position();
    const float* from = operand.data<float>() + rows.offset(0);
    for (int64_t i = 0, length = rows.length(), step = rows.step(0); i < length; ++i) {
      to[i] = function(to[i], from[i * step]);
    }
  }
}

Tensor layer_normalization(Call& call) {
  require(call.integer("stash_type", 1) == 1, "only float32 is supported as stash_type");
  const Tensor& x = call.input(0, DType::float32);
  const size_t axis = resolve_axis(call.integer("axis", -1), x.rank());
  const int64_t count = around(x.shape(), axis, x.shape().size()).middle;
  const float epsilon = call.real("epsilon", 1e-5f);

  Shape reduced = x.shape();
  std::fill(reduced.begin() + axis, reduced.end(), 1);
  Tensor y = call.make(DType::float32, x.shape());
  const Tensor means = call.make(DType::float32, reduced), inverses = call.make(DType::float32, reduced);
  for (int64_t i = 0; i < means.size(); ++i) {
    const Moments moments = standardize(x.data<float>() + i * count, y.data<float>() + i * count, count, epsilon);
    means.data<float>()[i] = moments.mean;
    inverses.data<float>()[i] = moments.inverse_deviation;
  }
  update(y, call.input(1, DType::float32), times);
  if (call.has_input(2)) update(y, call.input(2, DType::float32), plus);
  call.set_output(1, means);
  call.set_output(2, inverses);
  return y;
}

Tensor local_response_normalization(Call& call) {
  const Tensor& x = call.input(0, DType::float32);
  const auto [batch, channels, inner] = around_channels(x);
  const int64_t size = call.integer("size");
  require(size > 0, "size must be positive, but is {}", size);
  const float scale = call.real("alpha", 1e-4f) / static_cast<float>(size);
  const float beta = call.real("beta", 0.75f), bias = call.real("bias", 1);

  Tensor y = call.make(DType::float32, x.shape());
  for (int64_t start = 0; start < x.size(); start += inner) {
    const int64_t c = start / inner % channels;
    const float* from = x.data<float>() + start;
    float* to = y.data<float>() + start;
    std::fill_n(to, inner, 0.0f);
    for (int64_t other = -std::min(c, (size - 1) / 2); other <= std::min(channels - 1 - c, size / 2); ++other) {
      const float* neighbour = from + other * inner;
      for (int64_t i = 0; i < inner; ++i) to[i] += neighbour[i] * neighbour[i];
    }
    for (int64_t i = 0; i < inner; ++i) to[i] = from[i] / std::pow(bias + scale * to[i], beta);
  }
  return y;
}

constexpr Operator kNormalizationOperators[] = {
    {"BatchNormalization", batch_normalization, {5, 5}, "epsilon momentum training_mode", 1, 7},
    {"LayerNormalization", layer_normalization, {2, 3}, "axis epsilon stash_type", 3},
    {"LogSoftmax", softmax<true>, {1, 1}, "axis"},
    {"LRN", local_response_normalization, {1, 1}, "alpha beta bias size"},
    {"Softmax", softmax<false>, {1, 1}, "axis"},
};

}  // namespace

std::span<const Operator> normalization_operators() { return kNormalizationOperators; }

}  // namespace tenon::cpu
