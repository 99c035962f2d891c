// Operators that map each element by itself.
#include <cmath>

#include "providers/cpu/operators.h"
#include "providers/cpu/scalar.h"

namespace tenon::cpu {
namespace {

template <class T, class Function>
Tensor map(const Call& call, Function function) {
  using Result = decltype(function(T{}));
  const Tensor& x = call.input(0, dtype_of<T>());
  Tensor y = call.make(dtype_of<Result>(), x.shape());
  const T* from = x.data<T>();
  Result* to = y.data<Result>();
  for (int64_t i = 0, size = x.size(); i < size; ++i) to[i] = function(from[i]);
  return y;
}

template <float (*function)(float)>
Tensor on_floats(Call& call) {
  return map<float>(call, [](float x) { return function(x); });
}

template <const auto& function>
Tensor on_each_number(Call& call) {
  return visit_number(call.input(0).dtype(), [&]<class T>(T) { return map<T>(call, function); });
}

constexpr auto absolute = []<class T>(T x) { return x < 0 ? negate(x) : plus(x, T{0}); };  // adding turns -0.0 into 0.0
constexpr auto relu = []<class T>(T x) { return x < 0 ? T{0} : x; };

float reciprocal(float x) { return 1 / x; }
float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float softplus(float x) { return larger(x, 0.0f) + std::log1p(std::exp(-std::abs(x))); }
float clamp_to_unit(float x) { return smaller(larger(x, 0.0f), 1.0f); }
float hard_swish(float x) { return x * clamp_to_unit(x / 6 + 0.5f); }
float exact_gelu(float x) { return 0.5f * x * std::erfc(x * -0.70710678f); }
float tanh_gelu(float x) { return 0.5f * x * (1 + std::tanh(0.79788456f * (x + 0.044715f * x * x * x))); }

Tensor gelu(Call& call) {
  const std::string_view kind = call.text("approximate", "none");
  require(kind == "none" || kind == "tanh", "approximate must be 'none' or 'tanh', not '{}'", kind);
  return kind == "none" ? on_floats<exact_gelu>(call) : on_floats<tanh_gelu>(call);
}

Tensor leaky_relu(Call& call) {
  return map<float>(call, [alpha = call.real("alpha", 0.01f)](float x) { return x < 0 ? alpha * x : x; });
}

Tensor elu(Call& call) {
  return map<float>(call, [alpha = call.real("alpha", 1)](float x) { return x < 0 ? alpha * std::expm1(x) : x; });
}

Tensor hard_sigmoid(Call& call) {
  const float alpha = call.real("alpha", 0.2f), beta = call.real("beta", 0.5f);
  return map<float>(call, [=](float x) { return clamp_to_unit(alpha * x + beta); });
}

Tensor logical_not(Call& call) {
  return map<bool>(call, [](bool x) { return !x; });
}

// An attribute before opset 11, and an input since.
template <class T>
T clip_bound(const Call& call, const char* name, size_t index, T fallback) {
  if (call.has_input(index)) return *call.scalar_input(index, dtype_of<T>()).template data<T>();
  return call.attribute(name) ? convert<T>(call.real(name, 0)) : fallback;
}

Tensor clip(Call& call) {
  return visit_number(call.input(0).dtype(), [&]<class T>(T) {
    const T low = clip_bound(call, "min", 1, lowest<T>()), high = clip_bound(call, "max", 2, highest<T>());
    return map<T>(call, [=](T x) { return smaller(larger(x, low), high); });
  });
}

Tensor cast_to(const Call& call, DType dtype) {
  if (call.input(0).dtype() == dtype) return call.input(0);
  return visit_any(call.input(0).dtype(), [&]<class From>(From) {
    return visit_any(dtype, [&]<class To>(To) { return map<From>(call, [](From x) { return convert<To>(x); }); });
  });
}

Tensor cast(Call& call) { return cast_to(call, dtype_from_onnx(call.integer("to"))); }
Tensor cast_like(Call& call) { return cast_to(call, call.input(1).dtype()); }

constexpr Operator kUnaryOperators[] = {
    {"Abs", on_each_number<absolute>},
    {"Cast", cast, {1, 1}, "to saturate round_mode"},  // the last two concern only 8-bit floats
    {"CastLike", cast_like, {2, 2}, "saturate round_mode"},
    {"Ceil", on_floats<ceilf>},
    {"Clip", clip, {1, 3}, "min max"},
    {"Cos", on_floats<cosf>},
    {"Elu", elu, {1, 1}, "alpha"},
    {"Erf", on_floats<erff>},
    {"Exp", on_floats<expf>},
    {"Floor", on_floats<floorf>},
    {"Gelu", gelu, {1, 1}, "approximate"},
    {"HardSigmoid", hard_sigmoid, {1, 1}, "alpha beta"},
    {"HardSwish", on_floats<hard_swish>},
    {"LeakyRelu", leaky_relu, {1, 1}, "alpha"},
    {"Log", on_floats<logf>},
    {"Neg", on_each_number<negate>},
    {"Not", logical_not},
    {"Reciprocal", on_floats<reciprocal>},
    {"Relu", on_each_number<relu>},
    {"Sigmoid", on_floats<sigmoid>},
    {"Sin", on_floats<sinf>},
    {"Softplus", on_floats<softplus>},
    {"Sqrt", on_floats<sqrtf>},
    {"Tanh", on_floats<tanhf>},
};

}  // namespace

std::span<const Operator> unary_operators() { return kUnaryOperators; }

}  // namespace tenon::cpu
