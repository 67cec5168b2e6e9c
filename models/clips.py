"""How a batch lies in memory: clips one after another as [total frames, ...], with no padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepspeech2.models.runtime import paddle

Tensor = Any
Lengths = list[int]


def _padded_rows(lengths: Sequence[int], width: int) -> Tensor:
    return paddle.to_tensor(np.flatnonzero(np.arange(width) < np.asarray(lengths)[:, None]))


def pad(packed: Tensor, lengths: Sequence[int], extra_frames: int = 0) -> Tensor:
    """To [clips, longest + extra_frames, ...], with zeros after each clip."""
    width = max(lengths) + extra_frames
    shape = list(packed.shape[1:])
    rows = _padded_rows(lengths, width).unsqueeze(1)
    padded = paddle.scatter_nd_add(paddle.zeros([len(lengths) * width, *shape], packed.dtype), rows, packed)
    return padded.reshape([len(lengths), width, *shape])


def unpad(padded: Tensor, lengths: Sequence[int]) -> Tensor:
    return paddle.index_select(padded.flatten(0, 1), _padded_rows(lengths, padded.shape[1]))
