from itertools import pairwise

import numpy as np
import pytest

from deepspeech2.inference.segments import MAX_SECONDS, split_at_pauses

RATE, STEP = 8000, 240


def talk(seed, seconds, floor, pauses=(0.7, 1.0, 6.0, 40.0)):
    """Bursts of modulated noise between pauses. Returns the samples, and where each burst starts and ends."""
    generator, parts, bursts, length = np.random.default_rng(seed), [], [], 0
    while length < seconds * RATE:
        burst, pause = int(generator.uniform(1, 8) * RATE), int(generator.choice(pauses) * RATE)
        swell = 1.1 + np.sin(2 * np.pi * 4 * np.arange(burst) / RATE)
        parts += [
            generator.uniform(0.03, 0.2) * swell * generator.normal(size=burst),
            floor * generator.normal(size=pause),
        ]
        bursts.append((length, length + burst))
        length += burst + pause
    return np.concatenate(parts).astype(np.float32), bursts


def extents(blocks):
    return [(part.start, part.start + len(part.samples), part.span) for part in split_at_pauses(blocks, RATE, STEP)]


@pytest.mark.parametrize(("seed", "floor"), [(0, 1e-3), (1, 1e-4), (2, 0.0)])
def test_each_burst_lies_whole_in_one_segment_and_long_silence_in_none(seed, floor):
    samples, bursts = talk(seed, 300, floor)
    found = extents([samples])
    assert found == extents(np.array_split(samples, 137))
    assert sum(span for _, _, span in found) == len(samples)
    assert all(before[1] <= after[0] for before, after in pairwise(found))
    # Beside silence as deep as a noise gate's, the step that is partly silent goes too.
    slack = 0 if floor > 1e-4 else STEP
    kept = [(start, end) for start, end, _ in found if end > start]
    assert len(kept) == len(bursts)
    for (start, end), (first, last) in zip(kept, bursts, strict=True):
        assert first - 0.6 * RATE <= start <= first + slack
        assert last - slack <= end <= last + 0.6 * RATE


def test_sound_without_pauses_is_cut_but_not_lost():
    samples, _ = talk(0, 200, 0, pauses=[0])
    parts = list(split_at_pauses([samples], RATE, STEP))
    assert max(len(part.samples) for part in parts) <= MAX_SECONDS * RATE
    assert np.array_equal(np.concatenate([part.samples for part in parts]), samples)


def test_a_dropout_does_not_cut_a_word():
    samples, _ = talk(0, 60, 0, pauses=[0])
    samples[5 * RATE : 5 * RATE + 3 * STEP] = 0
    assert extents([samples])[0][1] > 10 * RATE


def test_a_short_recording_is_left_whole():
    samples = talk(0, 40, 0)[0][: int(MAX_SECONDS * RATE)]
    assert extents([samples]) == [(0, len(samples), len(samples))]
