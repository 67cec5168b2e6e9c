"""From an importer's entries to manifests: measure the audio, split, and write."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from deepspeech2.data_utils.audio import probe_audio
from deepspeech2.data_utils.manifest import BadLine, Utterance, write_manifest
from deepspeech2.data_utils.workers import parallel_map
from deepspeech2.errors import AudioError, InputError
from deepspeech2.files import write_text
from deepspeech2.progress import progress_bar
from deepspeech2.tools.corpora.corpus import SPLITS, Clip
from deepspeech2.tools.corpora.splits import SplitPlan, complete_splits

_EXAMPLES = 5


@dataclass(frozen=True)
class Prepared:
    manifests: dict[Path, list[Utterance]]
    left_out: list[BadLine]
    left_out_path: Path


def prepare(entries: Iterable[Clip | BadLine], output_dir: Path, plan: SplitPlan, workers: int = 0) -> Prepared:
    """Nothing is written until the whole corpus has been read."""
    splits: dict[str, list[Utterance]] = {name: [] for name in SPLITS}
    subsets: dict[str, list[Utterance]] = defaultdict(list)
    left_out = []
    entries = list(entries)
    _recording_seconds.cache_clear()
    with progress_bar("Measuring audio", len(entries)) as advance:
        for entry in parallel_map(_measure, entries, workers, chunk_size=64):
            advance()
            if isinstance(entry, BadLine):
                left_out.append(entry)
                continue
            splits[entry.split].append(entry.utterance)
            if entry.subset:
                subsets[entry.subset].append(entry.utterance)
    if not any(splits.values()):
        examples = "".join(f"\n{problem}" for problem in left_out[:_EXAMPLES])
        raise InputError(f"the corpus holds no usable clip, so nothing was written.{examples or ' Check the source.'}")
    named = dict(subsets) | complete_splits(splits, plan)
    manifests = {output_dir / f"manifest.{name}": named[name] for name in dict.fromkeys((*SPLITS, *subsets))}
    for path, clips in manifests.items():
        write_manifest(path, clips)
    left_out_path = output_dir / "left_out.txt"
    if left_out:
        write_text(left_out_path, "".join(f"{problem}\n" for problem in left_out))
    else:
        left_out_path.unlink(missing_ok=True)
    return Prepared(manifests, left_out, left_out_path)


@lru_cache(maxsize=16)  # The segments of one recording come in a row.
def _recording_seconds(audio_filepath: str) -> float:
    return probe_audio(audio_filepath).duration


def _measure(entry: Clip | BadLine) -> Clip | BadLine:
    if isinstance(entry, BadLine):
        return entry
    clip = entry.utterance
    if not (clip.text or "").strip():
        return BadLine(clip.manifest, clip.line, f"the transcript of {clip.audio_filepath} is empty. Write it.")
    try:
        seconds = _recording_seconds(clip.audio_filepath)
    except AudioError as error:
        return BadLine(clip.manifest, clip.line, str(error))
    if clip.offset is not None:
        if clip.offset >= seconds:
            problem = (
                f"starts at {clip.offset:g} s, but {clip.audio_filepath} ends at {seconds:.2f} s. Correct the time."
            )
            return BadLine(clip.manifest, clip.line, problem)
        seconds = min(seconds - clip.offset, clip.duration or seconds)
    return replace(entry, utterance=replace(clip, duration=round(seconds, 4)))
