"""Fills in what a config leaves open about its pretrained encoder. benchmarks/recipe.py tests a choice."""

import math
import os
from collections import Counter
from collections.abc import Callable
from functools import partial, reduce
from itertools import islice
from operator import getitem
from typing import Any

import numpy as np

from deepspeech2.base.errors import InputError
from deepspeech2.config import Config
from deepspeech2.config.encoder import EncoderConfig
from deepspeech2.config.loader import validate
from deepspeech2.data_utils.manifest import Utterance, scan_manifest
from deepspeech2.hub import PretrainedModel, is_hub_name, model_folder

# A model's own CTC layer is kept if it can write this share of the text. The few letters that it lacks are added.
_SPELLABLE_SHARE = 0.99
_SAMPLED_CLIPS = 2000
# Whisper's top layers depend least on the voice. Those of wav2vec2 serve its own task, and know less about sounds.
_KEPT_SHARE_BY_FAMILY, _KEPT_SHARE_WITHOUT_MIX = {"whisper": 1, "wav2vec2": 5 / 6}, 2 / 3
_MIXED_HEIGHTS = (3 / 6, 4 / 6, 5 / 6, 1)  # As shares of the layers that are kept.
_SILENCE_FRAMES = 32
_SMALL_CORPUS_SECONDS = 40 * 60
_TRAINED_LAYERS_WITHOUT_MIX, _TRAINED_LAYERS_UNDER_OWN_CTC = 3, 12
_EARLIEST_HALVING = 2  # Frames that have passed only one layer lose too much by it.
_ENCODER_RATE, _ENCODER_RATE_UNDER_OWN_CTC = 3e-4, 6e-5
OWN_CTC_LAYER_RATE = 5e-4  # The presets' rates are for layers that start from nothing.
_PRESET = "pretrained"
# That preset is for a mix of frozen layers. These replace its values where the encoder's own layers do the learning.
_WITHOUT_MIX: dict[str, Any] = {
    "data.augmented_copies": 6,
    "augment.steps": [
        {"type": "speed", "params": {"min_speed_rate": 0.88, "max_speed_rate": 1.12}, "prob": 0.9},
        {"type": "colored_noise", "params": {"min_snr_dB": 15, "max_snr_dB": 45}, "prob": 0.3},
        {"type": "frequency_warp", "prob": 0.6},
        {"type": "specaug", "params": {"time_masks_per_second": 0}},  # Time is masked above the frozen layers.
    ],
    "model.dropout": 0.15,
    "model.encoder.time_stretch": 0.0,
    "model.encoder.time_mask_share": 0.05,
    "model.encoder.channel_mask_share": 0.05,
    "optimizer.learning_rate": 0.002,
    "optimizer.weight_decay": 0.05,
    "training.average_decay": 0.0,
    "training.consistency_weight": 0.0,
    "training.mixed_precision": True,
    "training.plateau_passes": 3,
}
_NEW_LAYERS_WITHOUT_MIX = {"model.rnn_layer_size": 256, "model.merge": "sum"}


def open_encoder(config: EncoderConfig) -> PretrainedModel:
    """The model that `config` names. A stored config also pins its revision."""
    name = config.name
    if not is_hub_name(name):
        folder = os.path.expanduser(name)
        return PretrainedModel.open(os.path.abspath(folder) if os.path.exists(folder) else name)
    if config.revision and "@" not in name:
        return PretrainedModel.in_folder(model_folder(f"{name}@{config.revision}"), name)
    return PretrainedModel.open(name)


def starts_from_own_ctc_layer(config: Config, source: PretrainedModel, wants_new_layers: bool) -> bool:
    """Whether training goes on from the CTC layer of `source`, in place of new recurrent and CTC layers."""
    assert config.model.encoder
    asked = config.model.encoder.own_ctc_layer
    if asked and not source.alphabet:
        raise InputError(
            f"{source.encoder.name}: has no CTC layer for characters. Leave model.encoder.own_ctc_layer out."
        )
    if asked is not None or wants_new_layers or not source.alphabet:
        return bool(asked)
    characters: Counter[str] = Counter()
    for manifest in config.data.train_manifest:
        for clip in islice(scan_manifest(manifest.path), _SAMPLED_CLIPS):
            characters.update(config.text(clip.text or "") if isinstance(clip, Utterance) else "")
    return sum(characters[symbol] for symbol in source.alphabet.symbols) >= _SPELLABLE_SHARE * characters.total()


def with_encoder(config: Config, source: PretrainedModel, own_ctc_layer: bool) -> Config:
    """`config` with the architecture, origin and features of `source`."""
    assert config.model.encoder
    known = source.encoder.model_dump(include={"name", "revision", "licence", "architecture"})
    encoder = _changed(config.model.encoder, **known, own_ctc_layer=own_ctc_layer)
    if encoder.mixed_layers is None and not (own_ctc_layer or encoder.halve_after_layer or encoder.train_convolutions):
        encoder = _with_mix_chosen(encoder)
    if own_ctc_layer:  # That layer expects the top of the encoder, at its own frame rate and loudness.
        config = config.updated("model", num_rnn_layers=0, lookahead_frames=0)
        features = source.features
    else:
        features = source.features.model_copy(update={"target_db": config.features.target_db})
    return config.updated("model", encoder=encoder).model_copy(update={"features": features})


def _with_mix_chosen(encoder: EncoderConfig) -> EncoderConfig:
    layers = encoder.layers or _kept_layers(encoder, _KEPT_SHARE_BY_FAMILY[encoder.shape.family])
    return _changed(encoder, mixed_layers=sorted({max(round(height * layers), 1) for height in _MIXED_HEIGHTS}))


