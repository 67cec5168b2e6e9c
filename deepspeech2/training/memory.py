"""Finds out before the first step whether training fits in memory, and says which setting to lower."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deepspeech2.config import Config
from deepspeech2.config.network import GATES
from deepspeech2.errors import InputError
from deepspeech2.machine import free_memory_bytes
from deepspeech2.training.learner import Learner

_GB = 1 << 30
_WORKER_BYTES = 80 << 20
_ALLOCATOR_SLACK = 1.25


@dataclass(frozen=True)
class Footprint:
    weights: int
    values_per_second: float  # Activations held for the backward pass.

    @classmethod
    def of(cls, config: Config, classes: int) -> "Footprint":
        model, frames = config.model, 1000 / config.features.stride_ms
        bands, channels, weights, values = config.features.dimension, 1, 0, 3 * frames * config.features.dimension
        for layer in model.conv_layers:
            weights += math.prod(layer.kernel) * channels * layer.channels
            frames, bands, channels = frames / layer.stride[0], -(-bands // layer.stride[1]), layer.channels
            values += 2 * frames * bands * channels
        size, gates, inputs = model.rnn_layer_size, GATES[model.rnn_type], bands * channels
        projections = 1 if model.rnn_type == "simple" and model.share_rnn_weights else model.directions
        for _ in range(model.num_rnn_layers):
            weights += gates * size * (projections * inputs + model.directions * size)
            values += frames * (inputs + model.directions * (gates + 2) * size + 3 * model.rnn_output_size)
            inputs = model.rnn_output_size
        values += frames * ((4 + 2 * model.lookahead_frames) * inputs + 5 * classes)
        return cls(weights + classes * inputs, values)


def _advice(config: Config, durations: NDArray[np.float64]) -> str:
    if len(durations) == 1:
        return f"Lower --max_duration below {durations[0]:.0f}, or split the long clips."
    setting = f"--batch_size ({config.data.batch_size})" if config.data.batch_size else "data.batch_seconds"
    return f"Lower {setting}; raising optimizer.accumulate_batches keeps the same effective batch."


def check_estimate(config: Config, classes: int, worst: NDArray[np.float64], workers: int, trainers_here: int) -> None:
    """`worst` holds the durations of the largest batch that one trainer will meet."""
    footprint = Footprint.of(config, classes)
    # Weights, gradients, two Adam moments, and one copy in passing; then the average and the all-reduce buffer.
    copies = 5 + bool(config.training.average_decay) + (config.distributed.trainer_count > 1)
    for_model = 4 * footprint.weights * copies * trainers_here
    for_batch = 4 * footprint.values_per_second * worst.sum() * _ALLOCATOR_SLACK * trainers_here
    for_batch *= 1 if config.training.fast_kernels else 3
    for_workers, free = workers * _WORKER_BYTES * trainers_here, free_memory_bytes()
    if for_model + for_batch + for_workers <= free:
        return
    advice = _advice(config, worst)
    if for_model > 0.8 * free:
        advice = "Lower model.rnn_layer_size or model.num_rnn_layers, or choose a smaller --config."
    elif for_workers > for_batch:
        advice = "Lower --num_proc_data."
    raise InputError(
        f"Training needs about {(for_model + for_batch + for_workers) / _GB:.1f} GB more memory ({for_model / _GB:.1f} "
        f"for the model, {for_batch / _GB:.1f} for a batch of {worst.sum():.0f} s), but {free / _GB:.1f} GB is free. "
        f"{advice} To try anyway: --set training.check_memory=false."
    )


def try_worst_batch(config: Config, learner: Learner, worst: NDArray[np.float64]) -> None:
    """A forward and backward pass on noise. It leaves no trace in the model."""
    random = np.random.default_rng(0)
    lengths = [max(config.features.frames(int(seconds * config.features.sample_rate)), 1) for seconds in worst]
    try:
        features = [random.standard_normal((length, config.features.dimension), np.float32) for length in lengths]
        learner.add_gradient(
            features, [[0] * max(config.model.frames_out(length) // 2, 1) for length in lengths], random
        )
    except (MemoryError, OSError) as error:
        raise InputError(
            f"The largest batch ({len(worst)} clips, {worst.sum():.0f} s) does not fit in memory. "
            + _advice(config, worst)
        ) from error
