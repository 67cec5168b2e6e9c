// The CTC loss of one clip and its gradient by logit, with the blank last. States alternate: blank, label, blank...

constexpr float kImpossible = -1e30f;

DS2_INLINE float add_logs(float a, float b, float c) {
  const float top = larger(larger(a, b), c);
  return top + logarithm(exponential(a - top) + exponential(b - top) + exponential(c - top));
}

// Shifts the largest value to 0, which keeps float32 exact over long clips, and returns the shift.
inline float rebase(float* values, Index count) {
  float top = kImpossible;
#pragma omp simd reduction(max : top)
  for (Index i = 0; i < count; ++i) top = values[i] > top ? values[i] : top;
  for (Index i = 0; i < count; ++i) values[i] -= top;
  return top;
}

// Turns logs into shares of their sum, and returns the log of that sum.
inline float softmax(float* values, Index count) {
  const float top = rebase(values, count);
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < count; ++i) sum += values[i] = exponential(values[i]);
  for (Index i = 0; i < count; ++i) values[i] *= 1 / sum;
  return top + logarithm(sum);
}

inline float clip_ctc(const float* logits, Index frames, Index classes, const Lengths& labels, float* gradient) {
  const Index states = 2 * labels.size() + 1, width = states + 2;
  std::vector<std::int32_t> symbols(states, classes - 1);
  std::vector<float> skip_cost(width, kImpossible), emitted(states);
  for (size_t i = 0; i < labels.size(); ++i) {
    symbols[2 * i + 1] = labels[i];
    if (i && labels[i] != labels[i - 1]) skip_cost[2 * i + 1] = 0;
  }
  const auto emit = [&](Index frame) {
    for (Index s = 0; s < states; ++s) emitted[s] = logits[frame * classes + symbols[s]];
  };
  const float *skip = skip_cost.data(), *emission = emitted.data();

  // Row 0 is the start. Each row has two impossible states before it, so the loop needs no edge cases.
  std::vector<float> forward((frames + 1) * width, kImpossible);
  forward[2] = 0;
  double loss = 0;
  for (Index frame = 0; frame < frames; ++frame) {
    std::copy_n(logits + frame * classes, classes, gradient + frame * classes);
    loss += softmax(gradient + frame * classes, classes);
    emit(frame);
    const float* before = forward.data() + frame * width + 2;
    float* now = forward.data() + (frame + 1) * width + 2;
#pragma omp simd
    for (Index s = 0; s < states; ++s) now[s] = add_logs(before[s], before[s - 1], before[s - 2] + skip[s]) + emission[s];
    loss -= rebase(now, states);
  }
  const float* last = forward.data() + frames * width + 2;
  const float ending = add_logs(last[states - 1], last[states - 2], kImpossible);
  if (ending < kImpossible / 2) return INFINITY;

  std::vector<float> later(width, kImpossible), backward(states);
  later[states - 1] = 0;
  for (Index frame = frames - 1; frame >= 0; --frame) {
    float *after = later.data(), *now = backward.data(), *occupancy = forward.data() + (frame + 1) * width + 2;
    emit(frame);
#pragma omp simd
    for (Index s = 0; s < states; ++s) now[s] = add_logs(after[s], after[s + 1], after[s + 2] + skip[s + 2]);
    for (Index s = 0; s < states; ++s) occupancy[s] += now[s];
    for (Index s = 0; s < states; ++s) after[s] = now[s] + emission[s];
    rebase(after, states);
    softmax(occupancy, states);
    float blanks = 0;
    for (Index s = 0; s < states; s += 2) blanks += occupancy[s];
    gradient[frame * classes + classes - 1] -= blanks;
    for (Index s = 1; s < states; s += 2) gradient[frame * classes + symbols[s]] -= occupancy[s];
  }
  return loss - ending;
}
