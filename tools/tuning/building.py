"""Builds the language models that `tune` chooses from, out of a model's training transcripts and any further text."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from deepspeech2.base.errors import InputError
from deepspeech2.base.files import PathLike
from deepspeech2.bundle import ModelBundle
from deepspeech2.text.marks import in_symbols
from deepspeech2.text.normalizer import is_unspaced
from deepspeech2.tools.build_lm import write_arpa
from deepspeech2.tools.lm_text import lines_of, read_sentences
from deepspeech2.tools.tuning.held_out_text import HeldOutText

_WORD_ORDER, _LETTER_ORDER, _UNSPACED_ORDER = 3, 6, 4
# With more text than this, few words are unknown and a model of letters cannot win. It would also take gigabytes.
_MOST_CHARACTERS_FOR_LETTERS = 3_000_000


def build_language_models(
    bundle: ModelBundle, trained: Sequence[PathLike], more_text: Sequence[PathLike], held_out: HeldOutText, folder: Path
) -> Iterator[tuple[str, Path]]:
    """Yield a description and an ARPA file in `folder`, for each kind of model of each body of text.

    `trained` are the model's training manifests.
    """
    if not trained and not more_text:
        raise InputError(
            f"{bundle.folder}: there is no language model to tune, and no run beside it that names the training text. "
            "Give --text to build one from, or --lang_model_path."
        )
    for path in trained:
        if not os.path.isfile(path) and not more_text:
            raise InputError(f"{path}: the run's training manifest is not here. Name its text with --text.")
    transcripts = list(read_sentences(lines_of(filter(os.path.isfile, trained)), bundle.text, bundle.vocabulary))
    # Machine labels and other people's text can teach a model the wrong words, so it is also tried without them.
    labels = [(text, row) for text, row in transcripts if row and row.is_machine_labelled]
    own = list(held_out.removed_from((text, row) for text, row in transcripts if not (row and row.is_machine_labelled)))
    more = [*held_out.removed_from(labels)]
    more += held_out.removed_from(read_sentences(lines_of(more_text), bundle.text, bundle.vocabulary))
    held_out.report()
    if not own and not more:
        what = "only sentences of the dev and test sets, which are left out" if held_out.changed_lines else "no text"
        raise InputError(f"{', '.join(map(str, more_text or trained))}: holds {what}. Give other text with --text.")
    if own:
        yield from _models_of(own, "the transcripts", bundle, folder / "own")
    if more:
        yield from _models_of(own + more, "all the text", bundle, folder / "all", favoured=len(own))


def _models_of(
    sentences: list[str], source: str, bundle: ModelBundle, stem: Path, favoured: int = 0
) -> Iterator[tuple[str, Path]]:
    text = "\n".join(sentences)
    has_spaces, unspaced = " " in bundle.vocabulary, is_unspaced(text)
    has_words = has_spaces and not unspaced
    if has_words:
        write_arpa(sentences, path := stem.with_suffix(".word.arpa"), _WORD_ORDER, "word", has_spaces, favoured)
        yield f"a word {_WORD_ORDER}-gram of {source}", path
    if not has_words or len(text) <= _MOST_CHARACTERS_FOR_LETTERS:
        order = _UNSPACED_ORDER if unspaced else _LETTER_ORDER
        spellings = (in_symbols(sentence, bundle.vocabulary) for sentence in sentences)
        write_arpa(spellings, path := stem.with_suffix(".char.arpa"), order, "char", has_spaces, favoured)
        yield f"a character {order}-gram of {source}", path
