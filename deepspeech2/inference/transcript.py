"""What was said in a recording, with times in seconds."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from deepspeech2.decoders import Hypothesis
from deepspeech2.text import is_unspaced


@dataclass(frozen=True, slots=True)
class TimedWord:
    word: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True, slots=True)
class Alternative:
    text: str
    score: float


@dataclass(frozen=True)
class Transcript:
    text: str
    duration: float
    words: tuple[TimedWord, ...] = ()
    alternatives: tuple[Alternative, ...] = ()  # Best first, so the first is `text`.


def to_transcript(
    hypotheses: Sequence[Hypothesis], frame_seconds: float, duration: float, offset: float = 0.0
) -> Transcript:
    """For `duration` seconds of audio whose first frame lies `offset` seconds into the recording."""

    def seconds(frame: int) -> float:
        return round(offset + min(frame * frame_seconds, duration), 3)

    words = tuple(
        TimedWord(word.word, seconds(word.start_frame), seconds(word.end_frame), round(word.confidence, 4))
        for word in hypotheses[0].words
    )
    alternatives = tuple(Alternative(hypothesis.text, hypothesis.score) for hypothesis in hypotheses)
    return Transcript(hypotheses[0].text, duration, words, alternatives)


def join_text(left: str, right: str) -> str:
    unspaced = is_unspaced(left[-1:]) and is_unspaced(right[:1])
    return left + " " + right if left and right and not unspaced else left + right


def join_transcripts(parts: Sequence[Transcript], duration: float, nbest: int = 1) -> Transcript:
    """The transcript of a recording from those of its stretches, in order. Their scores add."""
    best = [Alternative("", 0.0)]
    for part in parts:
        pairs = ((so_far, ending) for so_far in best for ending in part.alternatives)
        by_text: dict[str, Alternative] = {}
        for so_far, ending in heapq.nlargest(nbest, pairs, key=lambda pair: pair[0].score + pair[1].score):
            text = join_text(so_far.text, ending.text)
            by_text.setdefault(text, Alternative(text, so_far.score + ending.score))
        best = list(by_text.values())
    return Transcript(best[0].text, duration, tuple(word for part in parts for word in part.words), tuple(best))
