// The likeliest CTC alignment of a known text (Viterbi).
#pragma once

#include "lexicon.h"

namespace ds2 {

// For each frame, the position in `labels` that it emits, or -1 for a blank. Empty when there is no alignment.
//
// States alternate between blanks (even) and labels (odd). Where frames times states is over `max_cells`, only a
// band of states around the leading one is followed.
inline std::vector<int32_t> force_align(const float* log_probs, int64_t frames, size_t columns, int32_t blank,
                                        const std::vector<int32_t>& labels, int64_t max_cells) {
  if (frames == 0) return {};
  const int64_t states = 2 * static_cast<int64_t>(labels.size()) + 1;
  const int64_t width = std::min(states, std::max<int64_t>(max_cells / frames, 16));
  auto can_skip_blank = [&](int64_t state) {
    return state % 2 && state > 1 && labels[state / 2] != labels[state / 2 - 1];
  };

  std::vector<int64_t> frames_to_end(states, 0);
  for (int64_t state = states - 3; state >= 0; --state) {
    frames_to_end[state] = 1 + frames_to_end[state + (can_skip_blank(state + 2) ? 2 : 1)];
  }

  std::vector<double> scores(states, kImpossible);
  std::vector<uint8_t> steps(frames * width);
  std::vector<int64_t> band_starts(frames);
  scores[0] = 0;
  int64_t leader = 0, first = 0;
  for (int64_t frame = 0; frame < frames; ++frame, log_probs += columns) {
    const int64_t previous_first = first;
    band_starts[frame] = first = std::clamp(leader - width / 2, first, states - width);
    double best = kImpossible;
    for (int64_t state = first + width - 1; state >= first; --state) {
      int step = 0;
      if (state > 0 && scores[state - 1] > scores[state]) step = 1;
      if (can_skip_blank(state) && scores[state - 2] > scores[state - step]) step = 2;
      steps[frame * width + state - first] = step;
      const bool in_time = frames_to_end[state] < frames - frame;
      scores[state] = in_time ? scores[state - step] + log_probs[state % 2 ? labels[state / 2] : blank] : kImpossible;
      if (scores[state] > best) best = scores[leader = state];
    }
    if (best == kImpossible) return {};
    std::fill(scores.begin() + previous_first, scores.begin() + first, kImpossible);
  }

  std::vector<int32_t> positions(frames);
  for (int64_t frame = frames - 1, state = leader; frame >= 0; --frame) {
    positions[frame] = state % 2 ? static_cast<int32_t>(state / 2) : -1;
    state -= steps[frame * width + state - band_starts[frame]];
  }
  return positions;
}

}  // namespace ds2
