"""The model folder: everything that transcription needs, with a format version."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from deepspeech2.config import DecodingConfig, FeatureConfig, ModelConfig
from deepspeech2.config.loader import validate
from deepspeech2.config.section import Section
from deepspeech2.errors import InputError
from deepspeech2.files import PathLike, read_versioned_json, write_json
from deepspeech2.text import TextNormalizer
from deepspeech2.vocabulary import Vocabulary

MODEL_FORMAT_VERSION = 1
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILES = {"paddle": "model.safetensors", "onnx": "model.onnx"}

Backend = Literal["paddle", "onnx"]


class _Description(Section):
    format_version: int
    backend: Backend
    model: ModelConfig
    features: FeatureConfig
    text: TextNormalizer
    decoding: DecodingConfig
    symbols: tuple[str, ...]


@dataclass(frozen=True)
class ModelBundle:
    folder: Path
    model: ModelConfig
    features: FeatureConfig
    text: TextNormalizer
    vocabulary: Vocabulary
    decoding: DecodingConfig = field(default_factory=DecodingConfig)
    backend: Backend = "paddle"

    @property
    def weights_path(self) -> Path:
        return self.folder / WEIGHTS_FILES[self.backend]

    @property
    def frame_seconds(self) -> float:
        return self.model.time_stride * self.features.stride_samples / self.features.sample_rate

    @classmethod
    def open(cls, path: PathLike) -> "ModelBundle":
        """`path` is a model folder, or a run folder, which means its `best/` (`latest/` until it has one)."""
        folder = _find_model_folder(Path(path))
        file = folder / DESCRIPTION_FILE
        stored = validate(_Description, read_versioned_json(file, MODEL_FORMAT_VERSION), lambda _: str(file))
        decoding = stored.decoding
        if decoding.lang_model_path:
            decoding = decoding.model_copy(update={"lang_model_path": str(folder / decoding.lang_model_path)})
        bundle = cls(
            folder, stored.model, stored.features, stored.text, Vocabulary(stored.symbols), decoding, stored.backend
        )
        if not bundle.weights_path.is_file():
            raise InputError(f"{bundle.weights_path}: is missing. Copy the whole model folder.")
        return bundle

    def moved_to(self, folder: Path) -> "ModelBundle":
        return replace(self, folder=folder)

    def write_description(self) -> None:
        """A language model inside the folder is stored by its relative name, so that the folder can move."""
        decoding = self.decoding
        if decoding.lang_model_path:
            language_model, folder = Path(os.path.abspath(decoding.lang_model_path)), os.path.abspath(self.folder)
            if language_model.is_relative_to(folder):
                language_model = language_model.relative_to(folder)
            decoding = decoding.model_copy(update={"lang_model_path": str(language_model)})
        description = _Description(
            format_version=MODEL_FORMAT_VERSION,
            backend=self.backend,
            model=self.model,
            features=self.features,
            text=self.text,
            decoding=decoding,
            symbols=self.vocabulary.symbols,
        )
        write_json(self.folder / DESCRIPTION_FILE, description.model_dump(mode="json"))
        self.vocabulary.save(self.folder / "vocab.txt")


def _find_model_folder(path: Path) -> Path:
    if path.name.endswith(".tar.gz") and path.is_file():
        raise InputError(f"{path}: the 2017 parameter files cannot be read. Train again, with the same manifests.")
    if path.name in (DESCRIPTION_FILE, *WEIGHTS_FILES.values()):
        path = path.parent
    for folder in (path, path / "best", path / "latest"):
        if (folder / DESCRIPTION_FILE).is_file():
            return folder
    problem = f"holds no {DESCRIPTION_FILE}, best/ or latest/" if path.exists() else "does not exist"
    raise InputError(f"{path}: {problem}. Give a run folder that `train` wrote, or a model folder from one.")
