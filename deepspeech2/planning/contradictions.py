"""Refuses a request that would not train what it seems to ask for. Each check raises `InputError`, or does nothing."""

import os
from pathlib import Path
from typing import Any

from deepspeech2.base.errors import InputError
from deepspeech2.base.run_folder import RunFolder
from deepspeech2.bundle import ModelBundle, public_name
from deepspeech2.config import Config
from deepspeech2.config.loader import flatten
from deepspeech2.config.paths import map_paths
from deepspeech2.config.request import TrainingRequest
from deepspeech2.hub import is_hub_name
from deepspeech2.planning.encoder_recipe import open_encoder
from deepspeech2.text.vocabulary import Vocabulary

# They say where an encoder came from, and are read from it.
_ENCODER_FACTS = tuple(f"model.encoder.{key}" for key in ("revision", "licence", "architecture"))


def check_encoder_suits(request: TrainingRequest) -> None:
    """For a new run that starts from a pretrained encoder."""
    config = request.config
    if _asks_to_stream(config):
        raise InputError(
            "The config is for live speech, but a model with a pretrained encoder cannot stream. Leave out --encoder "
            "or --config streaming. To gain from both, let a pretrained model `label` recordings for a streaming one."
        )
    if config.model.num_conv_layers and request.gives("model.num_conv_layers"):
        raise InputError("A pretrained encoder takes the place of the convolutions. Leave --num_conv_layers out.")


def check_start(request: TrainingRequest, model: ModelBundle | None, is_resumed: bool, stored: Config | None) -> None:
    """`model` is the checkpoint if the run `is_resumed`, and otherwise the model that it starts from."""
    config = request.config
    if model and is_resumed:
        _check_same_start(request, model, stored)
    elif model and config.training.init_model_path:
        asked, held = config.model.encoder, model.model.encoder
        if _asks_to_stream(config) and model.streaming_problem:
            raise InputError(
                f"{config.training.init_model_path}: cannot stream, and nor could a model that is fine-tuned from it. "
                "Leave out --init_model_path or --config streaming."
            )
        if asked and not (held and (not request.gives("model.encoder.name") or _is_same(asked.name, held.name))):
            raise InputError(
                f"{config.training.init_model_path}: has {f'the encoder {held.name}' if held else 'no encoder'}, and "
                f"the command asks for {asked.name}. Give either --init_model_path, or --encoder and "
                "--config pretrained."
            )


def _check_same_start(request: TrainingRequest, checkpoint: ModelBundle, stored: Config | None) -> None:
    config = request.config
    run = Path(str(config.training.output_model_dir))
    asked, known = config.training.init_model_path, stored and stored.training.init_model_path
    # The 2017 scripts resume by naming the run's own newest model.
    if stored and asked and not Path(asked).resolve().is_relative_to(run.resolve()):
        has_moved = known and not os.path.exists(known) and not is_hub_name(known)
        if not (known and (has_moved or _is_same(asked, known))):
            raise InputError(
                f"{run}: has begun, so it cannot start from {asked}. Leave --init_model_path out to resume it, or "
                "choose a new --output_model_dir."
            )
    held = (stored and stored.model.encoder) or checkpoint.model.encoder
    encoder = config.model.encoder if request.gives("model.encoder.name") else None
    if not (held and encoder) or _is_same(encoder.name, held.name):
        return
    if not _is_same(open_encoder(encoder).encoder.name, held.name):  # An uploaded copy remembers its original's name.
        raise InputError(
            f"{run}: started from {held.name}, so it cannot resume with {encoder.name}. Leave --encoder out, or "
            "choose a new --output_model_dir."
        )


def check_same_model(config: Config, vocabulary: Vocabulary | None, checkpoint: ModelBundle) -> None:
    """A resumed run keeps its layers, features and normaliser. `vocabulary` is the one in `data.vocab_path`."""
    held = {"model": checkpoint.model, "features": checkpoint.features, "text": checkpoint.text}
    new, old = _model_settings(config), _model_settings(config.model_copy(update=held))
    changes = [f"{key} is {new.get(key)}, but was {old.get(key)}" for key in new | old if new.get(key) != old.get(key)]
    if vocabulary and vocabulary != checkpoint.vocabulary:
        changes.append(f"the vocabulary in data.vocab_path is {vocabulary}, but was {checkpoint.vocabulary}")
    if changes:
        run = RunFolder(Path(str(config.training.output_model_dir)))
        raise InputError(
            f"{run.path}: cannot resume with other settings: {'; '.join(changes)}. Leave them out, so that those in "
            f"{run.config} apply, or choose a new --output_model_dir."
        )


def check_nothing_is_overruled(request: TrainingRequest, config: Config) -> None:
    """A starting model or an encoder fixes layers and features. It goes before a preset, but not before the user."""
    if config.features.is_for_encoder and not config.model.encoder:
        raise InputError(f"{config.features.specgram_type} features come with --encoder. Choose linear, mfcc or fbank.")
    if config.training.init_only_encoder and not (config.training.init_model_path and config.model.encoder):
        raise InputError("training.init_only_encoder needs --init_model_path: a model with a pretrained encoder.")
    if config.features.is_for_encoder and config.data.mean_std_path:
        raise InputError("A pretrained encoder normalises its own features. Leave --mean_std_path out.")
    asked, final = _model_settings(request.config), _model_settings(config)
    final["model.num_conv_layers"] = final["model.num_conv_layers"] or len(config.model.conv_layers)
    overruled = [
        f"{key} is {final.get(key)}, not {value}"
        for key, value in asked.items()
        if request.gives(key) and value not in (None, final.get(key)) and not key.startswith(("text.", *_ENCODER_FACTS))
    ]
    if overruled:
        encoder = config.model.encoder
        start = config.training.init_model_path or (encoder and encoder.name)
        raise InputError(
            f"{start}: fixes the layers and features of a run that starts from it: {'; '.join(overruled)}. Leave "
            f"{'that setting' if len(overruled) == 1 else 'those settings'} out, or do not start from it."
        )


def _asks_to_stream(config: Config) -> bool:
    return not config.model.bidirectional and config.features.is_causal


def _is_same(first: str, second: str) -> bool:
    """Whether two names mean one model. A folder that is not here may have moved, and goes by its last name."""
    if os.path.exists(first) and os.path.isabs(second) and os.path.exists(second):
        return os.path.samefile(first, second)
    return public_name(first).partition("@")[0] == public_name(second).partition("@")[0]


def _model_settings(config: Config) -> dict[str, Any]:
    """By dotted key. Paths are left out, since a job's inputs lie in another folder at each start."""
    tree = config.model_dump(mode="json", include={"model", "features", "text"})
    return flatten(map_paths(tree, lambda path, key: None))
