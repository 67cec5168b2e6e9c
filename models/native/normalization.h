// Layer norm and batch norm, with the clipped ReLU that may follow them.

constexpr Index kNormParts = 8;  // Fixed, so that sums over rows do not depend on the threads.

inline void for_each_part(Index rows, const std::function<void(Index part, Index first, Index end)>& run) {
  parallel_for(kNormParts, [&](Index part) { run(part, rows * part / kNormParts, rows * (part + 1) / kNormParts); });
}

// Two sums by column: `add(row, first, second)` adds one row's terms.
template <typename Add>
void sum_columns(const Normalization& norm, float* first, float* second, const Add& add) {
  const Index n = norm.columns;
  std::vector<double> partial(kNormParts * 2 * n);
  for_each_part(norm.rows, [&](Index part, Index row, Index end) {
    std::vector<float> sums(2 * n);
    while (row < end) {
      std::fill(sums.begin(), sums.end(), 0.f);
      for (const Index stop = std::min(end, row + 256); row < stop; ++row) add(row, sums.data(), sums.data() + n);
      for (Index j = 0; j < 2 * n; ++j) partial[part * 2 * n + j] += sums[j];
    }
  });
  for (Index j = 0; j < 2 * n; ++j) {
    double total = 0;
    for (Index part = 0; part < kNormParts; ++part) total += partial[part * 2 * n + j];
    (j < n ? first[j] : second[j - n]) = total;
  }
}

inline void measure_columns(const Normalization& norm) {
  const Index n = norm.columns;
  std::vector<float> sums(n), squares(n);
  std::fill_n(norm.mean, n, 0.f);
  // The second sweep is centred on the first one's mean, which keeps the variance exact.
  for (int sweep = 0; sweep < 2; ++sweep) {
    sum_columns(norm, sums.data(), squares.data(), [&](Index row, float* __restrict sum, float* __restrict square) {
      for (Index j = 0; j < n; ++j) {
        const float centred = norm.input[row * n + j] - norm.mean[j];
        sum[j] += centred;
        square[j] += centred * centred;
      }
    });
    for (Index j = 0; j < n; ++j) norm.mean[j] += sums[j] / norm.rows;
  }
  for (Index j = 0; j < n; ++j) norm.variance[j] = squares[j] / norm.rows;
}

inline void measure_row(const float* x, Index n, float& mean, float& variance) {
  float sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
  for (Index j = 0; j < n; ++j) sum += x[j];
  const float centre = sum / n;
#pragma omp simd reduction(+ : squares)
  for (Index j = 0; j < n; ++j) squares += (x[j] - centre) * (x[j] - centre);
  mean = centre;
  variance = squares / n;
}

DS2_INLINE float inverse_deviation(const Normalization& norm, Index at) {
  return 1 / __builtin_sqrtf(norm.variance[at] + norm.epsilon);
}

inline std::vector<float> column_factors(const Normalization& norm) {
  std::vector<float> factors(norm.by_row ? 0 : norm.columns);
  for (size_t j = 0; j < factors.size(); ++j) factors[j] = inverse_deviation(norm, j);
  return factors;
}

struct Clip {
  float low, high;
  explicit Clip(float ceiling) : low(ceiling > 0 ? 0 : -INFINITY), high(ceiling > 0 ? ceiling : INFINITY) {}
  DS2_INLINE float apply(float y) const { return smaller(larger(y, low), high); }
  DS2_INLINE float pass(float y, float gradient) const { return (y <= low) | (y >= high) ? 0 : gradient; }
};

template <bool kByRow>
void normalize_rows(const Normalization& norm, float* output) {
  if (!kByRow && norm.measured) measure_columns(norm);
  const std::vector<float> factors = column_factors(norm);
  for_each_part(norm.rows, [&](Index, Index row, Index end) {
    const Index n = norm.columns;
    const Clip clip(norm.ceiling);
    const float *mean = norm.mean, *scale = norm.scale, *shift = norm.shift, *factor = factors.data();
    for (; row < end; ++row) {
      const float* x = norm.input + row * n;
      float* y = output + row * n;
      if (kByRow) measure_row(x, n, norm.mean[row], norm.variance[row]);
      const float row_mean = kByRow ? mean[row] : 0, row_factor = kByRow ? inverse_deviation(norm, row) : 0;
#pragma omp simd
      for (Index j = 0; j < n; ++j)
        y[j] = clip.apply((kByRow ? (x[j] - row_mean) * row_factor : (x[j] - mean[j]) * factor[j]) * scale[j] + shift[j]);
    }
  });
}

inline void layer_norm_backward(const Normalization& norm, const float* gradient, float* input_gradient,
                                float* scale_gradient, float* shift_gradient) {
  sum_columns(norm, scale_gradient, shift_gradient, [&](Index row, float* d_scale, float* d_shift) {
    const Index n = norm.columns;
    const Clip clip(norm.ceiling);
    const float *x = norm.input + row * n, *d_y = gradient + row * n, *scale = norm.scale, *shift = norm.shift;
    const float mean = norm.mean[row], factor = inverse_deviation(norm, row);
    float *d_x = input_gradient + row * n, sum = 0, weighted = 0;
#pragma omp simd reduction(+ : sum, weighted)
    for (Index j = 0; j < n; ++j) {
      const float unit = (x[j] - mean) * factor, passed = clip.pass(unit * scale[j] + shift[j], d_y[j]);
      d_scale[j] += passed * unit;
      d_shift[j] += passed;
      sum += d_x[j] = passed * scale[j];
      weighted += passed * scale[j] * unit;
    }
    const float offset = sum / n, slope = weighted / n * factor;
#pragma omp simd
    for (Index j = 0; j < n; ++j) d_x[j] = factor * (d_x[j] - offset - (x[j] - mean) * slope);
  });
}

inline void batch_norm_backward(const Normalization& norm, const float* gradient, float* input_gradient,
                                float* scale_gradient, float* shift_gradient) {
  const std::vector<float> factors = column_factors(norm);
  sum_columns(norm, scale_gradient, shift_gradient, [&](Index row, float* d_scale, float* d_shift) {
    const Index n = norm.columns;
    const Clip clip(norm.ceiling);
    const float *x = norm.input + row * n, *d_y = gradient + row * n, *scale = norm.scale, *shift = norm.shift;
    const float *mean = norm.mean, *factor = factors.data();
    float* d_x = input_gradient + row * n;
#pragma omp simd
    for (Index j = 0; j < n; ++j) {
      const float unit = (x[j] - mean[j]) * factor[j], passed = clip.pass(unit * scale[j] + shift[j], d_y[j]);
      d_scale[j] += passed * unit;
      d_shift[j] += d_x[j] = passed;
    }
  });
  for_each_part(norm.rows, [&](Index, Index row, Index end) {
    const Index n = norm.columns;
    const float share = norm.measured ? 1.f / norm.rows : 0.f, *scale = norm.scale, *mean = norm.mean;
    const float *factor = factors.data(), *d_scale = scale_gradient, *d_shift = shift_gradient;
    for (; row < end; ++row) {
      const float* x = norm.input + row * n;
      float* d_x = input_gradient + row * n;
#pragma omp simd
      for (Index j = 0; j < n; ++j)
        d_x[j] = scale[j] * factor[j] * (d_x[j] - share * (d_shift[j] + (x[j] - mean[j]) * factor[j] * d_scale[j]));
    }
  });
}
