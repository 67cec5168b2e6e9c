"""Finds a language model's weights on dev data. As a script, this is `deepspeech2 tune`."""

import math
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from deepspeech2.bundle import ModelBundle
from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.decoders import BeamSearchDecoder
from deepspeech2.decoders.alphabet import LogProbs
from deepspeech2.errors import AudioError, DeepSpeech2Error, InputError
from deepspeech2.files import atomic_write, sha256_of
from deepspeech2.inference.recognizer import Recognizer
from deepspeech2.inference.transcript import join_text
from deepspeech2.machine import usable_cores
from deepspeech2.metrics import character_errors, word_errors
from deepspeech2.progress import log, progress_bar
from deepspeech2.text import is_unspaced

_STORED_NAME = "language_model-"
_SAVED_OUTPUT_BYTES = 1 << 28

Example = tuple[str, list[LogProbs]]  # A reference, and the network's output for each segment of its recording.


@dataclass(frozen=True)
class ErrorSurface:
    alphas: Sequence[float]
    betas: Sequence[float]
    errors: NDArray[np.int64]  # [alphas, betas]
    present_errors: int  # With the weights that the model has now.
    reference_length: int
    error_rate_type: str
    unreadable: int = 0

    @property
    def rates(self) -> NDArray[np.float64]:
        return self.errors / self.reference_length

    def choose(self) -> tuple[int, int]:
        """The row and column in the middle of the good region.

        On little data the lowest point is mostly luck, so any point within noise of it may win by its neighbours.
        """
        fewest = int(self.errors.min())
        tolerated = min(fewest + math.isqrt(fewest) // 2, max(self.present_errors, fewest))
        good = np.argwhere(self.errors <= tolerated)
        # `best/` was picked by its greedy errors on such clips, so alpha 0 must win by more than noise.
        with_language_model = good[np.asarray(self.alphas)[good[:, 0]] > 0]
        good = with_language_model if len(with_language_model) else good
        smoothed = gaussian_filter(self.errors.astype(float), 1.0, mode="nearest")[tuple(good.T)]
        # Differences of a fraction of one error mean nothing, so distance from the centre settles them.
        distances = np.hypot(*(good - good.mean(axis=0)).T)
        row, column = good[np.argmin(smoothed + 0.2 * distances)]
        return int(row), int(column)


def measure_surface(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    alphas: Sequence[float],
    betas: Sequence[float],
    error_rate_type: str | None = None,
    channel: int | None = None,
) -> ErrorSurface:
    """Runs the network once over each clip, and the search once for each pair of weights."""
    decoder, normalize = recognizer.decoder, recognizer.bundle.text
    if not isinstance(decoder, BeamSearchDecoder):
        raise InputError("tuning needs beam search and a language model. Give --lang_model_path.")
    decoders = [*(decoder.with_settings(alpha=alpha, beta=beta) for alpha in alphas for beta in betas), decoder]
    references = [normalize(utterance.text or "") for utterance in utterances]
    kind = error_rate_type or ("cer" if is_unspaced("".join(references)) else "wer")

    errors, length, scored = np.zeros(len(decoders), np.int64), 0, 0
    with (
        ThreadPoolExecutor(recognizer.num_proc_bsearch or usable_cores()) as pool,
        progress_bar("Tuning", len(utterances) * len(decoders)) as advance,
    ):
        for examples in _in_chunks(utterances, references, recognizer.segment_log_probs(utterances, channel)):
            for index, count in enumerate(pool.map(partial(_count_errors, examples, kind), decoders)):
                errors[index] += count
                advance(len(examples))
            length += sum(len(reference if kind == "cer" else reference.split()) for reference, _ in examples)
            scored += len(examples)
    if not length:
        raise DeepSpeech2Error("no clip has both a transcript and readable audio. Run `deepspeech2 check` on them.")
    grid = errors[:-1].reshape(len(alphas), len(betas))
    return ErrorSurface(alphas, betas, grid, int(errors[-1]), length, kind, len(utterances) - scored)


def _in_chunks(
    utterances: Sequence[Utterance], references: Sequence[str], outputs: Iterable[list[LogProbs] | AudioError]
) -> Iterator[list[Example]]:
    examples: list[Example] = []
    size = 0
    for utterance, reference, output in zip(utterances, references, outputs, strict=True):
        if isinstance(output, AudioError):
            log.warning(f"left out {utterance.place}: {output}")
            continue
        examples.append((reference, [part for part in output if len(part)]))
        size += sum(part.nbytes for part in output)
        if size > _SAVED_OUTPUT_BYTES:
            yield examples
            examples, size = [], 0
    yield examples


def _count_errors(examples: list[Example], kind: str, decoder: BeamSearchDecoder) -> int:
    compare = character_errors if kind == "cer" else word_errors
    return sum(
        compare(reference, reduce(join_text, (decoder.decode(part)[0].text for part in parts), "")).errors
        for reference, parts in examples
    )


def store_weights(bundle: ModelBundle, alpha: float, beta: float) -> None:
    """Makes the weights, and the bundle's language model, the defaults of its folder."""
    source = Path(bundle.decoding.lang_model_path or "").resolve()
    # Named by content, so that the folder is whole at every moment, with the old model or the new one.
    stored = bundle.folder / f"{_STORED_NAME}{sha256_of(source)[:12]}{source.suffix}"
    if not stored.exists():
        try:
            os.link(source, stored)
        except OSError:
            with open(source, "rb") as original, atomic_write(stored, "wb") as copy:
                shutil.copyfileobj(original, copy)
    changes = {"lang_model_path": str(stored), "alpha": alpha, "beta": beta, "decoding_method": None}
    replace(bundle, decoding=bundle.decoding.model_copy(update=changes)).write_description()
    for earlier in bundle.folder.glob(_STORED_NAME + "[0-9a-f]" * 12 + "*"):
        if earlier != stored:
            earlier.unlink()


def draw_surface(surface: ErrorSurface, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.5 + 0.55 * len(surface.betas), 1.5 + 0.3 * len(surface.alphas)), layout="constrained")
    axes, percent = figure.subplots(), 100 * surface.rates
    # The worst corners would otherwise use up the colours.
    darkest = max(float(np.percentile(percent, 75)), percent.min() + 0.1)
    axes.imshow(percent, origin="lower", aspect="auto", cmap="Blues", vmin=percent.min(), vmax=darkest, alpha=0.6)
    for (row, column), value in np.ndenumerate(percent):
        frame = {"facecolor": "none", "edgecolor": "crimson"} if (row, column) == surface.choose() else None
        axes.text(column, row, f"{value:.1f}", ha="center", va="center", fontsize=8, bbox=frame)
    axes.set_xticks(range(len(surface.betas)), [f"{beta:g}" for beta in surface.betas])
    axes.set_yticks(range(len(surface.alphas)), [f"{alpha:g}" for alpha in surface.alphas])
    axes.set(xlabel="beta", ylabel="alpha", title=f"{surface.error_rate_type.upper()} in percent; red is chosen")
    with atomic_write(path, "wb") as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=120)


if __name__ == "__main__":
    import runpy
    import sys

    sys.argv.insert(1, "tune")
    runpy.run_module("deepspeech2", run_name="__main__")
