// Where each prefix of each frame's beam came from. Walking it backwards gives the probability of each word in the
// light of what followed it, the texts that lost to a rival included.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace ds2 {

// The probability that a symbol was written in `frame`, and brought the word under way to `word_hash`.
struct Arrival {
  int32_t frame;
  float probability;
  uint64_t word_hash;
};

class Trellis {
 public:
  static constexpr int32_t kNone = -1;

  struct Step {
    int32_t stayed_from, extended_from;  // In the beam before.
    int32_t heir;                        // In the beam after: itself, or the rival that it lost to.
    float extended_share;                // Of its probability.
    float weight;                        // Its probability over its heir's.
    uint64_t word_hash;
  };

  void add(const Step& step) { steps_.push_back(step); }

  void end_frame(size_t beam_size) {
    frames_.push_back({steps_.size(), beam_size});
    widest_ = std::max(widest_, beam_size);
  }

  bool is_full() const { return frames_.size() >= 2 * kHindsightFrames; }

  // Settles all but the latest frames, so that memory stays bounded. `ending` is the present beam's distribution.
  void settle(std::vector<float> ending) {
    const size_t count = frames_.size() - kHindsightFrames, steps = frames_[count - 1].end;
    walk_back(std::move(ending), count, settled_);
    steps_.erase(steps_.begin(), steps_.begin() + steps);
    frames_.erase(frames_.begin(), frames_.begin() + count);
    for (Frame& frame : frames_) frame.end -= steps;
    first_frame_ += static_cast<int32_t>(count);
  }

  // In order of time.
  std::vector<Arrival> arrivals(std::vector<float> ending) const {
    std::vector<Arrival> all = settled_;
    walk_back(std::move(ending), frames_.size(), all);
    return all;
  }

 private:
  static constexpr size_t kHindsightFrames = 256;
  static constexpr float kNegligible = 1e-3f;

  struct Frame { size_t end, beam_size; };

  void walk_back(std::vector<float> after, size_t frames_to_report, std::vector<Arrival>& arrivals) const {
    const size_t reported_before = arrivals.size();
    std::vector<float> before, totals;
    for (size_t index = frames_.size(); index-- > 0;) {
      const Step* begin = steps_.data() + (index ? frames_[index - 1].end : 0);
      const Step* end = steps_.data() + frames_[index].end;
      totals.assign(frames_[index].beam_size, 0);
      before.assign(index ? frames_[index - 1].beam_size : widest_, 0);
      for (const Step* step = begin; step != end; ++step) totals[step->heir] += step->weight;
      for (const Step* step = begin; step != end; ++step) {
        if (after[step->heir] < 1e-7f) continue;
        const float probability = after[step->heir] * step->weight / totals[step->heir];
        const float extended = probability * step->extended_share;
        if (step->stayed_from != kNone) before[step->stayed_from] += probability - extended;
        if (step->extended_from != kNone) before[step->extended_from] += extended;
        if (index < frames_to_report && extended > kNegligible) {
          arrivals.push_back({first_frame_ + static_cast<int32_t>(index), extended, step->word_hash});
        }
      }
      after.swap(before);
    }
    std::reverse(arrivals.begin() + reported_before, arrivals.end());
  }

  std::vector<Step> steps_;
  std::vector<Frame> frames_;
  std::vector<Arrival> settled_;
  int32_t first_frame_ = 0;
  size_t widest_ = 1;
};

}  // namespace ds2
