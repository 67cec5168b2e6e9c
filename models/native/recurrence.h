// The time loop of a recurrent layer. Gates are in Paddle's order: LSTM input, forget, candidate, output;
// GRU reset, update, candidate.

// One direction of some of the clips, longest first: work that a thread can do alone.
struct Lane {
  Index direction;
  Lengths clips, starts, lengths;

  Index steps() const { return lengths[0]; }
  Index row(Index slot, Index step) const { return starts[slot] + (direction ? lengths[slot] - 1 - step : step); }
  Index active(Index step) const {
    Index count = lengths.size();
    while (count && lengths[count - 1] <= step) --count;
    return count;
  }
};

inline void for_each_lane(const Recurrence& layer, const std::function<void(const Lane&)>& run) {
  const Index clips = layer.lengths.size(), directions = layer.weights.size();
  const Index groups = std::clamp<Index>(thread_count() / directions, 1, divide_up(clips, 2));
  const Lengths starts = starts_of(layer.lengths);
  Lengths order(clips);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return layer.lengths[a] > layer.lengths[b]; });
  parallel_for(directions * groups, [&](Index task) {
    Lane lane{task % directions, {}, {}, {}};
    for (Index i = task / directions; i < clips; i += groups) {
      lane.clips.push_back(order[i]);
      lane.starts.push_back(starts[order[i]]);
      lane.lengths.push_back(layer.lengths[order[i]]);
    }
    run(lane);
  });
}

// Odd steps sweep the panels backwards, and so begin with the weights that are still in the cache.
inline void multiply_step(const float* left, Index rows, const Packed& weights, Index step, bool accumulate,
                          float* words, float* product) {
  const Index depth = words_in<kBfloat16>(weights.rows), panels = divide_up(weights.columns, kPanel);
  if (kBfloat16)
    for (Index i = 0; i < rows; ++i) pair_up(left + i * weights.rows, weights.rows, words + i * depth);
  for (Index i = 0; i < panels; ++i) {
    const Index column = (step % 2 ? panels - 1 - i : i) * kPanel;
    multiply_strip<kBfloat16>({kBfloat16 ? words : left, depth, 1, weights.panels.data() + column * depth, depth,
                               product + column, weights.columns, weights.columns - column, accumulate}, rows);
  }
}

inline void prefetch(const float* values, Index count) {
  for (Index i = 0; i < count; i += 16) __builtin_prefetch(values + i, 1, 2);
}

inline void cell_forward(Cell cell, Index n, const float* __restrict recurrent, float* __restrict gates,
                         float* __restrict hidden, float* __restrict cells, float* __restrict memory) {
  if (cell == Cell::lstm) {
#pragma omp simd
    for (Index j = 0; j < n; ++j) {
      const float input = gates[j] = sigmoid(gates[j] + recurrent[j]);
      const float forget = gates[n + j] = sigmoid(gates[n + j] + recurrent[n + j]);
      const float candidate = gates[2 * n + j] = hyperbolic_tangent(gates[2 * n + j] + recurrent[2 * n + j]);
      const float output = gates[3 * n + j] = sigmoid(gates[3 * n + j] + recurrent[3 * n + j]);
      memory[j] = cells[j] = forget * cells[j] + input * candidate;
      hidden[j] = output * hyperbolic_tangent(cells[j]);
    }
  } else if (cell == Cell::gru) {
#pragma omp simd
    for (Index j = 0; j < n; ++j) {
      const float reset = gates[j] = sigmoid(gates[j] + recurrent[j]);
      const float update = gates[n + j] = sigmoid(gates[n + j] + recurrent[n + j]);
      memory[j] = recurrent[2 * n + j];
      const float candidate = gates[2 * n + j] = hyperbolic_tangent(gates[2 * n + j] + reset * memory[j]);
      hidden[j] = update * hidden[j] + (1 - update) * candidate;
    }
  } else {
#pragma omp simd
    for (Index j = 0; j < n; ++j) hidden[j] = gates[j] = hyperbolic_tangent(gates[j] + recurrent[j]);
  }
}

