// exp, log and the activations, without branches or library calls, so that loops over them vectorise.
// All are within a few units in the last place of float32, and pass NaN on.

DS2_INLINE std::uint32_t bits_of(float value) {
  std::uint32_t bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

DS2_INLINE float float_of(std::uint32_t bits) {
  float value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

DS2_INLINE float larger(float first, float second) { return first < second ? second : first; }
DS2_INLINE float smaller(float first, float second) { return first > second ? second : first; }

DS2_INLINE float exponential(float x) {
  x = smaller(larger(x, -80.f), 80.f);
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
  const float shifted = x * 1.44269504f + 12582912.f, power = shifted - 12582912.f;
  const float r = x - power * 0.693359375f + power * 2.12194440e-4f;  // ln 2, in two parts.
  const float series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
  return series * float_of((bits_of(shifted) + 127) << 23);
}

// For positive x: split off a power of two, then use ln m = 2 atanh((m - 1) / (m + 1)).
DS2_INLINE float logarithm(float x) {
  const std::int32_t power = static_cast<std::int32_t>(bits_of(x) - bits_of(0.70710678f)) >> 23;
  const float m = float_of(bits_of(x) - (static_cast<std::uint32_t>(power) << 23));
  const float s = (m - 1) / (m + 1), q = s * s;
  return power * 0.69314718f + 2 * s * (1 + q * (1 / 3.f + q * (1 / 5.f + q * (1 / 7.f)))) + (x - x);
}

DS2_INLINE float sigmoid(float x) { return 1 / (1 + exponential(-x)); }
DS2_INLINE float hyperbolic_tangent(float x) { return 2 / (1 + exponential(-2 * x)) - 1; }
