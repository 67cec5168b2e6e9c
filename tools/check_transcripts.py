"""Ranks clips by how much a model disagrees with their transcripts."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import tee
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.decoders import GreedyDecoder
from deepspeech2.errors import AudioError
from deepspeech2.progress import progress_bar
from deepspeech2.tools.check import CheckResult
from deepspeech2.tools.check_findings import KINDS
from deepspeech2.vocabulary import Vocabulary

if TYPE_CHECKING:
    from deepspeech2.inference.recognizer import Recognizer

# Added to the length, so that one doubtful letter in "no" does not outrank a wrong sentence.
_LENGTH_PRIOR = 10
MAX_DOUBT = 99.0  # That of a transcript that cannot fit into its clip.
_NOT_RANKED = {"empty_text", "duplicate", "duration_limit", *(kind for kind in KINDS if kind.endswith("_audio"))}


@dataclass(frozen=True)
class Suspect:
    utterance: Utterance
    text: str
    heard: str
    doubt: float


def rank_transcripts(recognizer: "Recognizer", result: CheckResult, count: int) -> list[Suspect]:
    """Doubt is how much less likely the model finds the transcript than its own reading, in nats a character."""
    return heapq.nlargest(count, _suspects(recognizer, result), key=lambda suspect: suspect.doubt)


def _suspects(recognizer: "Recognizer", result: CheckResult) -> Iterator[Suspect]:
    greedy = GreedyDecoder(recognizer.vocabulary)
    clips, recordings = tee(result.clips_without(_NOT_RANKED))
    with progress_bar("Listening", result.summaries[0].clips) as advance:
        for clip, parts in zip(clips, recognizer.segment_log_probs(recordings), strict=True):
            advance()
            if isinstance(parts, AudioError):  # The file changed after it was checked.
                raise parts
            text = recognizer.bundle.text(clip.text or "")
            if not any(map(len, parts)):
                yield Suspect(clip, text, "", MAX_DOUBT)
                continue
            log_probs = np.concatenate(parts)
            heard = greedy.decode(log_probs)[0].text
            yield Suspect(clip, text, heard, _doubt(log_probs, text, heard, recognizer.bundle.vocabulary))


def _doubt(log_probs: NDArray[np.float32], text: str, heard: str, vocabulary: Vocabulary) -> float:
    # Characters that the model cannot write are reported on their own.
    written, read = (vocabulary.encode("".join(filter(vocabulary.__contains__, each))) for each in (text, heard))
    gap = ctc_log_likelihood(log_probs, read) - ctc_log_likelihood(log_probs, written)
    return min(max(0.0, gap) / (max(len(written), len(read)) + _LENGTH_PRIOR), MAX_DOUBT)


def ctc_log_likelihood(log_probs: NDArray[np.float32], labels: Sequence[int]) -> float:
    """The log of the summed probability of all paths that spell `labels`; the blank is the last column."""
    states = np.full(2 * len(labels) + 1, log_probs.shape[1] - 1)
    states[1::2] = labels
    skip_cost = np.where(np.append([False, False], states[2:] != states[:-2])[: len(states)], 0, -np.inf)
    paths = np.full(len(states) + 2, -np.inf)  # Two unreachable states come first, so that shifting needs no copy.
    paths[2] = 0
    for frame in log_probs:
        paths[2:] = np.logaddexp(np.logaddexp(paths[2:], paths[1:-1]), paths[:-2] + skip_cost) + frame[states]
    return float(np.logaddexp(paths[-1], paths[-2]))
