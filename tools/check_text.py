"""What can be wrong with one transcript."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache

from deepspeech2.text import describe_character
from deepspeech2.vocabulary import Vocabulary

_ANNOTATION = re.compile(r"\[[^\[\]]+\]|<[^<>]+>|\{[^{}]+\}|^\s*\([^()]+\)\s*$")
# UTF-8 that was read as Windows-1252 ("Ã©" for "é", "â€™" for "’"), and the mark that lossy decoders leave.
_SECOND_BYTE = "\x80-\x9f\xa1-\xaa\xac-\xba\xbc-\xbf€‚ƒ„†‡ˆ‰Š‹ŒŽ•˜™š›œžŸ"
_GARBLED = re.compile(f"\ufffd|[ÂÃÐÑØÙ][{_SECOND_BYTE}]|â€|[à-é][{_SECOND_BYTE}]{{2}}")
_LOOK_ALIKES = {"LATIN": "aceijopsxy", "CYRILLIC": "асеіјорѕху", "GREEK": "ον"}
_SPOKEN_SIGNS = "%&@#"


def text_problems(raw: str | None, text: str, vocabulary: Vocabulary | None) -> Iterator[tuple[str, str]]:
    """(kind, message) for a transcript as written, and as normalised."""
    if raw is None or not text:
        yield "empty_text", 'has no "text"' if raw is None else f"{raw[:40]!r} holds no letters"
        return
    if garbled := _GARBLED.search(raw):
        yield "garbled_text", f"{garbled[0]!r} in {_excerpt(raw, garbled.start())!r}"
    if not text.isascii() and (stray := _stray_letter(text)):
        yield "mixed_script", f"{describe_character(stray[0])} in {stray[1][:40]!r}"
    if vocabulary is not None and (unknown := vocabulary.unknown(text)):
        yield "unknown_character", ", ".join(map(describe_character, sorted(unknown)))
    if note := _ANNOTATION.search(raw):
        yield "annotation", repr(note[0][:60])
    elif not garbled and (signs := set(filter(_is_spoken_sign, set(text)))):
        yield "digits", f"{' '.join(sorted(signs))} in {_excerpt(text, min(map(text.index, signs)))!r}"


def _excerpt(text: str, position: int) -> str:
    return text[max(0, position - 25) : position + 25]


@cache
def _is_spoken_sign(character: str) -> bool:
    category = unicodedata.category(character)
    return (category in ("Nd", "No", "Sc", "Sm", "So") and character != "\ufffd") or character in _SPOKEN_SIGNS


@cache
def _script(character: str) -> str | None:
    name = unicodedata.name(character, "").partition(" ")[0]
    return name if name in _LOOK_ALIKES else None


def _stray_letter(text: str) -> tuple[str, str] | None:
    """A look-alike inside a word of another script, or alone among Latin words, with that word.

    Foreign words, and Greek letters that serve in Latin alphabets, are left alone.
    """
    scripts = Counter(filter(None, map(_script, text)))
    if len(scripts) < 2:
        return None
    main = scripts.most_common(1)[0][0]
    for word in text.split():
        strays = [letter for letter in word if _script(letter) not in (None, main)]
        in_word = set(map(_script, word))
        alike = all(letter in _LOOK_ALIKES[_script(letter) or ""] for letter in strays)
        if strays and (in_word >= {"LATIN", "CYRILLIC"} or (alike and (main in in_word or main == "LATIN"))):
            return strays[0], word
    return None
