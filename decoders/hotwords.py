"""Hot words and phrases: text that the search should favour."""

import math
import re
from collections.abc import Iterable, Mapping

from deepspeech2.decoders.alphabet import Alphabet
from deepspeech2.errors import InputError
from deepspeech2.files import PathLike, read_lines
from deepspeech2.text import describe_character, is_unspaced

# Phrases, or phrases with their weights, where None is the default weight.
Hotwords = Iterable[str] | Mapping[str, float | None]

DEFAULT_HOTWORD_WEIGHT = 8.0
# A letter that was clearly not said costs more than this, so no weight can write a phrase over other speech.
_MAX_WEIGHT_PER_LETTER = 2.0
_MAX_WEIGHT_PER_UNSPACED_CHARACTER = 4.0
_WEIGHTED_LINE = re.compile(r"(.*\S)\s*[\t:;,|]\s*([-+]?(?:\d+[.,]?\d*|\.\d+))")
_DECIMAL_COMMA = re.compile(r"([\t:;|]\s*\d+),(\d+)$")


def read_hotwords(path: PathLike) -> dict[str, float | None]:
    """One phrase a line, with an optional weight after a tab, colon, comma or semicolon. `#` starts a comment line."""
    hotwords: dict[str, float | None] = {}
    for number, line in read_lines(path):
        line = _DECIMAL_COMMA.sub(r"\1.\2", line.strip())
        if line.startswith("#") or not any(character.isalnum() for character in line):
            continue
        match = _WEIGHTED_LINE.fullmatch(line)
        phrase, weight = (match[1], float(match[2])) if match else (line, None)
        if weight is not None and weight < 0:
            raise InputError(f"{path}:{number}: the weight {weight:g} is negative. Give a number from 0 up.")
        hotwords[phrase] = weight
    return hotwords


def as_mapping(hotwords: Hotwords) -> dict[str, float | None]:
    if isinstance(hotwords, Mapping):
        return dict(hotwords)
    return dict.fromkeys([hotwords] if isinstance(hotwords, str) else hotwords)


def hotword_patterns(hotwords: Hotwords, default_weight: float, alphabet: Alphabet) -> dict[str, float]:
    """Each phrase as the model writes it, with spaces where a word must begin or end, and its bonus."""
    normalize, patterns = alphabet.normalizer(), {}
    for phrase, given in as_mapping(hotwords).items():
        weight = default_weight if given is None else given
        if not isinstance(phrase, str) or not 0 <= weight < math.inf:
            raise InputError(f"hot word {phrase!r} with weight {weight}: give text, and a weight from 0 up.")
        text = " ".join(phrase.split()) if alphabet.letters.issuperset(phrase) else normalize(phrase)
        if " " not in alphabet.letters:
            text = text.replace(" ", "")
        if missing := sorted(set(text) - alphabet.letters):
            raise InputError(
                f"hot word {phrase!r}: the model cannot write {', '.join(map(describe_character, missing))}. "
                "Spell it with the model's symbols, as it is spoken."
            )
        if not text or not weight:
            continue
        if is_unspaced(text):
            patterns[text] = min(weight, _MAX_WEIGHT_PER_UNSPACED_CHARACTER * len(text))
        else:
            patterns[f" {text} " if " " in alphabet.letters else text] = min(weight, _MAX_WEIGHT_PER_LETTER * len(text))
    return patterns
