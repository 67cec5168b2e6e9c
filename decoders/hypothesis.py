"""What a decoder returns: text, with the frames and the confidence of each word."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from deepspeech2.decoders.alphabet import Alphabet

# One written symbol: its column, its first frame, the frame after its last, and the log of its confidence.
Token = tuple[int, int, int, float]


@dataclass(frozen=True, slots=True)
class Word:
    word: str
    start_frame: int
    end_frame: int  # The frame after its last.
    confidence: float


@dataclass(frozen=True, slots=True)
class Hypothesis:
    text: str
    score: float  # In natural logs.
    words: tuple[Word, ...] = ()


def spell(alphabet: Alphabet, columns: Iterable[int]) -> str:
    return " ".join("".join([alphabet.spellings[column] for column in columns]).split())


def hypothesis_from(alphabet: Alphabet, tokens: list[Token], score: float) -> Hypothesis:
    """A word's confidence is the product of its symbols', the space that ends it included."""
    words = []
    letters, first, last, evidence, closed = "", 0, 0, 0.0, False
    for column, start, end, log_confidence in tokens:
        spelling, alone = alphabet.spellings[column], alphabet.stands_alone[column]
        if spelling == " ":
            evidence += 0.0 if closed else log_confidence
            closed = True
            continue
        if letters and (closed or alone or spelling[0] == " "):
            words.append(Word(letters, first, last, math.exp(min(evidence, 0.0))))
            letters = ""
        if not letters:
            first, evidence = start, 0.0
        letters += spelling.strip()
        last, evidence, closed = end, evidence + log_confidence, alone or spelling[-1] == " "
    if letters:
        words.append(Word(letters, first, last, math.exp(min(evidence, 0.0))))
    return Hypothesis(spell(alphabet, [token[0] for token in tokens]), score, tuple(words))
