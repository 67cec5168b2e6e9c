"""What are this run's settings? `final_config` decides, for `train`, `check` and `cloud`. Read it from the top.

Each step takes a config and returns one. What the last returns is what the run's config.yaml stores.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from deepspeech2.base.errors import InputError
from deepspeech2.bundle import ModelBundle
from deepspeech2.config import Config, load_config
from deepspeech2.config.request import LOCAL_KEYS, TrainingRequest, with_keys
from deepspeech2.data_utils.heard import Heard
from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.hub import PretrainedModel
from deepspeech2.planning import contradictions, encoder_recipe
from deepspeech2.planning.survey import Survey, survey
from deepspeech2.scoring.metrics import suited_error_rate
from deepspeech2.text.orthography import casing_advice, fitted_to_corpus
from deepspeech2.text.vocabulary import Vocabulary

_ENCODER_PRESET = "pretrained"
_BATCH_CAPS = ("data.batch_size", "data.batch_seconds")
# A later round is one in which the starting model has already trained on more than this share of the audio.
_LATER_ROUND_HEARD_SHARE = 0.5
_LATER_ROUND_LEAST_PASS_SHARE, _LATER_ROUND_RATE_SHARE = 0.3, 0.5
_CLIPS_LOOKED_UP = 200
_LOST_SHARE_UNDER_OWN_LIMIT = 0.9


@dataclass(frozen=True)
class Plan:
    """A run's final `config`, and what its weights start from.

    `model` is a checkpoint, a model to fine-tune, or an `encoder` together with its own CTC layer. `heard` is what
    that model trained on and what was held out from it, where that is known. `notices` say what the
    normaliser took from the corpus, and `doubts` what it could not decide.
    """

    config: Config
    model: ModelBundle | None = None
    encoder: PretrainedModel | None = None
    heard: Heard | None = None
    notices: Sequence[str] = ()
    doubts: Sequence[str] = ()


def final_config(request: TrainingRequest, checkpoint: ModelBundle | None = None, stored: Config | None = None) -> Plan:
    """The settings that `request` really trains with, on the corpus that it names. Nothing is written.

    Args:
        request: The preset or YAML file with the flags on top, and which keys the user gave.
        checkpoint: What the run resumes from, if it has begun.
        stored: That run's config.yaml.

    Raises:
        InputError: If the request contradicts itself, its starting model, or the run that it resumes.
    """
    # 1. What the weights start from.
    model, encoder = (checkpoint, None) if checkpoint else _open_start(request)
    contradictions.check_start(request, model, checkpoint is not None, stored)

    # 2. The base, under the keys that the user gave.
    config = request.config
    if stored:
        config = _on_top_of(stored, request)
    elif (encoder or (model and model.model.encoder)) and not request.gives("preset"):
        config = _on_top_of(load_config(_ENCODER_PRESET), request)

    # 3. What that start fixes: the layers, the features and the normaliser.
    if encoder:
        config = encoder_recipe.with_encoder(config, encoder, own_ctc_layer=model is not None)
    elif model and config.training.init_model_path:
        config = _for_fine_tuning(config, model, request)
    elif checkpoint:
        config = _with_the_runs_encoder(config, checkpoint)
    if config.model.encoder and not checkpoint:
        config = encoder_recipe.for_new_run(config, request.gives)

    # 4. What is left to suit the corpus. A resumed run has decided all of it.
    heard = Heard.of_model(model) if model else None
    notices: list[str] = []
    doubts: list[str] = []
    if checkpoint:
        config = _with_the_runs_marks(config, checkpoint)
    if not (checkpoint and _is_complete(config)):
        corpus = survey(config.data.train_manifest)
        if not checkpoint:
            text, notices = fitted_to_corpus(config.text, corpus.first_texts)
            doubts = [f"{advice.seen}. --set {advice.setting}" for advice in casing_advice(text, corpus.first_texts)]
            config = config.model_copy(update={"text": text})
        config = _with_error_rate_type(sized_for(config, corpus.seconds), corpus)
        if not checkpoint and not request.gives("optimizer.weight_decay"):
            config = encoder_recipe.with_decay_for(config, corpus.seconds)
        if heard and not checkpoint and not config.training.init_only_encoder:
            config = _for_a_later_round(config, _heard_share(heard, corpus.clips), request)
    if vocabulary := given_vocabulary(config):
        config = config.model_copy(update={"text": config.text.fitted_to(vocabulary)})
    if request.gives("data.max_duration") and not request.gives("data.max_lost_audio_share"):
        # Whoever sets the limit means to leave long clips out, though hardly all of them.
        share = max(config.data.max_lost_audio_share, _LOST_SHARE_UNDER_OWN_LIMIT)
        config = config.updated("data", max_lost_audio_share=share)

    # 5. The result must be the run's own model, if it resumes, and what the user asked for.
    if checkpoint:
        contradictions.check_same_model(config, vocabulary, checkpoint)
    contradictions.check_nothing_is_overruled(request, config)
    return Plan(config, model, encoder, heard, notices, doubts)


def given_vocabulary(config: Config) -> Vocabulary | None:
    """The vocabulary in `data.vocab_path`, if that is set."""
    return Vocabulary.load(config.data.vocab_path) if config.data.vocab_path else None


def _open_start(request: TrainingRequest) -> tuple[ModelBundle | None, PretrainedModel | None]:
    """A new run's `Plan.model` and `Plan.encoder`."""
    config = request.config
    if config.training.init_model_path:
        model = ModelBundle.open(config.training.init_model_path)
        if model.backend != "paddle":
            raise InputError(f"{model.folder}: is an exported model, which cannot be trained. Give its run instead.")
        return model, None
    if not config.model.encoder:
        return None, None
    contradictions.check_encoder_suits(request)  # Before a download.
    encoder = encoder_recipe.open_encoder(config.model.encoder)
    wants_new_layers = request.gives("model.num_rnn_layers") and config.model.num_rnn_layers > 0
    keeps_ctc_layer = encoder_recipe.starts_from_own_ctc_layer(config, encoder, wants_new_layers)
    return ModelBundle.of_ctc_model(encoder) if keeps_ctc_layer else None, encoder


