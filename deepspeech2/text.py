"""The one text normaliser behind vocabularies, labels, language models and scoring."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

_HAN_AND_KANA = "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_THAI_LAO_TIBETAN_BURMESE_KHMER = "\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff"
_UNSPACED_CHARACTER = re.compile(f"[{_HAN_AND_KANA}{_THAI_LAO_TIBETAN_BURMESE_KHMER}]")
_SPACE_INSIDE_HAN_OR_KANA = re.compile(f"(?<=[{_HAN_AND_KANA}]) (?=[{_HAN_AND_KANA}])")
_APOSTROPHE_OUTSIDE_A_WORD = re.compile(r"(?<![^ '])'|'(?![^ '])")
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_CURLY_APOSTROPHES = "\u2018\u2019`"
_JOINERS = "\u200c\u200d"  # They change spelling in Persian and in Indic scripts.
_SPOKEN_PUNCTUATION = "%&@#\u0f0b"  # Read aloud, or part of spelling (the Tibetan syllable mark).


class _CharacterTable(dict[int, str]):
    """A `str.translate` table that classifies each character the first time it is met."""

    def __init__(self, keep_punctuation: bool, keep: str) -> None:
        self._keep_punctuation = keep_punctuation
        self._keep = keep

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if character in self._keep or character in _JOINERS:
            replacement = character
        elif character == "'" or character in _CURLY_APOSTROPHES:
            replacement = "'"
        elif category == "Cf":
            replacement = ""
        elif category[0] == "P":
            replacement = character if self._keep_punctuation or character in _SPOKEN_PUNCTUATION else " "
        else:
            replacement = " " if category in ("Cc", "Cs") else character
        self[code] = replacement
        return replacement


_character_table = cache(_CharacterTable)


@dataclass(frozen=True)
class TextNormalizer:
    """Call it on a transcript. Letters, combining marks, digits and symbols are never dropped."""

    case: Literal["lower", "upper", "keep"] = "lower"
    unicode_form: Literal["NFKC", "NFC"] = "NFKC"
    keep_punctuation: bool = False
    keep: str = ""  # Punctuation marks to keep although the rest is removed.
    dotless_i: bool = False  # Turkish and Azerbaijani: the capital I is another letter than the small i.

    def __call__(self, text: str) -> str:
        plain = text.isascii()
        if not plain:
            text = unicodedata.normalize(self.unicode_form, text.replace("\u00b4", "'"))
        text = self._fold_case(text).translate(_character_table(self.keep_punctuation, self.keep))
        if "'" in text and not self.keep_punctuation and "'" not in self.keep:
            text = _APOSTROPHE_OUTSIDE_A_WORD.sub(" ", text)
        text = " ".join(text.split())
        if plain:
            return text
        return unicodedata.normalize(self.unicode_form, _SPACE_INSIDE_HAN_OR_KANA.sub("", text))

    def _fold_case(self, text: str) -> str:
        if self.case == "lower":
            return (text.replace("I", "\u0131") if self.dotless_i else text).replace("\u0130", "i").lower()
        if self.case == "upper":
            return (text.replace("i", "\u0130") if self.dotless_i else text).upper()
        return text

    def fitted_to(self, symbols: Iterable[str]) -> "TextNormalizer":
        """The normaliser that writes text as a given vocabulary does: in its case, and with its punctuation."""
        alphabet = "".join(symbols)
        case = self.case
        if case == "lower" and alphabet != alphabet.lower():
            case = "upper" if alphabet == alphabet.upper() else "keep"
        marks = {mark for mark in alphabet if unicodedata.category(mark)[0] == "P"} - set("'" + _SPOKEN_PUNCTUATION)
        return replace(self, case=case, keep="".join(sorted(marks | set(self.keep))))


def is_unspaced(text: str) -> bool:
    """Whether most of a text is in a script written without spaces between words."""
    return not text.isascii() and 2 * len(_UNSPACED_CHARACTER.findall(text)) > len(text.replace(" ", ""))


def describe_character(character: str) -> str:
    """For messages: 'а' (U+0430 CYRILLIC SMALL LETTER A)."""
    return f"{character!r} (U+{ord(character):04X} {unicodedata.name(character, 'unnamed')})"


def printable(text: str) -> str:
    """With control characters written as escapes, so that a transcript or a file name cannot steer a terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def spreadsheet_text(text: str) -> str:
    """With an apostrophe in front where a spreadsheet would run the cell as a formula."""
    return "'" + text if text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@")) else text
