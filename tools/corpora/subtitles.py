"""SubRip and WebVTT cues as segments of one recording."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from deepspeech2.data_utils.manifest import BadLine, Utterance
from deepspeech2.errors import InputError
from deepspeech2.files import read_lines
from deepspeech2.tools.corpora.times import parse_span

_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]+)>")
_MARKUP = re.compile(r"<rt>[^<]*|</?(?:[biucv]|font|lang|ruby|rt)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE)
_SOUND_DESCRIPTION = re.compile(r"\[[^\[\]]*\]|^\([^()]*\)$|[♪♫]")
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
    """(line number, timing line, text lines). A cue's text ends at an empty line, or at the next cue's number."""
    number, timing, lines = 0, "", list[str]()
    for current, line in read_lines(path):
        line = line.strip()
        if "-->" in line and line[0].isdigit():
            if timing:
                yield number, timing, lines[:-1] if lines and lines[-1].isdigit() else lines
            number, timing, lines = current, line, []
        elif timing and line:
            lines.append(line)
        elif timing and lines:
            yield number, timing, lines
            timing = ""
    if timing:
        yield number, timing, lines


def _spoken_text(lines: list[str]) -> str:
    plain = (_DIALOGUE_MARK.sub("", html.unescape(_MARKUP.sub("", line)).strip()) for line in lines)
    return " ".join(_SOUND_DESCRIPTION.sub(" ", " ".join(plain)).split())
