// Convolutions with channels last. One time tap of a patch is then a run of neighbouring values, so the
// products read the input where it lies, with no unfolded copy.

// Some output frames of one clip.
struct Span {
  Index input_start, input_length, output_start, first, frames;
};

inline Index positions(Index size, const Axis& axis) { return divide_up(std::max<Index>(size - axis.phase, 0), axis.step); }

inline std::vector<Span> spans_of(const Image& input, const Image& output, const Axis& time) {
  constexpr Index kFrames = 48;
  const Lengths input_starts = starts_of(input.lengths), output_starts = starts_of(output.lengths);
  std::vector<Span> spans;
  for (size_t clip = 0; clip < input.lengths.size(); ++clip)
    for (Index first = 0, frames = positions(output.lengths[clip], time); first < frames; first += kFrames)
      spans.push_back({input_starts[clip], input.lengths[clip], output_starts[clip], first,
                       std::min(kFrames, frames - first)});
  return spans;
}

// The input frames under a span, `width` values apart, with zeros outside the clip and `margin` zeros before each.
inline Buffer window_of(const Image& input, const Span& span, const Axis& time, Index margin, Index width) {
  const Index frames = (span.frames - 1) * time.stride + time.taps, values = input.bands * input.channels;
  Buffer window(frames * width);
  std::fill_n(window.data(), frames * width, 0.f);
  for (Index i = 0; i < frames; ++i) {
    const Index frame = span.first * time.stride - time.padding + i;
    if (frame >= 0 && frame < span.input_length)
      std::copy_n(input.data + (span.input_start + frame) * values, values, window.data() + i * width + margin);
  }
  return window;
}

inline void correlate_spans(const Image& input, const Matrix& filters, const Axis& time, const Axis& band,
                            const Image& output) {
  const Buffer panels = pack_panels<false>(filters);
  const std::vector<Span> spans = spans_of(input, output, time);
  const Index width = input.bands * input.channels + 16, tap_words = band.taps * input.channels;
  const Index taps_at_once = std::max<Index>(1, kDepth / tap_words), frame_values = output.bands * output.channels;
  parallel_for(spans.size(), [&](Index task) {
    const Span& span = spans[task];
    const Buffer window = window_of(input, span, time, 0, width);
    float* frames = output.data + (span.output_start + span.first * time.step + time.phase) * frame_values;
    for (Index column = 0; column < output.channels; column += kPanel)
      for (Index tap = 0; tap < time.taps; tap += taps_at_once)
        for (Index position = 0; position < positions(output.bands, band); ++position) {
          // Taps that fall on the band padding are left out.
          const Index origin = position * band.stride - band.padding, low = std::max<Index>(origin, 0);
          const Index count = std::max<Index>(std::min(origin + band.taps, input.bands) - low, 0);
          const Index word = tap * tap_words + (low - origin) * input.channels;
          multiply_strip<false>({window.data() + tap * width + low * input.channels, time.stride * width, 1,
                                 panels.data() + column * filters.rows + word * kPanel, count * input.channels,
                                 frames + (position * band.step + band.phase) * output.channels + column,
                                 time.step * frame_values, output.channels - column, tap > 0,
                                 std::min(taps_at_once, time.taps - tap), width, tap_words * kPanel}, span.frames);
        }
  });
}

inline void add_filter_gradient(const Image& input, const Image& gradient, const Span& span, const Axis& time,
                                const Axis& band, float* sums) {
  const Index width = (input.bands + 2 * band.padding) * input.channels, tap_words = band.taps * input.channels;
  const Index frames_at_once = std::max<Index>(1, kDepth / gradient.bands);
  const Buffer window = window_of(input, span, time, band.padding * input.channels, width);
  Buffer panel(frames_at_once * gradient.bands * kPanel);
  std::fill_n(panel.data(), frames_at_once * gradient.bands * kPanel, 0.f);
  for (Index column = 0; column < gradient.channels; column += kPanel)
    for (Index frame = 0; frame < span.frames; frame += frames_at_once) {
      const Index frames = std::min(frames_at_once, span.frames - frame);
      const Index columns = std::min(kPanel, gradient.channels - column);
      const float* from = gradient.data + (span.output_start + span.first + frame) * gradient.bands * gradient.channels;
      for (Index i = 0; i < frames * gradient.bands; ++i)
        std::copy_n(from + i * gradient.channels + column, columns, panel.data() + i * kPanel);
      for (Index tap = 0; tap < time.taps; ++tap)
        multiply_strip<false>({window.data() + (frame * time.stride + tap) * width, 1, band.stride * input.channels,
                               panel.data(), gradient.bands, sums + tap * tap_words * gradient.channels + column,
                               gradient.channels, columns, true, frames, time.stride * width, gradient.bands * kPanel},
                              tap_words);
    }
}

inline void sum_filter_gradient(const Image& input, const Image& gradient, const Axis& time, const Axis& band,
                                float* out) {
  constexpr Index kPartialSums = 8;  // Fixed, so that the result does not depend on the threads.
  const std::vector<Span> spans = spans_of(input, gradient, time);
  const Index size = time.taps * band.taps * input.channels * gradient.channels;
  std::vector<float> partial(kPartialSums * size);
  parallel_for(kPartialSums, [&](Index part) {
    for (size_t i = part; i < spans.size(); i += kPartialSums)
      add_filter_gradient(input, gradient, spans[i], time, band, partial.data() + part * size);
  });
  std::fill_n(out, size, 0.f);
  for (Index part = 0; part < kPartialSums; ++part)
    for (Index i = 0; i < size; ++i) out[i] += partial[part * size + i];
}
