"""The compiled CPU kernels (models/native), and NumPy views of Paddle's tensors to call them with."""

from typing import Any

import _deepspeech2_kernels as native
import numpy as np
from numpy.typing import NDArray

from deepspeech2.models.clips import Tensor
from deepspeech2.models.runtime import paddle

Array = NDArray[np.float32]
Kernels = Any

BFLOAT16 = "avx512_bfloat16"

__all__ = ["BFLOAT16", "Array", "Kernels", "best_kernels", "native", "new_tensor", "view"]


def best_kernels(mixed_precision: bool = False) -> Kernels:
    supported = native.supported()
    names = [BFLOAT16] * mixed_precision + ["avx512", "avx2", "portable"]
    return next(supported[name] for name in names if name in supported)


class _TensorMemory:
    def __init__(self, tensor: Tensor) -> None:
        self._owner = tensor.detach()  # Keeps the memory alive, without the graph behind it.
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(tensor.shape),
            "typestr": "<f4",
            "data": (tensor.data_ptr(), False),
        }


def view(tensor: Tensor) -> Array:
    """The tensor's own memory. A tensor that is not contiguous is copied first."""
    if tensor.dtype != paddle.float32 or not tensor.place.is_cpu_place():
        raise TypeError(f"expected float32 on the CPU, got {tensor.dtype} on {tensor.place}")
    return np.asarray(_TensorMemory(tensor if tensor.is_contiguous() else tensor.detach().contiguous()))


def new_tensor(*shape: int) -> tuple[Tensor, Array]:
    tensor = paddle.empty(shape, "float32")
    return tensor, view(tensor)
