"""A network's weights as named NumPy arrays, and in safetensors files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from deepspeech2.bundle import ModelBundle
from deepspeech2.errors import InputError
from deepspeech2.models.network import DeepSpeech2
from deepspeech2.vocabulary import Vocabulary

Arrays = dict[str, NDArray[np.float32]]

TRAINING_ONLY_PREFIX = "auxiliary."


def read_arrays(path: Path) -> Arrays:
    try:
        arrays = load_file(path)
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{path}: is missing or damaged ({error}). Copy it again.") from error
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise InputError(f"{path}: {name} holds NaN or infinite values. Use an earlier checkpoint.")
    return arrays


def write_arrays(path: Path, arrays: Mapping[str, NDArray[np.float32]]) -> None:
    try:
        save_file({name: np.ascontiguousarray(values) for name, values in arrays.items()}, path)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    path.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes files that only their owner can read.


def assign(network: DeepSpeech2, arrays: Arrays, source: Path) -> None:
    for name, tensor in network.state_dict().items():
        if name in arrays and list(arrays[name].shape) == list(tensor.shape):
            tensor.set_value(arrays[name].astype(np.float32, copy=False))
        elif not name.startswith(TRAINING_ONLY_PREFIX):
            found = f"has shape {list(arrays[name].shape)}" if name in arrays else "is missing"
            raise InputError(
                f"{source}: {name} {found}, but model.json describes {list(tensor.shape)}. Keep the files of one "
                "model together."
            )


def start_from(network: DeepSpeech2, vocabulary: Vocabulary, start: ModelBundle) -> None:
    """Take over a trained model. Output rows go by symbol; new symbols keep their fresh rows, and start unlikely."""
    arrays = read_arrays(start.weights_path)
    old_rows = {symbol: row for row, symbol in enumerate([*start.vocabulary, None])}
    kept = [(row, old_rows[symbol]) for row, symbol in enumerate([*vocabulary, None]) if symbol in old_rows]
    new, old = map(list, zip(*kept, strict=True))
    weight, bias = network.output.weight.numpy(), np.full(len(vocabulary) + 1, arrays["output.bias"].min())
    weight[new], bias[new] = arrays["output.weight"][old], arrays["output.bias"][old]
    arrays |= {"output.weight": weight, "output.bias": bias}
    arrays |= {TRAINING_ONLY_PREFIX + name[7:]: values for name, values in arrays.items() if name.startswith("output.")}
    assign(network, arrays, start.weights_path)
