// A map from hashes to values that is emptied in constant time, as the search needs twice a frame.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ds2 {

template <class Value>
class FrameTable {
 public:
  void reset(size_t entries) {
    size_t size = 16;
    while (size < 4 * entries) size *= 2;
    if (size > slots_.size()) slots_.resize(size);
    ++generation_;
  }

  const Value* find(uint64_t key) {
    const Slot& slot = locate(key);
    return slot.generation == generation_ ? &slot.value : nullptr;
  }

  Value& operator[](uint64_t key) {
    Slot& slot = locate(key);
    if (slot.generation != generation_) slot = {key, generation_, Value()};
    return slot.value;
  }

 private:
  struct Slot { uint64_t key = 0, generation = 0; Value value{}; };

  Slot& locate(uint64_t key) {
    for (size_t i = key;; ++i) {
      Slot& slot = slots_[i & (slots_.size() - 1)];
      if (slot.generation != generation_ || slot.key == key) return slot;
    }
  }

  std::vector<Slot> slots_;
  uint64_t generation_ = 0;
};

}  // namespace ds2
