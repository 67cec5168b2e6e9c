"""What a run starts from (a checkpoint, another model, or nothing), and the settings that this fixes."""

from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from deepspeech2.bundle import ModelBundle
from deepspeech2.config import Config
from deepspeech2.config.loader import flatten
from deepspeech2.errors import InputError
from deepspeech2.files import remove_folder
from deepspeech2.progress import log
from deepspeech2.training.run_folder import Progress, RunFolder
from deepspeech2.vocabulary import Vocabulary


@dataclass(frozen=True)
class Origin:
    config: Config
    given_vocabulary: Vocabulary | None
    model: ModelBundle | None = None
    progress: Progress | None = None  # Set when `model` is a checkpoint to resume.


def _with_layers_of(config: Config, model: ModelBundle) -> Config:
    dropout = config.model.model_dump(include={"dropout", "drop_conv_output", "drop_recurrent_weights"})
    layers = model.model.model_copy(update=dropout)
    return config.model_copy(update={"model": layers, "features": model.features})


def _differences(wanted: Config, held: Config) -> list[str]:
    new, old = (
        flatten(config.model_dump(mode="json", include={"model", "features", "text"})) for config in (wanted, held)
    )
    return [f"{key} is {new[key]}, but was {old[key]}" for key in new if new[key] != old[key]]


def _open_checkpoint(folder: Path) -> tuple[ModelBundle, Progress]:
    bundle = ModelBundle.open(folder)
    for file in (bundle.weights_path, folder / "training.safetensors"):
        try:
            with safe_open(file, "numpy"):
                pass
        except (SafetensorError, OSError) as error:
            raise InputError(f"{file}: is missing or damaged ({error}).") from error
    return bundle, Progress.read(folder)


def _newest_checkpoint(run: RunFolder) -> tuple[ModelBundle, Progress] | None:
    problems: dict[Path, InputError] = {}
    for folder in run.checkpoints():
        try:
            checkpoint = _open_checkpoint(folder)
        except InputError as error:
            if "format version" in str(error):
                raise
            problems[folder] = error
            continue
        for damaged, problem in problems.items():
            log.warning("%s Resuming from %s instead.", problem, folder.name)
            remove_folder(damaged)
        return checkpoint
    if problems:
        raise InputError(f"{next(iter(problems.values()))} No checkpoint is whole. Choose a new --output_model_dir.")
    return None


def find_origin(config: Config, run: RunFolder) -> Origin:
    vocabulary = Vocabulary.load(config.data.vocab_path) if config.data.vocab_path else None
    if vocabulary:
        config = config.model_copy(update={"text": config.text.fitted_to(vocabulary)})
    if checkpoint := _newest_checkpoint(run):
        bundle, progress = checkpoint
        if config.training.init_model_path:
            config = _with_layers_of(config, bundle)
        held = config.model_copy(update={"model": bundle.model, "features": bundle.features, "text": bundle.text})
        changes = _differences(config, held)
        if vocabulary and vocabulary != bundle.vocabulary:
            changes.append(f"the vocabulary in data.vocab_path is {vocabulary}, but was {bundle.vocabulary}")
        if changes:
            raise InputError(
                f"{run.path}: cannot resume with other settings: {'; '.join(changes)}. Put them back "
                f"(--config {run.path / 'config.yaml'} has them), or choose a new --output_model_dir."
            )
        return Origin(config, vocabulary, bundle, progress)
    if not config.training.init_model_path:
        return Origin(config, vocabulary)
    start = ModelBundle.open(config.training.init_model_path)
    if start.backend != "paddle":
        raise InputError(f"{start.folder}: an exported model cannot be trained. Start from the run it came from.")
    adopted = _with_layers_of(config, start)
    if _differences(config, adopted):
        log.info("The layers and features are those of %s, not of the config.", start.folder)
    return Origin(adopted, vocabulary, start)
