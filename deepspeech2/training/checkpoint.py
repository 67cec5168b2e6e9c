"""Checkpoints and published models. A checkpoint is a model folder, plus what training needs to go on exactly."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from deepspeech2 import __version__
from deepspeech2.bundle import ModelBundle
from deepspeech2.config import Config
from deepspeech2.data_utils.features import Featurizer
from deepspeech2.errors import DeepSpeech2Error
from deepspeech2.files import atomic_folder
from deepspeech2.models.cpu_kernels import Array
from deepspeech2.models.runtime import paddle
from deepspeech2.models.weights import TRAINING_ONLY_PREFIX, Arrays, assign, read_arrays, write_arrays
from deepspeech2.training.learner import Learner
from deepspeech2.training.optimizer import state_names
from deepspeech2.training.run_folder import Progress
from deepspeech2.vocabulary import Vocabulary

TRAINING_FILE = "training.safetensors"  # weights/NAME, and the optimiser's state as SLOT/NAME.


def _require_finite(arrays: Arrays) -> Arrays:
    if not all(np.isfinite(values).all() for values in arrays.values()):
        raise DeepSpeech2Error("The weights are no longer finite, so they were not saved. Lower --learning_rate.")
    return arrays


class Saver:
    def __init__(self, config: Config, vocabulary: Vocabulary, featurizer: Featurizer, learner: Learner) -> None:
        self._config, self._featurizer, self._learner = config, featurizer, learner
        self._bundle = ModelBundle(Path(), config.model, config.features, config.text, vocabulary)

    @contextmanager
    def _model_folder(self, path: Path, keep_auxiliary: bool) -> Iterator[Path]:
        with atomic_folder(path) as folder:
            bundle = self._bundle.moved_to(folder)
            bundle.write_description()
            self._featurizer.save(folder)
            with self._learner.published():
                arrays = _require_finite(self._learner.arrays())
                names = [name for name in arrays if keep_auxiliary or not name.startswith(TRAINING_ONLY_PREFIX)]
                write_arrays(bundle.weights_path, {name: arrays[name] for name in names})
            yield folder

    def publish(self, path: Path) -> None:
        with self._model_folder(path, keep_auxiliary=False):
            pass

    def save(self, path: Path, progress: Progress, optimizer_state: dict[str, Array]) -> None:
        with self._model_folder(path, keep_auxiliary=True) as folder:
            groups = {slot: self._learner.flat.by_name(flat) for slot, flat in optimizer_state.items()}
            groups["weights"] = self._learner.arrays()
            arrays = {f"{group}/{name}": values for group, named in groups.items() for name, values in named.items()}
            write_arrays(folder / TRAINING_FILE, _require_finite(arrays))
            versions = {"deepspeech2": __version__, "paddle": paddle.__version__, "python": platform.python_version()}
            progress.write(folder, versions)

    def restore(self, checkpoint: ModelBundle) -> dict[str, Array]:
        """Load the weights and their average. Returns the optimiser's state."""
        learner, path = self._learner, checkpoint.folder / TRAINING_FILE
        assign(learner.network, read_arrays(checkpoint.weights_path), checkpoint.weights_path)
        learner.restart_average()
        arrays = read_arrays(path)
        assign(learner.network, {name.removeprefix("weights/"): values for name, values in arrays.items()}, path)
        return {slot: learner.flat.from_names(arrays, f"{slot}/") for slot in state_names(self._config.optimizer)}
