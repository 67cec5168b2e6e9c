"""ARPA files as other tools write them, checked and respelled for KenLM's strict reader."""

import math
import os
import re
from collections.abc import Iterator
from typing import IO

from deepspeech2.errors import InputError
from deepspeech2.files import read_lines

MAX_ORDER = 6
_COUNT = re.compile(r"ngram\s+(\d+)\s*=\s*(\d+)", re.IGNORECASE)
_FIELD = re.compile(r"[^ \t]+")  # Other white space can be part of a word.
_NEVER = "-99"
_SPECIAL_WORDS = ("<unk>", "<s>", "</s>")


class ArpaFile:
    """Reads the header and the word list at once. `write_clean` reads and checks the rest."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._number = 0
        self._lines = self._filled_lines()
        self._counts = self._read_counts()
        self._unigrams = list(self._entries(1))
        self.words = [fields[1] for fields in self._unigrams]
        known = {*self.words, *(["<unk>"] if "<UNK>" in self.words else [])}
        self._missing = [word for word in _SPECIAL_WORDS if word not in known]

    @property
    def may_load_as_is(self) -> bool:
        """False where KenLM would print a complaint, or reserve memory for counts that cannot be true."""
        return not self._missing and sum(self._counts) < os.path.getsize(self._path)

    def write_clean(self, output: IO[str]) -> None:
        counts = [self._counts[0] + len(self._missing), *self._counts[1:]]
        known = {*self.words, *_SPECIAL_WORDS}
        while len(counts) > 1 and not counts[-1]:
            counts.pop()
        # KenLM takes no unigram model. A bigram that is never asked for makes it one of order 2.
        output.write(
            "\\data\\\n" + "".join(f"ngram {n}={c}\n" for n, c in enumerate([*counts, 1][: max(len(counts), 2)], 1))
        )
        output.write("\n\\1-grams:\n" + "".join(f"{_NEVER}\t{word}\n" for word in self._missing))
        output.writelines("\t".join(fields) + "\n" for fields in self._unigrams)
        if len(counts) == 1:
            output.write(f"\n\\2-grams:\n{_NEVER}\t</s> <s>\n")
        for order in range(2, len(counts) + 1):
            output.write(f"\n\\{order}-grams:\n")
            for probability, *rest in self._entries(order):
                words, backoff = rest[:order], rest[order:] if order < len(counts) else []
                if not known.issuperset(words):
                    raise self._damaged(f"{min(set(words) - known)!r} is not among the 1-grams")
                output.write("\t".join([probability, " ".join(words), *backoff]) + "\n")
        output.write("\n\\end\\\n")

    def _filled_lines(self) -> Iterator[str]:
        for self._number, line in read_lines(self._path):  # noqa: B020 - errors name the current line
            if line := line.strip(" \t"):
                yield line

    def _damaged(self, problem: str) -> InputError:
        return InputError(
            f"{self._path}:{self._number}: {problem}. The language model is damaged: copy or build it again."
        )

    def _read_counts(self) -> list[int]:
        if not any(line.lower() == "\\data\\" for line in self._lines):
            raise InputError(
                f"{self._path}: has no \\data\\ line, so it is neither an ARPA file nor a KenLM binary. "
                "To make a language model from text, run `deepspeech2 build-lm`."
            )
        counts: list[int] = []
        while (match := _COUNT.fullmatch(line := next(self._lines, ""))) and int(match[1]) == len(counts) + 1:
            counts.append(int(match[2]))
        if not counts or line.lower() != "\\1-grams:":
            raise self._damaged(f"expected `ngram {len(counts) + 1}=COUNT` or \\1-grams:, found {line[:40]!r}")
        if len(counts) > MAX_ORDER:
            raise InputError(f"{self._path}: has order {len(counts)}. Build it with order {MAX_ORDER} or lower.")
        return counts

    def _entries(self, order: int) -> Iterator[list[str]]:
        """The fields of each line in a section. It also reads the heading that follows."""
        found, expected = 0, self._counts[order - 1]
        for line in self._lines:
            if line[0] == "\\":
                if found != expected:
                    raise self._damaged(f"the header promises {expected:,} {order}-grams, and there are {found:,}")
                return
            found += 1
            yield self._fields(line, order)
        raise self._damaged(f"the file ends after {found:,} of {expected:,} {order}-grams, with no \\end\\")

    def _fields(self, line: str, order: int) -> list[str]:
        fields = _FIELD.findall(line)
        try:
            probability, backoff = float(fields[0]), float(fields[-1]) if len(fields) == order + 2 else 0.0
        except ValueError:
            probability = backoff = math.nan
        # Some tools round a probability of 1 to just above it.
        if not (order < len(fields) <= order + 2 and probability < 0.01 and math.isfinite(backoff)):
            raise self._damaged(f"{line[:60]!r} is not a log-probability, {order} word(s) and an optional back-off")
        if not -99 <= probability <= 0:
            fields[0] = "0" if probability > 0 else _NEVER
        return fields
