"""An n-gram language model from text or manifests. As a script, this is `deepspeech2 build-lm`."""

import bz2
import gzip
import lzma
import os
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, islice
from typing import IO, Any, Literal

import numpy as np

from deepspeech2.base.errors import InputError
from deepspeech2.base.files import PathLike, atomic_write
from deepspeech2.base.machine import free_memory_bytes
from deepspeech2.base.outputs import Outputs
from deepspeech2.base.progress import log, progress_bar
from deepspeech2.bundle import ModelBundle
from deepspeech2.data_utils.heard import held_out_manifests, manifests_of
from deepspeech2.decoders import kneser_ney
from deepspeech2.decoders.arpa import MAX_ORDER
from deepspeech2.decoders.arpa_writer import arpa_text
from deepspeech2.decoders.language_model import SPACE_TOKEN
from deepspeech2.decoders.lm_blend import blended
from deepspeech2.text.marks import in_symbols
from deepspeech2.text.normalizer import DEFAULT_NORMALIZER, TextNormalizer, is_unspaced
from deepspeech2.text.orthography import TEXTS_SAMPLED, casing_advice, fitted_to_corpus
from deepspeech2.tools.inputs import model_files
from deepspeech2.tools.lm_text import Line, lines_of, read_sentences
from deepspeech2.tools.tuning.held_out_text import HeldOutText

Unit = Literal["word", "char"]

_SENTENCES_TO_JUDGE_SCRIPT = 1000
_COMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": lambda stream: gzip.GzipFile("", "wb", 3, stream, mtime=0),
    ".xz": lambda stream: lzma.LZMAFile(stream, "wb", preset=1),  # noqa: SIM115 - `_write` closes it
    ".bz2": lambda stream: bz2.BZ2File(stream, "wb"),
}


@dataclass(frozen=True)
class LanguageModelSummary:
    """What `build_lm` read and wrote.

    Attributes:
        unit: What a token is: "word" or "char".
        sentences, tokens: How many were read.
        counts: How many n-grams the model has, for each order from 1 up.
        discounts: The Kneser-Ney discounts of each order.
        fallback_orders: The orders that had too few rare n-grams to estimate discounts from.
    """

    unit: Unit
    sentences: int
    tokens: int
    counts: tuple[int, ...]
    discounts: tuple[kneser_ney.Discounts, ...]
    fallback_orders: tuple[int, ...]


def build_lm(
    sources: PathLike | Iterable[PathLike],
    output: PathLike,
    order: int = 3,
    *,
    unit: Unit | None = None,
    prune: Sequence[int] = (),
    normalizer: TextNormalizer | None = None,
    numbers: str | None = None,
    spaces: bool = True,
    symbols: Iterable[str] | None = None,
    model: PathLike | None = None,
    overwrite: bool = False,
) -> LanguageModelSummary:
    """Build an n-gram language model with Kneser-Ney smoothing, and write it as an ARPA file.

    Args:
        sources: Text files with a sentence on each line, or manifests.
        output: The file to write. The ending .gz, .xz or .bz2 compresses it.
        order: The tokens in its longest n-grams.
        unit: "word" or "char". By default, characters for a script that is written without spaces.
        prune: For each order, the highest count that is left out, as in KenLM's lmplz: (0, 0, 1).
        normalizer: How to normalise the text. By default, as training would.
        numbers: The language in which to spell out digits, such as "en".
        spaces: Whether a character model has the spaces too.
        symbols: Those that the acoustic model writes. Any other character of the text is named in a warning.
        model: The acoustic model. It gives `normalizer`, `spaces` and `symbols`, and the sentences of its dev and test
            sets are left out.
        overwrite: Replace `output` even if it is not our own untouched result.

    Returns:
        How much text was read, and how many n-grams were kept.
    """
    paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    thresholds = _thresholds(order, prune)
    if unit not in (None, "word", "char"):
        raise InputError(f"unit is {unit!r}. Choose word or char.")
    outputs = Outputs(chain(paths, model_files(model) if model else ()), overwrite, "language model")
    outputs.check(output)
    lines, held_out = lines_of(paths), None
    if model:
        bundle = ModelBundle.open(model)
        normalizer, symbols, spaces = bundle.text, bundle.vocabulary, " " in bundle.vocabulary
        unit = unit or (None if spaces else "char")
    elif symbols is None:
        normalizer, lines = _fitted_to_text(normalizer or DEFAULT_NORMALIZER, lines)
    normalizer = normalizer or DEFAULT_NORMALIZER
    normalizer = replace(normalizer, numbers=numbers or normalizer.numbers)
    if model:
        trained, dev = manifests_of(bundle)
        held_out = HeldOutText(held_out_manifests(trained, [dev]), trained, normalizer)
    letters = None if symbols is None else frozenset(symbols)
    with_rows = read_sentences(lines, normalizer, letters)
    sentences = held_out.removed_from(with_rows) if held_out else (sentence for sentence, _ in with_rows)
    opening = list(islice(sentences, _SENTENCES_TO_JUDGE_SCRIPT))
    if not opening:
        what = "only the model's dev or test sentences" if held_out and held_out.changed_lines else "no text"
        raise InputError(f"{', '.join(map(str, paths))}: holds {what}. Give a sentence on each line, or a manifest.")
    unit = unit or ("char" if is_unspaced("".join(opening)) else "word")
    sentences = chain(opening, sentences)
    if unit == "char":
        sentences = map(normalizer.symbols_of if letters is None else partial(in_symbols, symbols=letters), sentences)
    summary, parts = _estimate(sentences, thresholds, unit, spaces)
    with outputs.open(output, "wb") as file:
        _write(file, parts, os.path.splitext(output)[1].lower())
    if held_out:
        held_out.report()
    return summary


