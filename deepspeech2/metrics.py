"""Word and character errors: counts first, and rates from them."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from rapidfuzz.distance import Levenshtein


@dataclass(frozen=True)
class ErrorCounts:
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    reference_length: int = 0

    @classmethod
    def between(cls, reference: Sequence[str], hypothesis: Sequence[str]) -> "ErrorCounts":
        edits = [edit.tag for edit in Levenshtein.editops(reference, hypothesis)]
        return cls(edits.count("replace"), edits.count("delete"), edits.count("insert"), len(reference))

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        return self.errors / max(self.reference_length, 1)

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


def word_errors(reference: str, hypothesis: str) -> ErrorCounts:
    return ErrorCounts.between(reference.split(), hypothesis.split())


def character_errors(reference: str, hypothesis: str) -> ErrorCounts:
    """Spaces count as characters."""
    return ErrorCounts.between(reference, hypothesis)


def align_tokens(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str | None, str | None]]:
    """Pairs of (reference, hypothesis) tokens on a cheapest edit path; None marks an insertion or a deletion."""
    pairs: list[tuple[str | None, str | None]] = []
    for span in Levenshtein.opcodes(reference, hypothesis):
        expected, written = reference[span.src_start : span.src_end], hypothesis[span.dest_start : span.dest_end]
        if span.tag == "delete":
            pairs += [(token, None) for token in expected]
        elif span.tag == "insert":
            pairs += [(None, token) for token in written]
        else:
            pairs += zip(expected, written, strict=True)
    return pairs
