"""Transcribes a manifest and scores the result."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from deepspeech2.data_utils.manifest import Utterance, read_manifest
from deepspeech2.errors import AudioError, DeepSpeech2Error, InputError
from deepspeech2.files import PathLike
from deepspeech2.inference.recognizer import Recognizer, load
from deepspeech2.inference.scores import ErrorRateType, Evaluation, ScoredClip
from deepspeech2.progress import log, progress_bar
from deepspeech2.text import describe_character, is_unspaced, printable
from deepspeech2.vocabulary import Vocabulary

_CHARACTERS_NAMED = 20


def evaluate(
    model: Recognizer | PathLike,
    manifest: PathLike,
    *,
    channel: int | None = None,
    error_rate_type: ErrorRateType | None = None,
    **load_options: Any,
) -> Evaluation:
    """Score a loaded model, or the folder that `load(model, **load_options)` opens, with its own text normaliser.

    A clip that cannot be read is left out of the rates, and named in `failures`.
    """
    if error_rate_type not in (None, "wer", "cer"):
        raise InputError(f'error_rate_type is {error_rate_type!r}. Give "wer" or "cer".')
    if isinstance(model, Recognizer) and load_options:
        raise InputError(f"the model is loaded already. Give {', '.join(load_options)} to `load` instead.")
    utterances = list(read_manifest(manifest))
    if not utterances:
        raise InputError(f"{manifest}: holds no clips. Check that it is the right file.")
    recognizer = model if isinstance(model, Recognizer) else load(model, **load_options)
    normalize = recognizer.bundle.text
    references = [normalize(utterance.text or "") for utterance in utterances]
    if not any(references):
        raise InputError(f"{manifest}: has no transcripts to score against. Use `deepspeech2 infer` to transcribe it.")
    _warn_of_references(utterances, references, recognizer.bundle.vocabulary)
    clips, failures = [], []
    with progress_bar("Evaluating", len(utterances)) as advance:
        results = recognizer.transcribe_many(utterances, channel=channel)
        for utterance, reference, result in zip(utterances, references, results, strict=True):
            advance()
            if isinstance(result, AudioError):
                failures.append(f"{utterance.place}: {result}")
                log.warning("not scored: %s", printable(failures[-1]))
            else:
                clips.append(ScoredClip(utterance, reference, normalize(result.text)))
    if not clips:
        raise DeepSpeech2Error(f"{manifest}: none of its recordings can be read. Run `deepspeech2 check` on it.")
    suited: ErrorRateType = "cer" if is_unspaced("".join(references)) else "wer"
    return Evaluation(tuple(clips), error_rate_type or suited, tuple(failures))


def _warn_of_references(utterances: Sequence[Utterance], references: Sequence[str], vocabulary: Vocabulary) -> None:
    counts: Counter[str] = Counter()
    first_places: dict[str, str] = {}
    for utterance, reference in zip(utterances, references, strict=True):
        if not reference:
            log.warning("%s: the transcript is empty, so each word heard there counts as an error.", utterance.place)
        for character in sorted(vocabulary.unknown(reference)):
            counts[character] += reference.count(character)
            first_places.setdefault(character, utterance.place)
    if counts:
        lines = [
            f"  {describe_character(character)} x{count}, first at {first_places[character]}"
            for character, count in counts.most_common(_CHARACTERS_NAMED)
        ]
        if len(counts) > len(lines):
            lines.append(f"  and {len(counts) - len(lines)} more, which `deepspeech2 check --model_path` lists")
        log.warning("the model cannot write these characters, so they count as errors:\n%s", "\n".join(lines))