inline void run_forward(const Recurrence& layer, const Lane& lane, float* state) {
  const Index n = layer.size, width = gate_count(layer.cell) * n, slots = lane.clips.size();
  const Index directions = layer.weights.size(), clips = layer.lengths.size();
  Buffer carried(2 * slots * n), recurrent(slots * width), words(slots * n);
  const auto stored = [&](Index part, Index slot) {
    return state + ((part * directions + lane.direction) * clips + lane.clips[slot]) * n;
  };
  const auto gates = [&](Index row) { return layer.gates + (row * directions + lane.direction) * width; };
  for (Index i = 0; i < 2 * slots; ++i) std::copy_n(stored(i / slots, i % slots), n, carried.data() + i * n);
  for (Index step = 0; step < lane.steps(); ++step) {
    const Index active = lane.active(step);
    for (Index slot = 0; slot < active; ++slot) prefetch(gates(lane.row(slot, step)), width);
    multiply_step(carried.data(), active, *layer.weights[lane.direction], step, false, words.data(), recurrent.data());
    for (Index slot = 0; slot < active; ++slot) {
      const Index row = lane.row(slot, step), at = (lane.direction * layer.rows + row) * n;
      float* hidden = carried.data() + slot * n;
      cell_forward(layer.cell, n, recurrent.data() + slot * width, gates(row), hidden, hidden + slots * n,
                   layer.memory + at);
      std::copy_n(hidden, n, layer.output + at);
    }
  }
  for (Index i = 0; i < 2 * slots; ++i) std::copy_n(carried.data() + i * n, n, stored(i / slots, i % slots));
}

// Replaces `gates` by their gradients, and writes those of the recurrent product to `recurrent`.
// `before` is the previous step's cells (LSTM) or hidden state (GRU).
inline void cell_backward(Cell cell, Index n, const float* __restrict from_above, const float* __restrict before,
                          float* __restrict gates, float* __restrict memory, float* __restrict d_hidden,
                          float* __restrict d_cells, float* __restrict recurrent) {
  if (cell == Cell::lstm) {
#pragma omp simd
    for (Index j = 0; j < n; ++j) {
      const float input = gates[j], forget = gates[n + j], candidate = gates[2 * n + j], output = gates[3 * n + j];
      const float squashed = hyperbolic_tangent(memory[j]), d_h = d_hidden[j] + from_above[j];
      const float d_c = d_cells[j] + d_h * output * (1 - squashed * squashed);
      recurrent[j] = gates[j] = d_c * candidate * input * (1 - input);
      recurrent[n + j] = gates[n + j] = d_c * before[j] * forget * (1 - forget);
      recurrent[2 * n + j] = gates[2 * n + j] = d_c * input * (1 - candidate * candidate);
      recurrent[3 * n + j] = gates[3 * n + j] = d_h * squashed * output * (1 - output);
      d_cells[j] = d_c * forget;
      d_hidden[j] = 0;
    }
  } else if (cell == Cell::gru) {
#pragma omp simd
    for (Index j = 0; j < n; ++j) {
      const float reset = gates[j], update = gates[n + j], candidate = gates[2 * n + j];
      const float d_h = d_hidden[j] + from_above[j], d_candidate = d_h * (1 - update) * (1 - candidate * candidate);
      recurrent[j] = gates[j] = d_candidate * memory[j] * reset * (1 - reset);
      recurrent[n + j] = gates[n + j] = d_h * (before[j] - candidate) * update * (1 - update);
      gates[2 * n + j] = d_candidate;
      recurrent[2 * n + j] = memory[j] = d_candidate * reset;
      d_hidden[j] = d_h * update;
    }
  } else {
#pragma omp simd
    for (Index j = 0; j < n; ++j) {
      recurrent[j] = gates[j] = (d_hidden[j] + from_above[j]) * (1 - gates[j] * gates[j]);
      d_hidden[j] = 0;
    }
  }
}

inline void run_backward(const Recurrence& layer, const Lane& lane, const Matrix& gradient, float* previous) {
  const Index n = layer.size, width = gate_count(layer.cell) * n, slots = lane.clips.size();
  const Index directions = layer.weights.size(), first_row = lane.direction * layer.rows;
  Buffer carried((2 * slots + 1) * n), recurrent(slots * width), words(slots * width);
  std::fill_n(carried.data(), (2 * slots + 1) * n, 0.f);
  const float* zeros = carried.data() + 2 * slots * n;
  const auto gates = [&](Index row) { return layer.gates + (row * directions + lane.direction) * width; };
  for (Index step = lane.steps() - 1; step >= 0; --step) {
    const Index active = lane.active(step);
    for (Index slot = 0; slot < active; ++slot) {
      const Index row = lane.row(slot, step), at = (first_row + row) * n;
      const Index earlier = (first_row + lane.row(slot, step - 1)) * n;
      std::copy_n(step ? layer.output + earlier : zeros, n, previous + at);
      const float* before = !step ? zeros : layer.cell == Cell::lstm ? layer.memory + earlier : previous + at;
      cell_backward(layer.cell, n, gradient.data + row * gradient.row_step, before, gates(row), layer.memory + at,
                    carried.data() + slot * n, carried.data() + (slots + slot) * n, recurrent.data() + slot * width);
    }
    if (!step) break;
    for (Index slot = 0; slot < active; ++slot) prefetch(gates(lane.row(slot, step - 1)), width);
    multiply_step(recurrent.data(), active, *layer.weights[lane.direction], step, true, words.data(), carried.data());
  }
}