def write_arpa(
    sentences: Iterable[str], path: PathLike, order: int, unit: Unit, spaces: bool, favoured: int = 0
) -> None:
    """`build_lm` for sentences that are normalised already, and a file in a folder of our own.

    The first `favoured` sentences count for as much as the whole text does.
    """
    with atomic_write(path, "wb") as file:
        _write(file, _estimate(sentences, [0] * order, unit, spaces, favoured)[1], ".arpa")


def _fitted_to_text(normalizer: TextNormalizer, lines: Iterator[Line]) -> tuple[TextNormalizer, Iterator[Line]]:
    """The normaliser that training would choose for this text, and all the lines again."""
    opening = list(islice(lines, TEXTS_SAMPLED))
    sample = [line.text for line in opening]
    normalizer, notices = fitted_to_corpus(normalizer, sample)
    for notice in notices:
        log.info(notice)
    for advice in casing_advice(normalizer, sample):
        log.warning(f"{advice.seen}. Give a --config with {advice.setting}.")
    return normalizer, chain(opening, lines)


def _estimate(
    sentences: Iterable[str], thresholds: Sequence[int], unit: Unit, spaces: bool, favoured: int = 0
) -> tuple[LanguageModelSummary, Iterable[str]]:
    """A model with an order for each of `thresholds`, and its ARPA text in parts."""
    order = len(thresholds)
    split = str.split if unit == "word" else _characters_and_spaces if spaces else _characters
    tokens, words = _number_tokens(map(split, sentences), order, is_blended=bool(favoured))
    if (needed := kneser_ney.peak_bytes(len(tokens), order, bool(favoured))) > 5e8:
        log.info(f"Estimating from {len(tokens):,} tokens takes up to {needed / 1e9:.1f} GB of memory.")
    orders = kneser_ney.count_ngrams(tokens, len(words), order)
    while not (orders[-1].count > thresholds[len(orders) - 1]).any() and len(orders) > 2:
        log.warning(f"there are no {len(orders)}-grams to keep, so the model has order {len(orders) - 1}.")
        orders.pop()
    estimates = kneser_ney.estimate(orders, thresholds[: len(orders)])
    if favoured:
        end = np.flatnonzero(tokens == kneser_ney.SENTENCE_END)[favoured - 1] + 1
        estimates = blended(estimates, tokens[:end])
    sentence_count = int(orders[0].count[kneser_ney.SENTENCE_START])
    summary = LanguageModelSummary(
        unit,
        sentence_count,
        len(tokens) - 2 * sentence_count,
        tuple(int(level.kept.sum()) for level in estimates),
        tuple(level.discounts for level in estimates),
        tuple(n for n, level in enumerate(estimates, 1) if level.fell_back),
    )
    return summary, arpa_text(estimates, words)


def _thresholds(order: int, prune: Sequence[int]) -> list[int]:
    if not 2 <= order <= MAX_ORDER:
        raise InputError(f"the order is {order}. Choose one from 2 to {MAX_ORDER}.")
    given = list(prune) or [0]
    if len(given) > order or given != sorted(given) or given[0] < 0:
        raise InputError(
            f"prune is {' '.join(map(str, given))}. Give at most {order} counts that never fall, such as 0 0 1."
        )
    return given + given[-1:] * (order - len(given))


def _characters(sentence: str) -> list[str]:
    return list(sentence.replace(" ", ""))


def _characters_and_spaces(sentence: str) -> list[str]:
    return [SPACE_TOKEN if character == " " else character for character in sentence]


def _number_tokens(
    sentences: Iterable[list[str]], order: int, is_blended: bool = False
) -> tuple[kneser_ney.Ids, list[str]]:
    """Stops as soon as the text is known to be too large, long before that memory is used."""
    numbers: defaultdict[str, int] = defaultdict(count(len(kneser_ney.SPECIAL_WORDS)).__next__)
    numbers.update({word: number for number, word in enumerate(kneser_ney.SPECIAL_WORDS)})
    free = free_memory_bytes()
    most_tokens = min(free // kneser_ney.peak_bytes(1, order, is_blended), kneser_ney.MAX_TOKENS)
    tokens = array("i")
    with progress_bar("Reading") as advance:
        for done, sentence in enumerate(sentences, 1):
            tokens.fromlist([kneser_ney.SENTENCE_START, *map(numbers.__getitem__, sentence), kneser_ney.SENTENCE_END])
            if done % 10_000 == 0:
                advance(status=f"{len(tokens):,} tokens")
            if len(tokens) > most_tokens:
                raise InputError(
                    f"the text has over {most_tokens:,} tokens, which at order {order} may need more than the "
                    f"{free / 1e9:.1f} GB of memory that is free. Lower --order, use less text, or use KenLM's lmplz, "
                    "which sorts on disk."
                )
    return np.frombuffer(tokens, np.int32), list(numbers)


def _write(file: IO[bytes], parts: Iterable[str], ending: str) -> None:
    with _COMPRESSORS.get(ending, nullcontext)(file) as stream:
        for part in parts:
            stream.write(part.encode())


if __name__ == "__main__":
    import runpy
    import sys

    sys.argv.insert(1, "build-lm")
    runpy.run_module("deepspeech2", run_name="__main__")
