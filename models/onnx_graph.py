"""A network's weights as an ONNX graph for one clip or one step of a stream. Needs no Paddle.

The graph is written directly, so that it uses ONNX's own recurrent operators and carries stream state.
Its inputs and outputs are those of `inference.backends.StreamStep`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from deepspeech2.config import ModelConfig
from deepspeech2.config.network import NORM_EPSILON, RELU_CEILING

_OPSET, _IR_VERSION = 17, 8
# ONNX's operator, and where each of its gates lies in Paddle's order.
_CELLS = {"simple": ("RNN", [0]), "gru": ("GRU", [1, 0, 2]), "lstm": ("LSTM", [0, 3, 1, 2])}


class _Builder:
    def __init__(self, config: ModelConfig, weights: Mapping[str, NDArray[np.float32]]) -> None:
        self.config, self.weights = config, weights
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return str(self.constants[-1].name)

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Inputs are names, or arrays and lists that become constants."""
        name = f"{operator}_{len(self.nodes)}"
        outputs = [f"{name}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(operator, list(map(self._name, inputs)), outputs, name, **attributes))
        return outputs

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def norm(self, name: str, values: str) -> str:
        """Over the last axis."""
        scale, shift = self.weights[f"{name}.norm.scale"], self.weights[f"{name}.norm.shift"]
        if self.config.norm == "layer":
            return self.op("LayerNormalization", values, scale, shift, epsilon=NORM_EPSILON)
        mean, variance = self.weights[f"{name}.norm.moments"]
        factor = scale / np.sqrt(variance + NORM_EPSILON)
        return self.op("Add", self.op("Mul", values, factor), shift - mean * factor)

    def convolutions(self, features: str, bands: int) -> str:
        """[frames, bands] to [frames out, bands out * channels]."""
        rows, channels = features, 1
        for index, layer in enumerate(self.config.conv_layers):
            image = self.op("Transpose", self.op("Reshape", rows, [1, -1, bands, channels]), perm=[0, 3, 1, 2])
            filters, padding = (
                self.weights[f"conv.{index}.weight"].transpose(3, 2, 0, 1),
                [k // 2 for k in layer.kernel],
            )
            image = self.op("Conv", image, filters, strides=list(layer.stride), pads=padding * 2)
            bands, channels = -(-bands // layer.stride[1]), layer.channels
            width = len(self.weights[f"conv.{index}.norm.scale"])
            rows = self.op("Reshape", self.op("Transpose", image, perm=[0, 2, 3, 1]), [-1, width])
            rows = self.op("Clip", self.norm(f"conv.{index}", rows), 0.0, RELU_CEILING)
        return self.op("Reshape", rows, [-1, bands * channels])

    def recurrent(self, index: int, inputs: str, state: str) -> tuple[str, str]:
        config, name = self.config, f"rnn.{index}"
        operator, order = _CELLS[config.rnn_type]

        def reordered(part: str) -> NDArray[np.float32]:
            gates = np.split(self.weights[f"{name}.{part}"], len(order), axis=1)
            joined = np.concatenate([gates[gate] for gate in order], axis=1)
            return np.broadcast_to(joined, (config.directions, *joined.shape[1:]))

        bias, parts = reordered("bias"), 2 if config.rnn_type == "lstm" else 1
        output, *last = self.several(
            1 + parts,
            operator,
            self.op("Unsqueeze", self.norm(name, inputs), [1]),
            *(reordered("input_weight"), reordered("recurrent_weight"), np.hstack([bias, np.zeros_like(bias)]), ""),
            *(self.op("Gather", state, part) for part in range(parts)),
            hidden_size=config.rnn_layer_size,
            direction="bidirectional" if config.bidirectional else "forward",
            **({"linear_before_reset": 1} if config.rnn_type == "gru" else {}),
        )
        if config.bidirectional and config.merge == "sum":
            output = self.op("ReduceSum", output, [1])
        output = self.op("Reshape", output, [-1, config.rnn_output_size])
        state = self.op("Concat", *(self.op("Unsqueeze", part, [0, 1]) for part in (last[0], last[-1])), axis=1)
        return (self.op("Add", output, inputs) if index and config.residual else output), state

    def lookahead(self, values: str) -> tuple[str, str]:
        taps, size = self.weights["lookahead.weight"], self.config.rnn_output_size
        zeros = self.op("ConstantOfShape", self.op("Concat", "flush", [size], axis=0))
        joined = self.op("Concat", "waiting", values, zeros, axis=0)
        channels_first = self.op("Unsqueeze", self.op("Transpose", joined), [0])
        mixed = self.op("Conv", channels_first, taps.T[:, None, :], group=size)
        waiting = self.op("Slice", joined, [-self.config.lookahead_frames], [np.iinfo(np.int64).max], [0])
        return self.op("Transpose", self.op("Squeeze", mixed, [0])), waiting


def build_graph(config: ModelConfig, feature_size: int, weights: Mapping[str, NDArray[np.float32]]) -> Any:
    builder, size = _Builder(config, weights), config.rnn_output_size
    state_shape = [config.num_rnn_layers, 2, config.directions, 1, config.rnn_layer_size]
    inputs: dict[str, Any] = {"features": ["frames", feature_size], "first": None, "count": None, "state": state_shape}
    hidden = builder.convolutions("features", feature_size)
    hidden, states = builder.op("Slice", hidden, "first", builder.op("Add", "first", "count"), [0]), []
    for index in range(config.num_rnn_layers):
        hidden, state = builder.recurrent(index, hidden, builder.op("Gather", "state", index))
        states.append(state)
    outputs = {"next_state": (builder.op("Concat", *states, axis=0), state_shape)}
    if config.lookahead_frames:
        hidden, waiting = builder.lookahead(hidden)
        inputs |= {"waiting": [config.lookahead_frames, size], "flush": None}
        outputs["next_waiting"] = waiting, inputs["waiting"]
    product = builder.op("MatMul", builder.norm("output", hidden), weights["output.weight"].T)
    log_probs = builder.op("LogSoftmax", builder.op("Add", product, weights["output.bias"]), axis=-1)
    named: dict[str, Any] = {"log_probs": (log_probs, ["frames_out", len(weights["output.bias"])]), **outputs}
    builder.nodes += [helper.make_node("Identity", [value], [name]) for name, (value, _) in named.items()]

    def described(name: str, shape: Any) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT if shape else TensorProto.INT64, shape or [1])

    graph = helper.make_graph(
        builder.nodes,
        "deepspeech2",
        [described(name, shape) for name, shape in inputs.items()],
        [described(name, shape) for name, (_, shape) in named.items()],
        builder.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