def _on_top_of(base: Config, request: TrainingRequest) -> Config:
    """`base`, with the keys that the user gave and those that describe this machine."""
    asked = request.config
    if request.gives("preset") and base.preset not in (None, asked.preset):
        return asked  # Naming another preset asks for all of its settings.
    keys = [key for key in (*request.given_keys, *LOCAL_KEYS, "training.max_steps") if key != "preset"]
    config = with_keys(base, asked, keys)
    if (config.data.batch_size, config.data.batch_seconds) != (base.data.batch_size, base.data.batch_seconds):
        # A new cap replaces both. Otherwise one that was sized to the corpus would hold a larger batch back.
        config = with_keys(config, asked, _BATCH_CAPS)
    return config


def _for_fine_tuning(config: Config, start: ModelBundle, request: TrainingRequest) -> Config:
    """The starting model's layers, features and normaliser. How they train, and given `text` keys, stay."""
    dropout = config.model.model_dump(include={"dropout", "drop_conv_output", "drop_recurrent_weights"})
    layers = start.model.model_copy(update=dropout)
    if start.model.encoder and config.model.encoder:
        keys = {
            "trained_layers",
            "train_convolutions",
            "dropout",
            "time_stretch",
            "time_mask_share",
            "channel_mask_share",
        }
        how = config.model.encoder.model_dump(include=keys, exclude_none=True)
        layers = layers.model_copy(update={"encoder": start.model.encoder.model_copy(update=how)})
    text = {key.name: getattr(config.text, key.name) for key in fields(start.text) if request.gives(f"text.{key.name}")}
    return config.model_copy(update={"model": layers, "features": start.features, "text": replace(start.text, **text)})


def _with_the_runs_encoder(config: Config, checkpoint: ModelBundle) -> Config:
    """A resumed run needs nothing from its encoder's source. What the command leaves open stays as the run chose it."""
    asked, held = config.model.encoder, checkpoint.model.encoder
    if not (asked and held):
        return config
    changes = asked.model_dump(exclude={"name", "architecture"}, exclude_none=True)
    return config.updated("model", encoder=held.model_copy(update=changes))


def _with_the_runs_marks(config: Config, checkpoint: ModelBundle) -> Config:
    """When the run began, its corpus may have added to the marks that the command asks to keep."""
    entries: dict[str, Callable[[str], list[str]]] = {
        "keep": list,
        "keep_before_letters": list,
        "same_letters": str.split,
    }
    grown = {
        key: getattr(checkpoint.text, key)
        for key, split in entries.items()
        if set(split(getattr(config.text, key))) <= set(split(getattr(checkpoint.text, key)))
    }
    return config.model_copy(update={"text": replace(config.text, **grown)})


def _is_complete(config: Config) -> bool:
    has_batch_cap = config.data.batch_size or config.data.batch_seconds
    return bool(has_batch_cap and config.training.num_passes and config.training.error_rate_type)


def sized_for(config: Config, seconds: float) -> Config:
    """Fewer `seconds` of speech get more epochs and smaller batches, so that they still make thousands of updates."""
    if encoder := config.model.encoder:
        batch_seconds = encoder_recipe.batch_seconds_for(seconds)
        passes = encoder_recipe.passes_for(seconds, encoder)
    else:
        batch_seconds = float(round(np.clip(0.5 * math.sqrt(seconds), 16, 320)))
        passes = round(np.clip(80 / (seconds / 3600) ** 0.5, 15, 150))
    if not (config.data.batch_size or config.data.batch_seconds):
        config = config.updated("data", batch_seconds=batch_seconds)
    return config.updated("training", num_passes=config.training.num_passes or passes)


def _with_error_rate_type(config: Config, corpus: Survey) -> Config:
    if config.training.error_rate_type:
        return config
    texts = [config.text(clip.text or "") for clip in corpus.clips]
    return config.updated("training", error_rate_type=suited_error_rate(texts))


def _heard_share(heard: Heard, clips: Sequence[Utterance]) -> float:
    sample = clips[:: math.ceil(len(clips) / _CLIPS_LOOKED_UP) or 1]
    return sum(heard.trained.holds(clip, by_samples=False) for clip in sample) / max(len(sample), 1)


def _for_a_later_round(config: Config, heard_share: float, request: TrainingRequest) -> Config:
    """A model that knows most of the audio needs few epochs, and would lose what it knows at the full rate."""
    if heard_share <= _LATER_ROUND_HEARD_SHARE:
        return config
    if config.training.num_passes and not request.gives("training.num_passes"):
        share = max(1 - heard_share, _LATER_ROUND_LEAST_PASS_SHARE)
        config = config.updated("training", num_passes=math.ceil(share * config.training.num_passes))
    for key in ("learning_rate", "encoder_learning_rate"):
        if (rate := getattr(config.optimizer, key)) and not request.gives(f"optimizer.{key}"):
            config = config.updated("optimizer", **{key: _LATER_ROUND_RATE_SHARE * rate})
    return config
