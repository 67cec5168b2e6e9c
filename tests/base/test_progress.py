from types import SimpleNamespace

import pytest

from deepspeech2.base import progress
from deepspeech2.base.progress import in_words, progress_bar, watching_progress


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_a_log_file_gets_plain_lines_with_the_time_left(notices, clock):
    with progress_bar(
        "training", 200, completed=100
    ) as advance:  # A resumed run, whose earlier work took no time here.
        for _ in range(45):
            clock.now += 1
            advance(status="loss 3")
    assert notices == ["training: 55%, loss 3, about 2 min left", "training: 70%, loss 3, about 60 s left"]


def test_a_batchs_first_result_is_not_charged_with_the_time_of_all_of_it(notices, clock):
    estimates = []
    with watching_progress(lambda task: estimates.append(task.seconds_left)), progress_bar("test", 100) as advance:
        for _ in range(2):
            clock.now += 40
            for _ in range(50):
                advance()
    assert notices == ["test: 1%", "test: 51%, about 39 s left"]
    assert estimates == [None] * 50 + [pytest.approx(0.8 * clips) for clips in range(49, -1, -1)]


@pytest.mark.parametrize(("seconds", "words"), [(0, "0 s"), (0.2, "1 s"), (600, "10 min"), (7490, "2 h 5 min")])
def test_lengths_of_time_in_words(seconds, words):
    assert in_words(seconds) == words
