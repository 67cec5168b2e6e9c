"""Transcripts set against their references: error rates, their uncertainty, and where the errors lie."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.metrics import ErrorCounts, align_tokens, character_errors, word_errors

EVALUATION_FORMAT_VERSION = 1
_RESAMPLES = 1000

ErrorRateType = Literal["wer", "cer"]
TokenPair = tuple[str | None, str | None]


@dataclass(frozen=True)
class ScoredClip:
    utterance: Utterance
    reference: str  # Normalised.
    hypothesis: str

    @cached_property
    def words(self) -> ErrorCounts:
        return word_errors(self.reference, self.hypothesis)

    @cached_property
    def characters(self) -> ErrorCounts:
        return character_errors(self.reference, self.hypothesis)

    def counts(self, kind: ErrorRateType) -> ErrorCounts:
        return self.characters if kind == "cer" else self.words

    def alignment(self, kind: ErrorRateType) -> list[TokenPair]:
        if kind == "cer":
            return align_tokens(self.reference, self.hypothesis)
        return align_tokens(self.reference.split(), self.hypothesis.split())


def total(counts: Iterable[ErrorCounts]) -> ErrorCounts:
    rows = [(one.substitutions, one.deletions, one.insertions, one.reference_length) for one in counts]
    return ErrorCounts(*map(sum, zip(*rows, strict=True)))


@dataclass(frozen=True)
class Evaluation:
    """`error_rate_type` is the rate that suits the language; rankings and confusions use its unit."""

    clips: tuple[ScoredClip, ...]
    error_rate_type: ErrorRateType = "wer"
    failures: tuple[str, ...] = ()  # One message for each clip that could not be scored.

    @property
    def wer(self) -> float:
        return self.counts("wer").rate

    @property
    def cer(self) -> float:
        return self.counts("cer").rate

    @property
    def meaningful_rates(self) -> tuple[ErrorRateType, ...]:
        """Text without spaces has no words to count."""
        return ("cer",) if self.error_rate_type == "cer" else ("wer", "cer")

    def counts(self, kind: ErrorRateType) -> ErrorCounts:
        return total(clip.counts(kind) for clip in self.clips)

    def interval(self, kind: ErrorRateType) -> tuple[float, float] | None:
        """The middle 95% of a seeded bootstrap over clips. One clip says nothing about the spread."""
        if len(self.clips) < 2:
            return None
        errors, lengths = np.array(
            [(clip.counts(kind).errors, clip.counts(kind).reference_length) for clip in self.clips]
        ).T
        random = np.random.default_rng(0)
        draws = (random.integers(len(errors), size=len(errors)) for _ in range(_RESAMPLES))
        low, high = np.percentile([errors[draw].sum() / max(lengths[draw].sum(), 1) for draw in draws], [2.5, 97.5])
        return float(low), float(high)

    def by_speaker(self) -> dict[str, "Evaluation"]:
        """Worst first. Clips that name no speaker are left out."""
        groups = defaultdict(list)
        for clip in self.clips:
            if clip.utterance.speaker:
                groups[clip.utterance.speaker].append(clip)
        parts = {name: Evaluation(tuple(clips), self.error_rate_type) for name, clips in sorted(groups.items())}
        return dict(sorted(parts.items(), key=lambda item: -item[1].counts(self.error_rate_type).rate))

    def confusions(self, count: int = 20) -> list[tuple[TokenPair, int]]:
        """The commonest (reference, hypothesis) pairs that differ; None marks an insertion or a deletion."""
        pairs = (pair for clip in self.clips for pair in clip.alignment(self.error_rate_type))
        return Counter(pair for pair in pairs if pair[0] != pair[1]).most_common(count)

    def worst(self, count: int) -> list[ScoredClip]:
        """By character errors, which tell a clip that is all wrong from one that is misspelt, then by length."""
        wrong = (clip for clip in self.clips if clip.characters.errors)
        return sorted(wrong, key=lambda clip: (-clip.characters.rate, -clip.characters.errors))[:count]

    def to_record(self) -> dict[str, Any]:
        return {
            "format_version": EVALUATION_FORMAT_VERSION,
            **self._rates_and_counts(),
            "error_rate_type": self.error_rate_type,
            "wer_interval": self.interval("wer"),
            "cer_interval": self.interval("cer"),
            "speakers": {name: part._rates_and_counts() for name, part in self.by_speaker().items()},
            "confusions": [
                {"reference": reference, "hypothesis": hypothesis, "count": count}
                for (reference, hypothesis), count in self.confusions()
            ],
            "failures": list(self.failures),
        }

    def _rates_and_counts(self) -> dict[str, Any]:
        words, characters = self.counts("wer"), self.counts("cer")
        return {
            "wer": words.rate,
            "cer": characters.rate,
            "clips": len(self.clips),
            "words": {"errors": words.errors, **asdict(words)},
            "characters": {"errors": characters.errors, **asdict(characters)},
        }
