"""Everything that training needs from the data: checked corpora, the vocabulary, statistics, and sizes to suit."""

import math
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepspeech2.config import Config, FeatureConfig, ModelConfig
from deepspeech2.config.schema import WeightedManifest
from deepspeech2.data_utils.corpus import Corpus
from deepspeech2.data_utils.feature_statistics import measure_statistics
from deepspeech2.data_utils.features import Featurizer
from deepspeech2.data_utils.normalizer import Statistics, sample_indices
from deepspeech2.data_utils.sampler import Sampler
from deepspeech2.errors import InputError
from deepspeech2.progress import log
from deepspeech2.text import TextNormalizer, describe_character, is_unspaced
from deepspeech2.training.origin import Origin
from deepspeech2.training.strategy import Strategy
from deepspeech2.vocabulary import Vocabulary

_STATISTICS_CLIPS = 400


@dataclass(frozen=True)
class Experiment:
    config: Config  # With nothing left open.
    train: Corpus
    dev: Corpus | None
    vocabulary: Vocabulary
    featurizer: Featurizer

    @property
    def sampler(self) -> Sampler:
        return Sampler(self.train.durations, self.train.weights, self.config.data, self.config.training.seed)


def sized_for(config: Config, seconds: float) -> Config:
    """Less speech gets more passes and smaller batches, so that it still makes thousands of updates."""
    if not (config.data.batch_size or config.data.batch_seconds):
        config = config.updated("data", batch_seconds=float(round(np.clip(0.5 * math.sqrt(seconds), 16, 320))))
    if not config.training.num_passes:
        config = config.updated("training", num_passes=round(np.clip(80 / (seconds / 3600) ** 0.5, 15, 150)))
    return config


def _choose_vocabulary(origin: Origin, train: Corpus) -> Vocabulary:
    found = Vocabulary.from_counts(train.characters)
    if origin.given_vocabulary or not origin.model:
        return origin.given_vocabulary or found
    known = origin.model.vocabulary
    new = [symbol for symbol in found if symbol not in known]
    if new and origin.progress:
        raise InputError(
            f"{train.name}: cannot resume, since the vocabulary lacks {', '.join(map(describe_character, new[:10]))}. "
            "Fine-tune instead: give this run as --init_model_path, with a new --output_model_dir."
        )
    if 2 * sum(train.characters[symbol] for symbol in new) > train.characters.total():
        return found  # Another script: the old letters would only be ways to go wrong.
    return Vocabulary([*known, *new])


def _choose_featurizer(origin: Origin, train: Corpus, workers: int) -> Featurizer:
    config = origin.config
    featurizer = Featurizer.for_bundle(origin.model) if origin.model else Featurizer(config.features)
    if config.data.mean_std_path and not origin.progress:
        featurizer.statistics = Statistics.load(config.data.mean_std_path, config.features)
    elif not origin.model:
        clips = (train[index] for index in sample_indices(len(train), _STATISTICS_CLIPS))
        featurizer.statistics = measure_statistics(featurizer, clips, workers)  # The loader names unreadable ones.
    return featurizer


def _fixed_by(origin: Origin) -> dict[str, Any]:
    sections = origin.config.model_dump(mode="json", include={"model", "features", "text"})
    return sections | {"symbols": origin.given_vocabulary and origin.given_vocabulary.symbols}


def _derived_from(origin: Origin, train: Corpus, workers: int) -> dict[str, Any]:
    symbols, featurizer = _choose_vocabulary(origin, train).symbols, _choose_featurizer(origin, train, workers)
    assert featurizer.statistics
    arrays = {"mean": featurizer.statistics.mean, "std": featurizer.statistics.std, "filters": featurizer.filters}
    return {"symbols": symbols} | {name: None if array is None else array.tolist() for name, array in arrays.items()}


def prepare(config: Config, origin: Origin | None, strategy: Strategy, workers: int, stack: ExitStack) -> Experiment:
    """Only the chief has an `origin`. The other trainers read their own copy of the data, and take the rest from it."""
    fixed = strategy.from_chief(lambda: origin and _fixed_by(origin))
    sections = {
        "model": ModelConfig(**fixed["model"]),
        "features": FeatureConfig(**fixed["features"]),
        "text": TextNormalizer(**fixed["text"]),
    }
    config = config.model_copy(update=sections)
    given = fixed["symbols"] and Vocabulary(fixed["symbols"])
    train, dev = stack.enter_context(closing(Corpus(config.data.train_manifest, config, True, given, workers))), None
    if config.data.dev_manifest:
        manifests = [WeightedManifest(path=config.data.dev_manifest)]
        dev = stack.enter_context(closing(Corpus(manifests, config, False, None, workers)))
    strategy.require_same(
        {
            "data.train_manifest": f"{len(train)} clips with checksum {train.digest}",
            "data.dev_manifest": dev and f"{len(dev)} clips with checksum {dev.digest}",
            "the sum of data.mean_std_path": config.data.mean_std_path
            and float(Statistics.load(config.data.mean_std_path, config.features).mean.sum()),
            "the vocabulary in data.vocab_path": config.data.vocab_path
            and repr(Vocabulary.load(config.data.vocab_path)),
        }
    )
    derived = strategy.from_chief(lambda: origin and _derived_from(origin, train, workers))
    vocabulary = Vocabulary(derived["symbols"])
    statistics = Statistics(np.array(derived["mean"]), np.array(derived["std"]))
    filters = None if derived["filters"] is None else np.array(derived["filters"], np.float32)
    config = sized_for(config, float(train.durations @ train.weights))
    if not config.training.error_rate_type:
        sample = " ".join(train[index].text or "" for index in sample_indices(len(train), 100))
        config = config.updated("training", error_rate_type="cer" if is_unspaced(sample) else "wer")
    _note_characters(train, dev, vocabulary)
    return Experiment(config, train, dev, vocabulary, Featurizer(config.features, statistics, filters))


def _note_characters(train: Corpus, dev: Corpus | None, vocabulary: Vocabulary) -> None:
    if digits := sorted(symbol for symbol in train.characters if symbol.isdigit()):
        log.warning("%s: has the digits %s. Write numbers as they are spoken.", train.name, " ".join(digits))
    if dev and (
        unknown := [(symbol, count) for symbol, count in dev.characters.most_common() if symbol not in vocabulary]
    ):
        listed = ", ".join(f"{describe_character(symbol)} {count} times" for symbol, count in unknown[:5])
        log.warning(
            "%s: %d characters are not in the vocabulary, and count as errors: %s.", dev.name, len(unknown), listed
        )
