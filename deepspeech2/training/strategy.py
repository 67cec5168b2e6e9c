"""How the trainers of a job stay in step. The base class is the job of one process."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deepspeech2.config import OptimizerConfig
from deepspeech2.models.clips import Tensor
from deepspeech2.models.cpu_kernels import Array, Kernels
from deepspeech2.training.flat import FlatWeights, on_host, overwrite
from deepspeech2.training.optimizer import Optimizer, Update

# What a step sums over all ranks, besides the gradient. Batch norm's moments follow them.
LABELS, LOSS, SECONDS, SKIPPED, STOP_SIGNALS, SAVE_REQUESTS, TALLY_SIZE = range(7)

Tally = NDArray[np.float64]


@dataclass(frozen=True)
class StepResult:
    tally: Tally
    gradient_norm: float

    @classmethod
    def of(cls, tally: Tally, squared_norm: float) -> "StepResult":
        return cls(tally, math.sqrt(squared_norm) / max(tally[LABELS], 1))

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.tally).all() and math.isfinite(self.gradient_norm))

    @property
    def changes_weights(self) -> bool:
        return self.is_finite and bool(self.tally[LABELS] > 0)


class Strategy:
    trainer = 0
    trainers = 1
    seconds_communicating = 0.0
    seconds_waiting = 0.0  # For slower ranks to arrive.
    bytes_per_step = 0

    @property
    def is_chief(self) -> bool:
        return self.trainer == 0

    def gather(self, value: Any) -> list[Any]:
        """Every trainer's JSON value."""
        return [value]

    def from_chief(self, make: Callable[[], Any]) -> Any:
        return self.gather(make() if self.is_chief else None)[0]

    def require_same(self, facts: Mapping[str, Any]) -> None:
        """Refuse the job when trainers differ on any of these."""

    def start(
        self,
        config: OptimizerConfig,
        flat: FlatWeights,
        kernels: Kernels | None,
        shared: Sequence[Tensor],
        state: dict[str, Array],
    ) -> None:
        """The chief's `shared` tensors, and its optimiser `state` if it has one, become everyone's."""
        self._flat = flat
        self._optimizer = Optimizer(config, flat.values, flat.layout.decayed, kernels)
        for name, values in state.items():
            overwrite(self._optimizer.state[name], values)

    def step(self, tally: Tally, update: Update) -> StepResult:
        return self._update(self._flat.gradient, tally, update)

    def _update(self, gradient: Tensor, tally: Tally, update: Update) -> StepResult:
        result = StepResult.of(tally, self._optimizer.squared_norm(gradient))
        if result.changes_weights:
            self._optimizer.apply(gradient, result.gradient_norm, tally[LABELS], update)
        return result

    def optimizer_state(self) -> dict[str, Array]:
        """Whole on the chief. Every trainer must call it."""
        return {name: on_host(tensor) for name, tensor in self._optimizer.state.items()}

    def finish(self, interrupted: bool) -> None:
        """The last call of a job that ends in good order."""
