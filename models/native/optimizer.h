// Whole-model updates, each in one sweep through memory.

constexpr Index kChunk = 1 << 16;

inline void for_each_chunk(Index size, const std::function<void(Index at, Index count)>& run) {
  parallel_for(divide_up(size, kChunk), [&](Index chunk) { run(chunk * kChunk, std::min(kChunk, size - chunk * kChunk)); });
}

inline void adam_chunk(const AdamStep step, Index size, const float* gradient, float* weights, float* first,
                       float* second) {
  const float kept = 1 - step.rate * step.decoupled_decay, rate = step.rate / step.correction1;
  const float unbias = 1 / step.correction2;
#pragma omp simd
  for (Index i = 0; i < size; ++i) {
    const float g = gradient[i] * step.gradient_scale + step.coupled_decay * weights[i];
    first[i] = step.beta1 * first[i] + (1 - step.beta1) * g;
    second[i] = step.beta2 * second[i] + (1 - step.beta2) * g * g;
    weights[i] = weights[i] * kept - rate * first[i] / (__builtin_sqrtf(second[i] * unbias) + step.epsilon);
  }
}

inline void blend_chunk(Index size, float share, const float* source, float* target) {
#pragma omp simd
  for (Index i = 0; i < size; ++i) target[i] += share * (source[i] - target[i]);
}

inline double squares_of_chunk(Index size, const float* values) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < size; ++i) sum += static_cast<double>(values[i]) * values[i];
  return sum;
}
