"""Recordings beside transcripts of the same name: `.txt` or `.lab` for a clip, `.srt` or `.vtt` for a long one."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from deepspeech2.data_utils.manifest import BadLine, Utterance
from deepspeech2.errors import InputError
from deepspeech2.files import read_text
from deepspeech2.tools.corpora.corpus import AUDIO_ENDINGS, Clip, Entries, split_named, walk_files
from deepspeech2.tools.corpora.subtitles import read_cues

_SUBTITLE_ENDINGS = (".srt", ".vtt")
_TRANSCRIPT_ENDINGS = (*_SUBTITLE_ENDINGS, ".txt", ".lab")
_NOT_TRANSCRIPTS = re.compile(r"(readme|licen[cs]e|copying|credits|notes|left_out)\b", re.IGNORECASE)


def read(source: Path) -> Entries:
    files = list(walk_files(source))
    recordings = _by_name(files, AUDIO_ENDINGS)
    if not recordings:
        raise InputError(f"{source}: is not a folder with recordings in it. Check the path.")
    transcripts = _by_name(files, _TRANSCRIPT_ENDINGS)
    for name in [name for name in transcripts if name not in recordings]:
        if (shorter := os.path.splitext(name)[0]) in recordings:  # talk.en.srt, or clip.wav.txt
            transcripts.setdefault(shorter, []).extend(transcripts.pop(name))
    root = os.path.commonpath([paths[0].parent for paths in recordings.values()])
    for name, (audio, *_) in recordings.items():
        split, speaker = _split_and_speaker(audio.parent.relative_to(root).parts)
        for entry in _read_transcript(audio, transcripts.pop(name, []), speaker):
            yield entry if isinstance(entry, BadLine) else Clip(entry, split)
    for path, *_ in transcripts.values():
        if not _NOT_TRANSCRIPTS.match(path.name):
            yield BadLine(str(path), 0, "has no recording of the same name beside it. Add one, or move this file.")


def _by_name(files: list[Path], endings: tuple[str, ...]) -> dict[str, list[Path]]:
    """Files under their path without its ending, those with the preferred ending first."""
    groups = defaultdict(list)
    for path in files:
        if path.suffix.lower() in endings:
            groups[str(path.with_suffix(""))].append(path)
    return {name: sorted(paths, key=lambda path: endings.index(path.suffix.lower())) for name, paths in groups.items()}


def _split_and_speaker(folders: tuple[str, ...]) -> tuple[str, str | None]:
    """From `[SPLIT/][SPEAKER/]...`."""
    split = split_named(folders[0]) if folders and folders[0].isalpha() else None
    rest = folders[1:] if split else folders
    return split or "train", rest[0] if rest else None


def _read_transcript(audio: Path, candidates: list[Path], speaker: str | None) -> Iterator[Utterance | BadLine]:
    if not candidates:
        yield BadLine(str(audio), 0, f"has no transcript. Put {audio.stem}.txt, .srt or .vtt beside it.")
        return
    path = candidates[0]
    if len({candidate.stem for candidate in candidates}) > 1:
        names = ", ".join(candidate.name for candidate in candidates)
        yield BadLine(str(audio), 0, f"has several transcripts ({names}). Keep the one in the spoken language.")
        return
    try:
        if path.suffix.lower() in _SUBTITLE_ENDINGS:
            yield from read_cues(path, str(audio), speaker)
        else:
            yield Utterance(str(audio), " ".join(read_text(path).split()), speaker=speaker, manifest=str(path), line=1)
    except InputError as error:
        yield BadLine(str(audio), 0, str(error))
