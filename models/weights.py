"""Puts stored weights into a network."""

from collections.abc import Container
from pathlib import Path

import numpy as np

from deepspeech2.base.errors import InputError
from deepspeech2.base.tensor_files import Arrays
from deepspeech2.bundle import ModelBundle
from deepspeech2.models.network import DeepSpeech2
from deepspeech2.text.vocabulary import Vocabulary

TRAINING_ONLY_PREFIX = "auxiliary."


def assign(network: DeepSpeech2, arrays: Arrays, source: Path, keep: Container[str] = ()) -> None:
    """Set every weight from `arrays`, except those named in `keep`. `source` is their file, for messages."""
    for name, tensor in network.named_weights().items():
        if name in keep:
            continue
        if name in arrays and list(arrays[name].shape) == list(tensor.shape):
            tensor.set_value(arrays[name].astype(np.float32, copy=False))
        elif not name.startswith(TRAINING_ONLY_PREFIX):
            found = f"has shape {list(arrays[name].shape)}" if name in arrays else "is missing"
            raise InputError(
                f"{source}: {name} {found}, but model.json describes {list(tensor.shape)}. Keep the files of one "
                "model together."
            )


def start_from(network: DeepSpeech2, vocabulary: Vocabulary, start: ModelBundle) -> None:
    """Take over a trained model. Output rows go by symbol.

    A new symbol gets the mean row and the lowest bias, so it is never the likeliest, and the model writes as before.
    """
    arrays = start.read_weights()
    old_rows = {symbol: row for row, symbol in enumerate([*start.vocabulary, None])}
    kept = [(row, old_rows[symbol]) for row, symbol in enumerate([*vocabulary, None]) if symbol in old_rows]
    new, old = map(list, zip(*kept, strict=True))
    weight = np.tile(arrays["output.weight"].mean(axis=0), (len(vocabulary) + 1, 1))
    bias = np.full(len(vocabulary) + 1, arrays["output.bias"].min())
    weight[new], bias[new] = arrays["output.weight"][old], arrays["output.bias"][old]
    arrays |= {"output.weight": weight, "output.bias": bias}
    arrays |= {TRAINING_ONLY_PREFIX + name[7:]: values for name, values in arrays.items() if name.startswith("output.")}
    assign(network, arrays, start.weights_path)
