"""Loads Paddle quietly and at full speed. Import `paddle` from here, never directly."""

import ctypes
import logging
import os
import sys
import warnings
from pathlib import Path

from deepspeech2.errors import InputError


def _is_amd_with_avx2() -> bool:
    try:
        with Path("/proc/cpuinfo").open() as stream:
            description = stream.read(8192)
    except OSError:
        return False
    return "AuthenticAMD" in description and " avx2 " in description


# Paddle's MKL takes a path three times slower on AMD, unless told before it loads.
if _is_amd_with_avx2():
    os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")
os.environ.setdefault("GLOG_minloglevel", "2")
os.environ.setdefault("KMP_BLOCKTIME", "0")

_root_handlers, _root_level = list(logging.root.handlers), logging.root.level
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import paddle
# Paddle makes every library's log lines visible.
logging.root.handlers[:] = _root_handlers
logging.root.setLevel(_root_level)
warnings.filterwarnings("ignore", module=r"paddle(\.|$)")
# Paddle's own handler turns SIGTERM into a C++ stack dump.
paddle.disable_signal_handler()

__all__ = ["gpu_count", "keep_freed_memory", "paddle", "select_device"]


def gpu_count() -> int:
    return int(paddle.device.cuda.device_count()) if paddle.is_compiled_with_cuda() else 0


def select_device(use_gpu: bool | None, index: int = 0) -> bool:
    """Make a device Paddle's default, and say whether it is a GPU. None means a GPU where there is one."""
    count = gpu_count()
    if use_gpu and not paddle.is_compiled_with_cuda():
        raise InputError(
            "--use_gpu=True, but this is the CPU build of Paddle. Use --use_gpu=False, or uninstall paddlepaddle and "
            "install again with DEEPSPEECH2_PADDLE=gpu."
        )
    on_gpu = count > 0 if use_gpu is None else use_gpu
    if on_gpu and index >= count:
        raise InputError(
            f"GPU {index} is needed, but {count} can be seen. Check CUDA_VISIBLE_DEVICES, lower --trainer_count, or "
            "use --use_gpu=False."
        )
    paddle.set_device(f"gpu:{index}" if on_gpu else "cpu")
    return on_gpu


def keep_freed_memory() -> None:
    """Have glibc reuse the last step's buffers. By default it unmaps them, and each step faults them in again."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        trim_threshold, mmap_threshold = -1, -3
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 512 << 20)
