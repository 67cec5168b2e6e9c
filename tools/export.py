"""Writes a model as an ONNX model folder, and checks it against Paddle before it takes its name."""

import logging
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from deepspeech2.bundle import WEIGHTS_FILES, ModelBundle
from deepspeech2.data_utils.features import Featurizer
from deepspeech2.errors import DeepSpeech2Error, InputError
from deepspeech2.extras import require_extra
from deepspeech2.files import PathLike, atomic_folder
from deepspeech2.inference.backends import Array, Backend, open_backend
from deepspeech2.inference.stream import NetworkStream
from deepspeech2.progress import log

_CHECKED_FRAMES = (1, 37, 200, 601)
# Half the summed difference between two frames' probabilities. float32 is held to its worst frame, int8 to the mean.
_FLOAT_TOLERANCE, _INT8_TOLERANCE = 2e-3, 0.1


@dataclass(frozen=True)
class Exported:
    folder: Path
    network_bytes: int
    difference: float


def export(model_path: PathLike, output: PathLike, int8: bool = False) -> Exported:
    require_extra("onnx", "onnx", "onnxruntime")
    import onnx

    from deepspeech2.models.onnx_graph import build_graph

    source, output = ModelBundle.open(model_path), Path(output)
    if source.backend != "paddle":
        raise InputError(f"{source.folder}: is already exported. Export from the run folder.")
    _refuse_other_files(output)
    featurizer, reference = Featurizer.for_bundle(source), open_backend(source, use_gpu=False)
    with atomic_folder(output) as folder:
        exported = _with_language_model(replace(source, folder=folder, backend="onnx"))
        exported.write_description()
        featurizer.save(folder)
        onnx.save(
            build_graph(source.model, source.features.dimension, load_file(source.weights_path)), exported.weights_path
        )
        difference = _check(reference, exported, int8=False)
        if int8:
            _quantize(exported)
            difference = _check(reference, exported, int8=True)
        size = exported.weights_path.stat().st_size
    return Exported(output, size, difference)


def _refuse_other_files(output: Path) -> None:
    """An earlier export is replaced, but nothing else."""
    if not output.exists():
        return
    names = {entry.name for entry in output.iterdir()} if output.is_dir() else {output.name}
    if output.is_dir() and (output / WEIGHTS_FILES["onnx"]).is_file():
        earlier = ModelBundle.open(output)
        names -= {"model.onnx", "model.json", "vocab.txt", "mean_std.npz", "mel_filters.npy"}
        names -= {Path(earlier.decoding.lang_model_path or "").name}
    if names:
        raise InputError(f"{output}: holds {min(names)}, which the export would replace. Choose a new --output folder.")


def _with_language_model(bundle: ModelBundle) -> ModelBundle:
    if not bundle.decoding.lang_model_path:
        return bundle
    stored = Path(bundle.decoding.lang_model_path)
    if not stored.is_file():
        raise InputError(f"{stored}: the model's language model is missing. Restore it, or run `tune` again.")
    copy = shutil.copyfile(stored, bundle.folder / stored.name)
    return replace(bundle, decoding=bundle.decoding.model_copy(update={"lang_model_path": str(copy)}))


def _quantize(bundle: ModelBundle) -> None:
    from onnxruntime.quantization import quantize_dynamic

    if bundle.model.rnn_type != "lstm":
        log.warning("ONNX Runtime has int8 kernels for LSTM layers only, so this model stays about as large and fast.")
    logging.disable(logging.WARNING)  # Its advice to pre-process does not apply to this graph.
    try:
        # Seven-bit weights: with eight, sums overflow on processors that lack VNNI.
        options = {"op_types_to_quantize": ["LSTM", "MatMul"], "per_channel": True, "reduce_range": True}
        quantize_dynamic(bundle.weights_path, bundle.weights_path, **options)
    finally:
        logging.disable(logging.NOTSET)


def _streamed(backend: Backend, bundle: ModelBundle, features: Array) -> Array:
    stream, starts = NetworkStream(backend, bundle.model), range(0, len(features), 13)
    parts = [stream.feed(features[start : start + 13], last=start == starts[-1]) for start in starts]
    return np.concatenate([part for part in parts if part is not None])


def _check(reference: Backend, bundle: ModelBundle, int8: bool) -> float:
    random, backend = np.random.default_rng(0), open_backend(bundle, use_gpu=False)
    # Noise that holds for a few frames at a time, as speech does.
    noise = [random.standard_normal((frames, bundle.features.dimension), np.float32) for frames in _CHECKED_FRAMES]
    clips = [0.7 * np.repeat(values, 5, axis=0)[: len(values)] + 0.3 * values for values in noise]
    expected, found = reference.log_probs(clips), backend.log_probs(clips)
    if not bundle.model.bidirectional:
        expected, found = expected * 2, found + [_streamed(backend, bundle, clip) for clip in clips]
    by_frame = np.abs(np.exp(np.concatenate(expected)) - np.exp(np.concatenate(found))).sum(axis=1) / 2
    difference = float(by_frame.mean() if int8 else by_frame.max())
    if not difference <= (_INT8_TOLERANCE if int8 else _FLOAT_TOLERANCE):
        advice = "Export it without --int8." if int8 else "Try another version of onnxruntime."
        raise DeepSpeech2Error(
            f"The ONNX model's probabilities are {difference:.3g} from Paddle's, so it was not kept. {advice}"
        )
    return difference
