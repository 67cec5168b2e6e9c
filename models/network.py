"""DeepSpeech2: convolutions or a pretrained encoder, recurrent layers, and a linear layer to symbols and blank."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from deepspeech2.config import ModelConfig
from deepspeech2.config.encoder import EncoderConfig
from deepspeech2.config.shapes import encoder_shapes
from deepspeech2.models.clips import Lengths, Tensor
from deepspeech2.models.cpu_kernels import view
from deepspeech2.models.encoder import Encoder, PaddleFrozenLayers
from deepspeech2.models.frozen import FrozenLayers, onnx_engine
from deepspeech2.models.layers import ConvolutionLayer, Lookahead, OutputLayer, RecurrentLayer
from deepspeech2.models.mix import Mix
from deepspeech2.models.plain_ops import PlainOps
from deepspeech2.models.runtime import paddle

Features = Sequence[NDArray[np.float32]]


@dataclass(frozen=True)
class Logits:
    """[total frames, classes], clip after clip."""

    final: Tensor
    lengths: Lengths
    middle: Tensor | None = None


class DeepSpeech2(paddle.nn.Layer):
    def __init__(
        self,
        config: ModelConfig,
        feature_size: int,
        classes: int,
        ops: PlainOps,
        seed: int = 0,
        auxiliary: bool = False,
    ) -> None:
        """`auxiliary` adds a second output halfway up the stack, for training only."""
        super().__init__()
        self.config, self.ops = config, ops
        random = np.random.default_rng(seed)
        self.conv, self.rnn = paddle.nn.LayerList(), paddle.nn.LayerList()
        self.encoder = Encoder(config.encoder, feature_size, ops) if config.encoder else None
        self.frozen = _frozen_layers(config.encoder, feature_size, ops) if config.encoder else None
        bands, channels = config.encoder.shape.width if config.encoder else feature_size, 1
        self.mix = Mix(config.encoder, config.rnn_output_size, random) if config.encoder and config.has_mix else None
        bands = config.rnn_output_size if config.has_mix else bands
        for layer in config.conv_layers:
            self.conv.append(ConvolutionLayer(layer, config.norm, bands, channels, random))
            bands, channels = self.conv[-1].bands_out, layer.channels
        size = bands * channels
        for _ in range(config.num_rnn_layers):
            self.rnn.append(RecurrentLayer(config, size, random))
            size = config.rnn_output_size
        self.lookahead = Lookahead(config.lookahead_frames, size, random) if config.lookahead_frames else None
        self.output = OutputLayer(config.norm if config.num_rnn_layers else None, size, classes, random)
        self.auxiliary = OutputLayer(config.norm, size, classes, random) if auxiliary and len(self.rnn) else None

    def forward(self, features: Features, random: np.random.Generator | None = None) -> Logits:
        """Each clip is [frames, feature_size]. `random` turns dropout and the auxiliary output on."""
        return self.run_trained_layers(self.run_frozen_layers(features), random)

    def run_frozen_layers(self, features: Features) -> Features:
        """What the encoder's frozen layers make of each clip. Training stores it, so that they run only once."""
        return features if self.frozen is None else list(map(self.frozen, features))

    def run_trained_layers(self, clips: Features, random: np.random.Generator | None = None, views: int = 1) -> Logits:
        """The rest of `forward`, from the output of `run_frozen_layers`.

        The batch comes out `views` times over, each time with other masks and dropout.
        """
        clips = [*clips] * views
        hidden, lengths = self._convolve(clips) if self.encoder is None else self._encode(clips, random, views)
        if random and self.config.dropout and self.config.drop_conv_output:
            hidden = self.ops.dropout(hidden, self.config.dropout, random)
        middle = None
        for index in range(len(self.rnn)):
            hidden, _ = self._recur(index, hidden, lengths, None, random)
            if random and self.auxiliary is not None and index == (len(self.rnn) - 1) // 2:
                middle = self.auxiliary(self.ops, hidden)
        if self.lookahead is not None:
            hidden = self.lookahead(hidden, lengths)
        return Logits(self.output(self.ops, hidden), lengths, middle)

    def step(
        self, features: NDArray[np.float32], first: int, count: int, state: Tensor, waiting: Tensor, flush: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Continue a stream; see `inference.backends.StreamStep`. Returns the logits, state and waiting frames."""
        hidden, states = self._convolve([features])[0][first : first + count], []
        for index in range(len(self.rnn)):
            hidden, layer_state = self._recur(index, hidden, [count], state[index], None)
            states.append(layer_state)
        if self.lookahead is not None:
            hidden = paddle.concat([waiting, hidden, *([paddle.zeros([flush, hidden.shape[1]])] if flush else [])])
            hidden, waiting = self.lookahead.mix(hidden), hidden[-self.lookahead.frames :]
        return self.output(self.ops, hidden), paddle.stack(states), waiting

    def named_weights(self) -> dict[str, Tensor]:
        """All that a model's files hold, the frozen layers' weights included."""
        return dict(self.state_dict()) | (self.frozen.weights if self.frozen else {})

    def _encode(self, clips: Features, random: np.random.Generator | None, views: int) -> tuple[Tensor, Lengths]:
        assert self.encoder is not None
        if self.mix is None:
            (top,), lengths = self.encoder(clips, random)
            return top, lengths
        stored, trained, lengths = self.mixed_layers(clips, random)
        return self.mix(self.ops, stored, trained, lengths, random, views), lengths

    def mixed_layers(
        self, clips: Features, random: np.random.Generator | None = None
    ) -> tuple[Features, list[Tensor], Lengths]:
        """What the mix takes: each clip's [frames, frozen layers, width], and [total frames, width] of each other."""
        assert self.encoder is not None
        config = self.encoder.config
        if config.train_convolutions:
            trained, lengths = self.encoder(clips, random)
            return [], trained, lengths
        by_layer = [clip.reshape(len(clip), -1, config.shape.width) for clip in clips]
        if not config.has_trained_part:
            return by_layer, [], [len(clip) for clip in clips]
        trained, lengths = self.encoder([clip[:, -1] for clip in by_layer], random)
        return [clip[:, :-1] for clip in by_layer if config.frozen_mixed_layers], trained, lengths

    def _convolve(self, features: Features) -> tuple[Tensor, Lengths]:
        image, lengths = paddle.to_tensor(np.concatenate(features)[:, :, None]), [len(clip) for clip in features]
        for layer in self.conv:
            image, lengths = layer(self.ops, image, lengths)
        return image.flatten(1), lengths

    def _recur(
        self, index: int, inputs: Tensor, lengths: Lengths, state: Tensor | None, random: np.random.Generator | None
    ) -> tuple[Tensor, Tensor]:
        output, state = self.rnn[index](self.ops, inputs, lengths, state, random)
        if random and self.config.dropout:
            output = self.ops.dropout(output, self.config.dropout, random)
        return (output + inputs if self.config.has_residual(index) else output), state


def _frozen_layers(config: EncoderConfig, feature_size: int, ops: PlainOps) -> FrozenLayers | None:
    """Its weights are tensors, so that trainers can send them to each other."""
    if config.train_convolutions:
        return None
    shapes = encoder_shapes(config, feature_size)
    weights = {name: paddle.empty(shape, "float32") for name, shape in shapes if config.is_frozen(name)}
    if paddle.get_device() == "cpu":
        return FrozenLayers(config, weights, partial(onnx_engine, config, feature_size, ops.threads), view, "onnx")
    on_gpu = partial(PaddleFrozenLayers, config, feature_size, ops)
    return FrozenLayers(config, weights, on_gpu, np.asarray, ops.arithmetic)


def split_log_probs(logits: Logits) -> list[NDArray[np.float32]]:
    log_probs = paddle.nn.functional.log_softmax(logits.final, axis=-1).numpy()
    return np.split(log_probs, np.cumsum(logits.lengths)[:-1])
