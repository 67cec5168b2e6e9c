"""The entry to `deepspeech2 search` and `deepspeech2.search`."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from deepspeech2.base.errors import AudioError, InputError
from deepspeech2.base.files import PathLike
from deepspeech2.base.progress import log
from deepspeech2.bundle import ModelBundle
from deepspeech2.speech.detector import SPEECH_THRESHOLD, check_threshold
from deepspeech2.text.normalizer import printable
from deepspeech2.tools.recordings import recordings_in
from deepspeech2.tools.search.cache import IndexCache
from deepspeech2.tools.search.index import Index
from deepspeech2.tools.search.query import Query
from deepspeech2.tools.search.spotting import spot

if TYPE_CHECKING:
    from deepspeech2.inference.recognizer import Recognizer

LIKELY_SCORE = 0.6  # Without `top`, no hit scores less. On dev speech, that gave about one false hit a word an hour.
_LOWEST_SCORE = 0.05


@dataclass(frozen=True, slots=True)
class Hit:
    """A place that sounds like the query.

    Attributes:
        audio_filepath: The recording.
        start, end: Seconds from its start.
        score: From 0 to 1, where 1 means that the model would have written the query itself. It is no probability.
    """

    audio_filepath: str
    start: float
    end: float
    score: float


class Hits(list[Hit]):
    """A list of `Hit`, best first.

    Attributes:
        failures: The error message of each recording that could not be read.
    """

    def __init__(self, hits: Iterable[Hit] = (), failures: Iterable[str] = ()) -> None:
        super().__init__(hits)
        self.failures = list(failures)


def search(
    model: "Recognizer | PathLike",
    query: str,
    recordings: PathLike | Iterable[PathLike],
    top: int | None = None,
    *,
    channel: int | None = None,
    progress: Callable[[float], None] | None = None,
    speech_threshold: float | None = None,
    use_gpu: bool | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
) -> Hits:
    """Find a word or phrase by its sound, also where a transcript would misspell it.

    The first search of a recording takes as long as transcribing it, and keeps an index in the user's private cache.

    Args:
        model: A recogniser, or a folder or name that `load` takes.
        query: Up to 200 characters, with numbers spelled out. Its capitals and punctuation do not matter.
        recordings: Files, or folders of them. One that cannot be read is logged, and the rest are searched.
        top: Return the best so many, even unlikely ones. By default, all with a score of 0.6 or more.
        channel: The channel to search, counted from 0. None takes their mean.
        progress: Told the seconds of audio indexed since its last call. If it raises, finished recordings stay indexed.
        speech_threshold, use_gpu, threads, batch_size: As for `load`. A recogniser brings its own.

    Returns:
        The hits, best first.
    """
    for name, count in {"top": top, "threads": threads, "batch_size": batch_size}.items():
        if count is not None and count < 1:
            raise InputError(f"{name} is {count}. Give a whole number from 1 up.")
    if isinstance(model, str | os.PathLike):
        acoustic, bundle, usual_threshold = None, ModelBundle.open(model), SPEECH_THRESHOLD
    else:
        acoustic, bundle, usual_threshold = model.acoustic, model.bundle, model.speech_threshold
    threshold = float(usual_threshold if speech_threshold is None else speech_threshold)
    check_threshold(threshold)
    wanted = Query.of(query, bundle)
    names = recordings_in([recordings] if isinstance(recordings, str | os.PathLike) else recordings)
    paths: dict[str, str] = {}  # A file that is named twice is searched once.
    for name in names:
        paths.setdefault(os.path.abspath(name), name)
    cache = IndexCache(bundle, threshold, channel)

    def indexes() -> Iterator[tuple[str, Index | AudioError]]:
        missing = {}
        for path in paths.values():
            digest = cache.digest_of(path)
            if digest and (index := cache.read(digest)) is not None:
                yield path, index
            else:
                missing[path] = digest
        if not missing:
            return
        # Imported late, since most searches need no network.
        from deepspeech2.inference.acoustic import AcousticModel
        from deepspeech2.tools.search.indexing import make_indexes

        network = acoustic or AcousticModel.open(bundle, use_gpu, threads, batch_size)
        for path, made in zip(missing, make_indexes(network, list(missing), threshold, channel, progress), strict=True):
            if (digest := missing[path]) and not isinstance(made, AudioError) and digest == cache.digest_of(path):
                cache.write(digest, made)
            yield path, made

    hits, failures = [], []
    for path, index in indexes():
        if isinstance(index, AudioError):
            failures.append(str(index))
            log.error(f"error: {printable(failures[-1])}")
        else:
            hits += hits_in(path, index, wanted, bundle.frame_seconds, top)
    hits.sort(key=lambda hit: (-hit.score, hit.audio_filepath, hit.start))
    return Hits(hits[:top], failures)


def hits_in(path: str, index: Index, query: Query, frame_seconds: float, top: int | None) -> list[Hit]:
    """The hits in one recording, best first."""
    found = spot(index, query.symbols, query.space, _LOWEST_SCORE if top else LIKELY_SCORE)
    times = index["milliseconds"]
    return [
        Hit(path, int(times[first]) / 1000, round(int(times[last]) / 1000 + frame_seconds, 3), round(score, 4))
        for score, first, last in found[:top]
    ]
