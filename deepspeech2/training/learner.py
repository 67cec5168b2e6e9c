"""One trainer's copy of the model: its gradients, batch norm moments and running average."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from deepspeech2.base.tensor_files import Arrays
from deepspeech2.bundle import ModelBundle
from deepspeech2.config import Config
from deepspeech2.data_utils.features import Frames
from deepspeech2.models.clips import Tensor
from deepspeech2.models.cpu_kernels import view
from deepspeech2.models.layers import Norm
from deepspeech2.models.network import DeepSpeech2
from deepspeech2.models.plain_ops import PlainOps
from deepspeech2.models.runtime import paddle
from deepspeech2.models.weights import assign
from deepspeech2.training.flat import FlatWeights, freeze, on_host, overwrite

_MOMENTS_SHARE = 0.05  # Of each batch in the running moments.


class Learner:
    """A network with `classes` outputs (the symbols and the blank), whose trainable weights lie in `flat`."""

    def __init__(self, config: Config, classes: int, ops: PlainOps) -> None:
        training = self._config = config.training
        auxiliary = training.auxiliary_ctc_weight > 0
        self.network = DeepSpeech2(config.model, config.features.dimension, classes, ops, training.seed, auxiliary)
        self.kernels = getattr(ops, "kernels", None)
        freeze(self.network, training.frozen_modules)
        self.flat = FlatWeights(self.network)
        norms = (layer for layer in self.network.sublayers() if isinstance(layer, Norm))
        self._norms = [norm for norm in norms if not norm.by_row and not norm.scale.stop_gradient]
        self._moment_sums = np.zeros(1 + sum(2 * norm.scale.shape[0] for norm in self._norms))
        self._live: list[Tensor] = [self.flat.values, *(norm.moments for norm in self._norms)]
        self._averages = [tensor.clone() for tensor in self._live] if training.average_decay else []

    def begin_step(self) -> None:
        """Clear the gradient and the moments that `add_gradient` adds to."""
        self.flat.gradient.zero_()
        self._moment_sums[:] = 0

    def add_gradient(self, features: Sequence[Frames], labels: list[list[int]], random: np.random.Generator) -> float:
        """Adds the gradient of the clips' summed loss. Returns that sum, with only the main CTC loss in it.

        Each clip has `features` of shape (frames, dimension), which have passed any frozen layers of an encoder, and a
        list of symbol ids. `random` draws the dropout.
        """
        config, ops, views = self._config, self.network.ops, self._config.views
        logits, labels = self.network.run_trained_layers(features, random, views), labels * views
        objective = loss = ops.ctc_losses(logits.final, logits.lengths, labels).sum()
        if logits.middle is not None:
            share = config.auxiliary_ctc_weight
            objective = loss * (1 - share) + ops.ctc_losses(logits.middle, logits.lengths, labels).sum() * share
        if views > 1:
            objective = (objective + _disagreement(logits.final) * config.consistency_weight) / views
        objective.backward()
        # Means and mean squares, weighted by frames: these add up across batches and trainers.
        sums = [np.ones(1)]
        for norm in self._norms:
            mean, variance = on_host(norm.batch_moments[0]).astype(np.float64)
            sums += [mean, variance + mean**2]
        self._moment_sums += sum(logits.lengths) * np.concatenate(sums)
        return float(loss) / views

    @property
    def moment_sums(self) -> NDArray[np.float64]:
        """This step's frames, then each batch norm's sums of values and of squares."""
        return self._moment_sums

    def finish_step(self, moment_sums: NDArray[np.float64], update_number: int) -> None:
        """After a finite step, with every trainer's `moment_sums` added up."""
        values, share = moment_sums[1:] / moment_sums[0], max(_MOMENTS_SHARE, 1 / update_number)
        for norm in self._norms:
            size = norm.scale.shape[0]
            mean, square, values = values[:size], values[size : 2 * size], values[2 * size :]
            running = on_host(norm.moments)
            measured = np.stack([mean, np.maximum(square - mean**2, 0)])
            overwrite(norm.moments, (running + share * (measured - running)).astype(np.float32))
        # Early on the average covers only the last tenth of the steps, so that it does not lag.
        share = max(1 - self._config.average_decay, 10 / (9 + update_number))
        for live, average in zip(self._live, self._averages, strict=False):
            if self.kernels:
                self.kernels.blend(share, view(live), view(average))
            else:
                average.add_((live - average) * share)

    def load(self, model: ModelBundle) -> None:
        """Take the weights of a model of this run, as both the raw weights and their average."""
        assign(self.network, model.read_weights(), model.weights_path)
        self.restart_average()

    def arrays(self) -> Arrays:
        """By name, all weights but an encoder's frozen ones. On the CPU they are views, which a step changes."""
        return {name: on_host(tensor) for name, tensor in self.network.state_dict().items()}

    def frozen_arrays(self) -> Arrays:
        """The weights of the encoder's frozen layers, by name. They stay as they are for the whole run."""
        return self.network.frozen.arrays() if self.network.frozen else {}

    def _swap_average(self) -> None:
        for live, average in zip(self._live, self._averages, strict=False):
            held = np.array(on_host(live))
            overwrite(live, on_host(average))
            overwrite(average, held)

    def restart_average(self) -> None:
        """Set the running average to the present weights."""
        for live, average in zip(self._live, self._averages, strict=False):
            overwrite(average, on_host(live))

    @contextmanager
    def averaged(self) -> Iterator[DeepSpeech2]:
        """The network as users get it: averaged weights, and no dropout or batch moments."""
        self._swap_average()
        self.network.eval()
        try:
            yield self.network
        finally:
            self.network.train()
            self._swap_average()

    def shared_tensors(self) -> list[Tensor]:
        """All that trainers must agree on at the start."""
        frozen = [tensor for tensor in self.network.named_weights().values() if tensor.stop_gradient]
        return [self.flat.values, *frozen, *self._averages]


def _disagreement(logits: Tensor) -> Tensor:
    """Between the two halves of `logits`, which are of the same frames: each one's divergence from the other.

    This is consistency-regularised CTC (Yao et al., arXiv:2410.05101). Each view teaches the other what its masks hid.
    """
    log_probs = paddle.nn.functional.log_softmax(logits.astype("float32"))
    other = paddle.roll(log_probs.detach(), len(log_probs) // 2, axis=0)
    return (other.exp() * (other - log_probs)).sum()
