"""The learned mix of an encoder's layers. Each knows other things about a sound, and a language needs its own blend."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from deepspeech2.config.encoder import MIX_SHARPNESS, EncoderConfig
from deepspeech2.models.clips import Lengths, Tensor
from deepspeech2.models.encoder import TIME_MASK_FRAMES, outside_spans
from deepspeech2.models.layers import Layer
from deepspeech2.models.plain_ops import PlainOps
from deepspeech2.models.runtime import paddle


class Mix(Layer):
    """Standardises each channel of each layer, adds the layers up in learned shares, and projects to `size` values."""

    def __init__(self, config: EncoderConfig, size: int, random: np.random.Generator) -> None:
        super().__init__()
        self.config, shape = config, [len(config.mixed_layers or ()), config.shape.width]
        # Means and deviations. They are measured when a run starts from the encoder, and then kept.
        self.register_buffer("moments", paddle.stack([paddle.zeros(shape), paddle.ones(shape)]))
        self.shares = self.zero_weights(*shape)
        self.weight, self.bias = self.uniform_weights([size, shape[1]], shape[1], random), self.zero_weights(size)

    def forward(
        self,
        ops: PlainOps,
        stored: Sequence[NDArray[np.floating]],
        trained: Sequence[Tensor],
        lengths: Lengths,
        random: np.random.Generator | None,
        views: int = 1,
    ) -> Tensor:
        """From `DeepSpeech2.mixed_layers` to [total frames, size]. `random` turns the masks on.

        The batch holds the same clips `views` times over, so what is stored of them is mixed only once.
        """
        config, frozen = self.config, len(self.config.frozen_mixed_layers)
        factors = paddle.nn.functional.softmax(self.shares * MIX_SHARPNESS, axis=0) / self.moments[1]
        hidden = -(self.moments[0] * factors).sum(axis=0)
        if frozen:
            hidden = paddle.concat([ops.mix(stored[: len(stored) // views], factors[:frozen]) + hidden] * views)
        for index, layer in enumerate(trained, frozen):
            hidden = layer * factors[index] + hidden
        if random and (share := config.channel_mask_share):
            kept = (random.random((len(lengths), config.shape.width)) >= share) / np.float32(1 - share)
            hidden = hidden * paddle.to_tensor(np.repeat(kept.astype(np.float32), lengths, axis=0))
        hidden = ops.linear(hidden, self.weight, self.bias)
        if random and (share := config.time_mask_share):
            kept = np.concatenate([outside_spans(frames, TIME_MASK_FRAMES, share, random) for frames in lengths])
            hidden = hidden * paddle.to_tensor(kept[:, None])
        return ops.gelu(hidden)