def _kept_layers(encoder: EncoderConfig, share: float) -> int:
    needed = max(encoder.trained_layers or 0, encoder.halve_after_layer or 0)
    return min(max(math.ceil(share * encoder.shape.layers), needed), encoder.shape.layers)


def for_new_run(config: Config, is_given: Callable[[str], bool]) -> Config:
    """`config` with all that it leaves open about its encoder. `is_given` tells the dotted keys that the user set."""
    if config.preset == _PRESET and not config.model.has_mix:
        tree = config.model_dump(mode="json")
        for key, value in (_WITHOUT_MIX | ({} if config.training.init_model_path else _NEW_LAYERS_WITHOUT_MIX)).items():
            if not (is_given(key) or (key == "augment.steps" and is_given("augment.conf_path"))):
                *sections, name = key.split(".")
                reduce(getitem, sections, tree)[name] = value
        config = validate(Config, tree, lambda _: "config")
    assert config.model.encoder
    if config.model.encoder.own_ctc_layer and not is_given("optimizer.learning_rate"):
        config = config.updated("optimizer", learning_rate=OWN_CTC_LAYER_RATE)
    return with_layers_chosen(config)


def with_layers_chosen(config: Config) -> Config:
    """Decides how many of the encoder's layers are kept and trained, and how fast they learn."""
    encoder = config.model.encoder
    assert encoder
    encoder = _under_mix(encoder) if encoder.mixed_layers else _without_mix(encoder)
    usual_rate = _ENCODER_RATE_UNDER_OWN_CTC if encoder.own_ctc_layer else _ENCODER_RATE
    rate = config.optimizer.encoder_learning_rate or usual_rate
    return config.updated("model", encoder=encoder).updated("optimizer", encoder_learning_rate=rate)


def _under_mix(encoder: EncoderConfig) -> EncoderConfig:
    """Every layer is frozen. Only Whisper's real weights have been checked in int8, so only it gets that unasked."""
    assert encoder.mixed_layers
    layers, is_whisper = encoder.mixed_layers[-1], encoder.shape.family == "whisper"
    usual = {
        "layers": layers,
        "trained_layers": layers if encoder.train_convolutions else 0,
        "halve_after_layer": 0,
        "silence_frames": _SILENCE_FRAMES if is_whisper else 0,
        "int8_layers": layers if is_whisper else 0,
    }
    return _changed(encoder, **{key: value for key, value in usual.items() if getattr(encoder, key) is None})


def _without_mix(encoder: EncoderConfig) -> EncoderConfig:
    own = encoder.own_ctc_layer
    layers = encoder.layers or _kept_layers(encoder, 1 if own else _KEPT_SHARE_WITHOUT_MIX)
    trained = encoder.trained_layers
    if encoder.train_convolutions:
        trained = layers if trained is None else trained
    elif trained is None:
        trained = min(_TRAINED_LAYERS_UNDER_OWN_CTC, layers) if own else min(_TRAINED_LAYERS_WITHOUT_MIX, layers // 2)
    halve_after = encoder.halve_after_layer
    if halve_after is None:
        halve_after = 0 if own or encoder.silence_frames else min(max(layers - trained, _EARLIEST_HALVING), layers)
    return _changed(encoder, layers=layers, trained_layers=trained, halve_after_layer=halve_after)


def passes_for(seconds: float, encoder: EncoderConfig) -> int:
    """For so many seconds of speech. A pretrained start needs far fewer epochs than a start from nothing."""
    for_an_hour = 4 if encoder.own_ctc_layer else 14 if encoder.mixed_layers else 10.5
    return round(np.clip(for_an_hour / (seconds / 3600) ** 0.25, 3, 30))


def with_decay_for(config: Config, seconds: float) -> Config:
    """The preset's weight decay is for a small corpus. A longer epoch gets less a step, and so as much in all."""
    if config.preset != _PRESET or not config.model.has_mix or seconds <= _SMALL_CORPUS_SECONDS:
        return config
    return config.updated("optimizer", weight_decay=round(_decay_share(seconds) * config.optimizer.weight_decay, 3))


def resized(config: Config, seconds: float, new_seconds: float) -> Config:
    """A final config for so many `seconds` of speech, as it would be for `new_seconds`. A user's values scale too."""
    encoder, passes, batch_seconds = config.model.encoder, config.training.num_passes, config.data.batch_seconds
    assert encoder and passes

    def change(rule: Callable[[float], float]) -> float:
        return rule(new_seconds) / rule(seconds)

    config = config.updated("training", num_passes=max(round(passes * change(partial(passes_for, encoder=encoder))), 1))
    config = config.updated("data", batch_seconds=batch_seconds and round(batch_seconds * change(batch_seconds_for), 1))
    return config.updated("optimizer", weight_decay=round(config.optimizer.weight_decay * change(_decay_share), 3))


def _decay_share(seconds: float) -> float:
    """Steps grow with the square root of the audio, since batches do."""
    return math.sqrt(min(_SMALL_CORPUS_SECONDS / seconds, 1))


def batch_seconds_for(seconds: float) -> float:
    return float(round(np.clip(0.25 * math.sqrt(seconds), 12, 160)))


def _changed(encoder: EncoderConfig, **values: Any) -> EncoderConfig:
    return validate(EncoderConfig, encoder.model_dump() | values, lambda _: "config", ("model", "encoder"))
