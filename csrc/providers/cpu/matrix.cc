// MatMul and Gemm.
#include <algorithm>

#include "providers/cpu/gemm.h"
#include "providers/cpu/layout.h"
#include "providers/cpu/operators.h"
#include "providers/cpu/scalar.h"

namespace tenon::cpu {
namespace {

// A tensor of rank 2 or more, seen as a batch of matrices.
struct Matrices {
  Shape batch;
  int64_t rows, columns;

  explicit Matrices(const Shape& shape)
      : batch(shape.begin(), shape.end() - 2), rows(shape[shape.size() - 2]), columns(shape.back()) {}
};

struct Sizes {
  int64_t rows, columns, depth;
};

template <class T>
void multiply(const T* a, const T* b, T* c, Sizes sizes) {
  const auto [rows, columns, depth] = sizes;
  std::fill_n(c, rows * columns, T{0});
  if constexpr (std::is_same_v<T, float>) {
    accumulate({rows, columns, depth, {a, depth, 1}, {b, columns, 1}, c, columns});
  } else {
    for (int64_t i = 0; i < rows; ++i, c += columns) {
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = 0; j < columns; ++j) c[j] = plus(c[j], times(a[i * depth + k], b[k * columns + j]));
      }
    }
  }
}

template <class T>
void multiply_batch(Rows& batch, const T* a, const T* b, T* c, Sizes sizes) {
  for (; !batch.done(); batch.next()) {
    for (int64_t i = 0; i < batch.length(); ++i) {
      multiply(a + (batch.offset(0) + i * batch.step(0)) * sizes.rows * sizes.depth,
               b + (batch.offset(1) + i * batch.step(1)) * sizes.depth * sizes.columns,
               c + (batch.position() + i) * sizes.rows * sizes.columns, sizes);
    }
  }
}

Tensor matmul(Call& call) {
  const Tensor &a = call.input(0), &b = call.input(1, a.dtype());
  require(a.rank() > 0 && b.rank() > 0, "scalars cannot be multiplied as matrices; use Mul");
  // As in numpy, a vector is a row on the left and a column on the right, and that axis is left out of the result.
  const Matrices left(a.rank() == 1 ? Shape{1, a.size()} : a.shape());
  const Matrices right(b.rank() == 1 ? Shape{b.size(), 1} : b.shape());
  require(left.columns == right.rows, "shapes {} and {} cannot be multiplied: {} columns against {} rows", a.shape(),
          b.shape(), left.columns, right.rows);

  Shape batch = broadcast_shapes(left.batch, right.batch), shape = batch;
  if (a.rank() > 1) shape.push_back(left.rows);
  if (b.rank() > 1) shape.push_back(right.columns);
  Tensor y = call.make(a.dtype(), shape);
  if (y.size() == 0) return y;

  Sizes sizes{left.rows, right.columns, left.columns};
  // With one matrix on the right, the whole batch is one tall product.
  const bool stacked = right.batch.empty();
  if (stacked) sizes.rows *= element_count(batch);
  // No ?: here: gcc 12's ASan ends the scope of its temporaries before an exception has destroyed them.
  Rows walk({}, {});
  if (!stacked) walk = Rows(batch, {broadcast_strides(left.batch, batch), broadcast_strides(right.batch, batch)});
  visit_number(a.dtype(), [&]<class T>(T) { multiply_batch(walk, a.data<T>(), b.data<T>(), y.data<T>(), sizes); });
  return y;
}

struct Operand {
  int64_t rows, columns;
  MatrixView view;

  Operand(const float* data, const Matrices& stored, bool transposed)
      : rows(transposed ? stored.columns : stored.rows),
        columns(transposed ? stored.rows : stored.columns),
        view(transposed ? MatrixView{data, 1, stored.columns} : MatrixView{data, stored.columns, 1}) {}
};

// y = alpha * y + beta * C
void scale_and_add_bias(const Call& call, const Tensor& y) {
  const float alpha = call.real("alpha", 1), beta = call.real("beta", 1);
  float* to = y.data<float>();
  if (alpha != 1) std::transform(to, to + y.size(), to, [=](float value) { return alpha * value; });
  if (!call.has_input(2)) return;
  const Tensor bias = broadcast_to(call, call.input(2, DType::float32), y.shape());
  if (beta == 0) return;  // not even a NaN in C may show
  std::transform(to, to + y.size(), bias.data<float>(), to, [=](float value, float c) { return value + beta * c; });
}

Tensor gemm(Call& call) {
  const Tensor &a = call.input(0, DType::float32), &b = call.input(1, DType::float32);
  require(b.rank() == 2 && (a.rank() == 2 || (call.opset() >= 29 && a.rank() > 0)),
          "the inputs must be matrices, but have shapes {} and {}", a.shape(), b.shape());
  const Matrices stored(a.rank() == 1 ? Shape{1, a.size()} : a.shape());
  const Operand left(a.data<float>(), stored, call.integer("transA", 0) && a.rank() > 1);
  const Operand right(b.data<float>(), Matrices(b.shape()), call.integer("transB", 0));
  require(left.columns == right.rows, "shapes {} and {} cannot be multiplied: {} columns against {} rows", a.shape(),
          b.shape(), left.columns, right.rows);

  Shape shape = stored.batch;
  if (a.rank() > 1) shape.push_back(left.rows);
  shape.push_back(right.columns);
  Tensor y = call.make(DType::float32, shape);
  std::fill_n(y.data<float>(), y.size(), 0.0f);
  Product product{left.rows, right.columns, left.columns, left.view, right.view, y.data<float>(), right.columns};
  for (const float* end = product.c + y.size(); product.c != end; product.c += left.rows * right.columns) {
    accumulate(product);
    product.a.data += left.rows * left.columns;
  }
  scale_and_add_bias(call, y);
  return y;
}

constexpr Operator kMatrixOperators[] = {
    {"Gemm", gemm, {2, 3}, "alpha beta transA transB"},
    {"MatMul", matmul, {2, 2}},
};

}  // namespace

std::span<const Operator> matrix_operators() { return kMatrixOperators; }

}  // namespace tenon::cpu
