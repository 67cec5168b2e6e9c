"""Times in tables, subtitles and segment lists."""

import re
import unicodedata

from deepspeech2.errors import InputError

_CLOCK = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(\d{1,9}\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")


def parse_seconds(text: str) -> float:
    """Reads 62.5, 62,5, 1:02.5 and 00:01:02,500. A lone comma is the decimal mark."""
    plain = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", text)).removesuffix("s")
    if "," in plain and "." in plain:
        plain = plain.replace(min(",.", key=plain.index), "")  # The first of the two groups thousands.
    if not (match := _CLOCK.fullmatch(plain.replace(",", "."))):
        raise InputError(f"{text[:40]!r} is not a time. Write seconds, such as 62.5, or 0:01:02.5.")
    hours, minutes, seconds, exponent = match.groups("")
    return round(3600 * int(hours or 0) + 60 * int(minutes or 0) + float(seconds + exponent), 6)


def parse_span(start: str, end: str = "", duration: str = "") -> tuple[float, float | None]:
    """(offset, duration). With no end and no duration, the span runs to the end of the recording."""
    offset = parse_seconds(start)
    seconds = parse_seconds(end) - offset if end else parse_seconds(duration) if duration else None
    if seconds is not None and seconds <= 0:
        raise InputError(f"the clip does not end after its start at {offset:g} s. Correct the times.")
    return offset, seconds and round(seconds, 6)
