"""What to correct next: the stretches of the drafts that best cover the voices which nobody has corrected yet.

Choosing what the model is unsure of taught it no more than chance did (benchmarks/what_to_correct.py), so confidence is
not used. A stretch is worth its letters for each second of a person's listening, which passes over music and silence.
The more of a voice is corrected or chosen already, the less its further letters count.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from deepspeech2.project.history import Stretch
from deepspeech2.text.normalizer import counted
from deepspeech2.transcript.annotations import Annotation

STRETCH_SECONDS = 180.0

_LONGEST_GAP_SECONDS = 20.0  # A stretch holds no longer silence, nor more of what a person has done already.
_LETTERS_A_SECOND = 12  # For an annotation that is empty.
_HALVING_LETTERS = 1000  # With so many of a voice covered, about a minute and a half, the next count half.
_SECONDS_TO_OPEN = 10  # So that one odd word does not outrank minutes of speech.
_UNSURE = 0.5

Voice = tuple[str, str | None]  # A recording and a speaker in it: "Speaker 1" is another person in each recording.


def choose_stretches(drafts: Mapping[str, Sequence[Annotation]], minutes: float) -> list[Stretch]:
    """About `minutes` of stretches, the most useful first. `drafts` has each recording's annotations by its name."""
    covered: Counter[Voice] = Counter()
    waiting = []
    for name, annotations in drafts.items():
        covered.update(_letters(name, (one for one in annotations if not _is_unchecked(one))))
        runs = _runs(filter(_is_unchecked, annotations))
        waiting += [(-_worth(name, run, covered), name, index, run) for index, run in enumerate(runs)]
    heapq.heapify(waiting)
    chosen: list[Stretch] = []
    seconds_left = minutes * 60
    while waiting and seconds_left > 0:
        rated, name, index, run = heapq.heappop(waiting)
        if (now := -_worth(name, run, covered)) != rated:  # Its voices have been chosen since.
            heapq.heappush(waiting, (now, name, index, run))
            continue
        start, end = run[0].start, max(annotation.end for annotation in run)
        chosen.append(Stretch(recording=name, start=round(start, 3), end=round(end, 3), reason=_described(run)))
        covered.update(_letters(name, run))
        seconds_left -= end - start
    return chosen


def _is_unchecked(annotation: Annotation) -> bool:
    """Whether no person has written, corrected or accepted it."""
    return bool(annotation.labelled_by or not annotation.text)


def _runs(annotations: Iterable[Annotation]) -> Iterator[list[Annotation]]:
    run: list[Annotation] = []
    for annotation in sorted(annotations, key=lambda annotation: annotation.start):
        is_far = run and annotation.start - run[-1].end > _LONGEST_GAP_SECONDS
        if is_far or (run and annotation.end - run[0].start > STRETCH_SECONDS):
            yield run
            run = []
        run.append(annotation)
    if run:
        yield run


def _letters(recording: str, annotations: Iterable[Annotation]) -> Counter[Voice]:
    letters: Counter[Voice] = Counter()
    for one in annotations:
        letters[recording, one.speaker] += len(one.text) or round((one.end - one.start) * _LETTERS_A_SECOND)
    return letters


def _worth(recording: str, run: Sequence[Annotation], covered: Counter[Voice]) -> float:
    voices = _letters(recording, run).items()
    gain = sum(math.log1p(letters / (covered[voice] + _HALVING_LETTERS)) for voice, letters in voices)
    return gain / (max(annotation.end for annotation in run) - run[0].start + _SECONDS_TO_OPEN)


def _described(run: Sequence[Annotation]) -> str:
    if not any(annotation.text for annotation in run):
        return "not transcribed yet"
    voices = counted(len({annotation.speaker for annotation in run}), "voice")
    words = [word for annotation in run for word in annotation.words]
    unsure = sum(word.confidence < _UNSURE for word in words)
    return f"{voices}; unsure of {unsure} of {len(words)} words" if words else voices
