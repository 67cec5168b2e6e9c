"""Kaldi data folders: `wav.scp` and `text`, with `utt2spk` and `segments` where they are present."""

import os
import re
import shlex
from pathlib import Path

from deepspeech2.data_utils.manifest import BadLine, Utterance
from deepspeech2.errors import InputError
from deepspeech2.tools.corpora.corpus import Clip, Entries, in_split, read_keyed_lines, split_named, walk_files
from deepspeech2.tools.corpora.times import parse_span

# The options with which these programs only decode or resample one file, which our own reader does as well.
_PLAIN_DECODERS = {
    "cat": "",
    "flac": r"-[cds]+|--decode|--stdout|--silent",
    "sph2pipe": r"-f (wav|rif)|-p",
    "sox": r"-t \w+|-r \d+k?|-b \d+|-c 1|-e signed(-integer)?|-",
    "ffmpeg": r"-i|-f wav|-ar \d+|-ac 1|-ab \d+k?|-acodec pcm_s16le|-(v|loglevel) \w+|-nostdin|-|pipe:1?",
}

_Keyed = dict[str, tuple[int, str]]


def read(source: Path) -> Entries:
    if (source / "wav.scp").is_file():
        yield from _read_folder(source)
        return
    found = [path.parent for path in walk_files(source) if path.name == "wav.scp"]
    folders = [folder for folder in found if not any(parent in found for parent in folder.parents)]  # Not split4/1.
    if not folders:
        raise InputError(f"{source}: holds no wav.scp. Give a Kaldi data folder, such as data/train.")
    splits = [split_named(folder.name) or "train" for folder in folders]
    if len(set(splits)) < len(splits):
        names = ", ".join(str(folder.relative_to(source)) for folder in folders)
        raise InputError(f"{source}: its data folders ({names}) may repeat each other. Name the ones that you want.")
    for folder, split in zip(folders, splits, strict=True):
        yield from in_split(_read_folder(folder), split if len(folders) > 1 else "train")


def _read_folder(folder: Path) -> Entries:
    recordings, texts = read_keyed_lines(folder / "wav.scp"), read_keyed_lines(folder / "text")
    speakers = read_keyed_lines(folder / "utt2spk") if (folder / "utt2spk").exists() else {}
    segments = read_keyed_lines(folder / "segments") if (folder / "segments").exists() else None
    for name, (number, text) in texts.items():
        place = (str(folder / "text"), number)
        try:
            recording, offset, duration = name, None, None
            if segments is not None:
                number, segment = _look_up(segments, name, "segments")
                place = (str(folder / "segments"), number)
                recording, offset, duration = _parse_segment(segment)
            number, entry = _look_up(recordings, recording, "wav.scp")
            place = (str(folder / "wav.scp"), number)
            audio = _audio_path(entry, folder)
        except InputError as error:
            yield BadLine(*place, str(error))
            continue
        speaker = speakers[name][1] if name in speakers else None
        yield Clip(Utterance(audio, text, duration, offset, speaker, {}, str(folder / "text"), texts[name][0]))
    listing, names = ("wav.scp", recordings) if segments is None else ("segments", segments)
    for name, (number, _) in names.items():
        if name not in texts:
            yield BadLine(str(folder / listing), number, f"{name} has no line in text. Add its transcript.")


def _look_up(lines: _Keyed, name: str, listing: str) -> tuple[int, str]:
    if name not in lines:
        raise InputError(f"{name} has no line in {listing}. Add one, or delete this line.")
    return lines[name]


def _parse_segment(segment: str) -> tuple[str, float, float | None]:
    fields = segment.split()
    if len(fields) != 3:
        raise InputError("is not NAME RECORDING START END. Correct the line.")
    recording, start, end = fields
    return recording, *parse_span(start, "" if re.fullmatch(r"-1(\.0*)?", end) else end)  # -1 means the end.


def _audio_path(entry: str, folder: Path) -> str:
    path = _decoded_file(entry[:-1]) if entry.endswith("|") else entry
    # Kaldi resolves against the recipe's folder, which is usually two above.
    for base in (folder, Path.cwd(), folder.parent.parent, folder.parent):
        if os.path.exists(base / path):
            return os.path.abspath(base / path)
    return str(folder / path)


def _decoded_file(command: str) -> str:
    """The file of a piped entry that only decodes it. The command itself is never run."""
    try:
        program, *words = shlex.split(command)
    except ValueError:
        program, words = "", []
    options = _PLAIN_DECODERS.get(os.path.basename(program))
    files = [word for word in words if re.search(r"\.\w+$", word)]
    rest = "".join(f"{word} " for word in words if word not in files)
    if options is None or len(files) != 1 or not re.fullmatch(f"(({options}) )*", rest):
        raise InputError("is a command, and commands are never run. Write its output to a file, and name that here.")
    return files[0]
