// Finds hot phrases in text that grows a letter at a time (an Aho-Corasick automaton).
#pragma once

#include <cmath>

#include "trie.h"

namespace ds2 {

class Hotwords {
 public:
  struct State {
    int32_t fallback = Trie::kRoot;  // The longest proper suffix that also begins a phrase.
    double reward = 0;               // For the phrases that end here; it is kept.
    double promise = 0;              // An advance on a phrase under way; it is taken back if the phrase breaks off.
    double ceiling = 0;              // The most that reward and promise can be after one more letter.
  };

  // A phrase that must be whole words begins and ends with a space.
  Hotwords(const std::vector<std::u32string>& phrases, const std::vector<double>& weights)
      : trie_(phrases), states_(trie_.size()) {
    for (size_t i = 0; i < phrases.size(); ++i) {
      int32_t node = trie_.end_of(i);
      states_[node].reward = std::max(states_[node].reward, weights[i]);
      const int length = static_cast<int>(phrases[i].size()) - (phrases[i][0] == U' ');
      for (int matched = length - 1; matched > 0; --matched) {
        node = trie_.parent(node);
        // It grows slowly at first, since many ordinary words share a phrase's first letters.
        const double share = static_cast<double>(matched) / length;
        states_[node].promise = std::max(states_[node].promise, weights[i] * share * std::sqrt(share));
      }
    }
    for (int32_t node = 1; node < trie_.size(); ++node) {
      State &state = states_[node], &parent = states_[trie_.parent(node)];
      if (trie_.parent(node) != Trie::kRoot) state.fallback = next(parent.fallback, trie_.letter(node));
      state.reward += states_[state.fallback].reward;
      state.promise = std::max(state.promise, states_[state.fallback].promise);
      parent.ceiling = std::max(parent.ceiling, state.reward + state.promise);
    }
    for (State& state : states_) {
      state.ceiling = std::max(state.ceiling, states_[state.fallback].ceiling);
      highest_ceiling_ = std::max(highest_ceiling_, state.ceiling);
    }
  }

  bool empty() const { return trie_.size() == 1; }
  double highest_ceiling() const { return highest_ceiling_; }
  const State& operator[](int32_t node) const { return states_[node]; }

  int32_t next(int32_t node, char32_t letter) const {
    for (;; node = states_[node].fallback) {
      const int32_t child = trie_.child(node, letter);
      if (child != Trie::kNone) return child;
      if (node == Trie::kRoot) return node;
    }
  }

 private:
  Trie trie_;
  std::vector<State> states_;
  double highest_ceiling_ = 0;
};

}  // namespace ds2
