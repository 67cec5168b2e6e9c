"""Scores the dev set, shared among the trainers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, replace

import numpy as np

from deepspeech2.data_utils.corpus import Corpus
from deepspeech2.data_utils.loader import Batch, Request
from deepspeech2.data_utils.sampler import Sampler
from deepspeech2.decoders import GreedyDecoder
from deepspeech2.metrics import ErrorCounts, character_errors, word_errors
from deepspeech2.models.network import DeepSpeech2, split_log_probs
from deepspeech2.models.runtime import paddle
from deepspeech2.training.experiment import Experiment
from deepspeech2.training.signals import StopRequest
from deepspeech2.training.strategy import Strategy
from deepspeech2.vocabulary import Vocabulary, ctc_frames_needed


@dataclass(frozen=True)
class DevScore:
    loss: float  # For each character that the vocabulary has.
    words: ErrorCounts
    characters: ErrorCounts
    hypotheses: dict[int, str]

    def ranking(self, error_rate_type: str | None) -> list[float]:
        """Lower is better."""
        rates = [self.words.rate, self.characters.rate]
        return [*(rates[::-1] if error_rate_type == "cer" else rates), self.loss]


def _score_batch(network: DeepSpeech2, vocabulary: Vocabulary, batch: Batch) -> Iterator[tuple[int, str, float, int]]:
    logits, decoder = network(batch.features), GreedyDecoder(vocabulary.symbols)
    texts = ("".join(filter(vocabulary.__contains__, text)) for text in batch.texts)
    labels = [
        vocabulary.encode(text) if ctc_frames_needed(text) <= length else []
        for text, length in zip(texts, logits.lengths, strict=True)
    ]
    losses = network.ops.ctc_losses(logits.final, logits.lengths, labels).tolist()
    for index, log_probs, loss, clip_labels in zip(batch.indices, split_log_probs(logits), losses, labels, strict=True):
        finite = bool(np.isfinite(loss) and not np.isnan(log_probs).any())
        text = decoder.decode(log_probs)[0].text if finite else ""
        yield (index, text, loss, len(clip_labels)) if finite and clip_labels else (index, text, 0.0, 0)


def validate(
    network: DeepSpeech2,
    experiment: Experiment,
    dev: Corpus,
    load: Callable[[Iterable[Request]], Iterator[Batch]],
    strategy: Strategy,
    stop: StopRequest,
) -> DevScore | None:
    """None when a signal cut it short."""
    sampler = replace(experiment.sampler, durations=dev.durations, weights=dev.weights)
    rows: list[tuple[int, str, float, int]] = []
    with paddle.no_grad():
        for batch in load(_requests(sampler, strategy)):
            if stop.signal_number:
                break
            rows += _score_batch(network, experiment.vocabulary, batch) if batch.features else []
    parts = strategy.gather(None if stop.signal_number else rows)
    if None in parts:
        return None
    rows = sorted(tuple(row) for part in parts for row in part)
    words, characters = np.zeros(4, int), np.zeros(4, int)
    for index, hypothesis, _, _ in rows:
        reference = dev[index].text or ""
        words += astuple(word_errors(reference, hypothesis))
        characters += astuple(character_errors(reference, hypothesis))
    loss = sum(row[2] for row in rows) / max(sum(row[3] for row in rows), 1)
    return DevScore(
        loss, ErrorCounts(*words.tolist()), ErrorCounts(*characters.tolist()), {row[0]: row[1] for row in rows}
    )


def _requests(sampler: Sampler, strategy: Strategy) -> Iterator[Request]:
    return (Request(sampler.share(batch, strategy.trainer, strategy.trainers)) for batch in sampler.in_length_order())
