"""SubRip and WebVTT cues as segments of one recording."""

import html
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from deepspeech2.data_utils.manifest import BadLine, Utterance
from deepspeech2.errors import InputError
from deepspeech2.files import read_lines
from deepspeech2.tools.corpora.times import parse_span

_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]+)>")
_MARKUP = re.compile(r"<rt>[^<]*|</?(?:[biucv]|font|lang|ruby|rt)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE)
_SOUND_DESCRIPTION = re.compile(r"\[[^\[\]]*\]|^\([^()]*\)$|[♪♫]")
_NEXT_CUE_NAME = re.compile(r"(?:^\n|\n\n)[^\n]+\Z|\n\d+\n?\Z")
_VTT_COMMENT = re.compile(r"(?:^\n|\n\n)NOTE\s")
_DIALOGUE_MARK = re.compile(r"^(?:-|>>)\s*")


def read_cues(path: Path, audio: str, speaker: str | None) -> Iterator[Utterance | BadLine]:
    """Cues with no speech, such as [music], are passed over."""
    cues = list(_cues(path))
    if not cues:
        yield BadLine(str(path), 1, "holds no line such as 00:00:01,000 --> 00:00:02,500. Check that it is subtitles.")
    for number, timing, lines in cues:
        start, _, rest = timing.partition("-->")
        try:
            offset, duration = parse_span(start, (rest.split() or ["(nothing)"])[0])
        except InputError as error:
            yield BadLine(str(path), number, str(error))
            continue
        voice = _VOICE.search(" ".join(lines))
        if text := _spoken_text(lines):
            yield Utterance(
                audio, text, duration, offset, voice[1].strip() if voice else speaker, {}, str(path), number
            )


def _cues(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """(line number, timing line, text lines)."""
    lines = [line.strip() for _, line in read_lines(path)]
    starts = [index for index, line in enumerate(lines) if "-->" in line and line[0].isdigit()]
    for start, end in pairwise([*starts, len(lines)]):
        body = "\n".join(lines[start + 1 : end])
        if end < len(lines):
            body = _NEXT_CUE_NAME.sub("", body)
        yield start + 1, lines[start], _VTT_COMMENT.split(body)[0].split("\n")


def _spoken_text(lines: list[str]) -> str:
    plain = (_DIALOGUE_MARK.sub("", html.unescape(_MARKUP.sub("", line)).strip()) for line in lines)
    return " ".join(_SOUND_DESCRIPTION.sub(" ", " ".join(plain)).split())
