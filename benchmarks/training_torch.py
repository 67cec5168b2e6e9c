"""The peer in training.py: the same network, loss and optimiser in PyTorch. Imports nothing from this project."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


class Norm(nn.Module):
    def __init__(self, kind: str, size: int) -> None:
        super().__init__()
        self.size, self.inner = size, nn.LayerNorm(size) if kind == "layer" else nn.BatchNorm1d(size)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.inner(values.reshape(-1, self.size)).view(values.shape)


class Network(nn.Module):
    """Unless `packed`, padding leaks into the results. That is wrong, but it is PyTorch's fastest path."""

    def __init__(self, model: dict[str, Any], bands: int, classes: int, packed: bool) -> None:
        super().__init__()
        self.model, self.packed, kind, channels = model, packed, model["norm"], 1
        self.convolutions, self.conv_norms, self.rnns, self.rnn_norms = (nn.ModuleList() for _ in range(4))
        for layer in model["convolutions"]:
            padding = [size // 2 for size in layer["kernel"]]
            self.convolutions.append(
                nn.Conv2d(channels, layer["channels"], layer["kernel"], layer["stride"], padding, bias=False)
            )
            bands, channels = -(-bands // layer["stride"][1]), layer["channels"]
            self.conv_norms.append(Norm(kind, bands * channels) if kind == "layer" else nn.BatchNorm2d(channels))
        inputs, size = bands * channels, model["rnn_layer_size"]
        for _ in range(model["num_rnn_layers"]):
            self.rnn_norms.append(Norm(kind, inputs))
            self.rnns.append({"lstm": nn.LSTM, "gru": nn.GRU}[model["rnn_type"]](inputs, size, bidirectional=True))
            inputs = size if model["merge"] == "sum" else 2 * size
        self.heads = nn.ModuleList(nn.Sequential(Norm(kind, inputs), nn.Linear(inputs, classes)) for _ in range(2))

    def forward(
        self, image: torch.Tensor, lengths: torch.Tensor, auxiliary: bool
    ) -> tuple[list[torch.Tensor], torch.Tensor]:
        image, model, outputs = image.unsqueeze(1).contiguous(memory_format=torch.channels_last), self.model, []
        for convolution, norm in zip(self.convolutions, self.conv_norms, strict=True):
            image, lengths = convolution(image), -(-lengths // convolution.stride[0])
            image = norm(image.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) if model["norm"] == "layer" else norm(image)
            image = nn.functional.hardtanh(image, 0, 20)
        hidden = image.permute(2, 0, 3, 1).flatten(2).contiguous()
        for index, (norm, rnn) in enumerate(zip(self.rnn_norms, self.rnns, strict=True)):
            if self.packed:
                output = pad_packed_sequence(rnn(pack_padded_sequence(norm(hidden), lengths, enforce_sorted=False))[0])[
                    0
                ]
            else:
                output = rnn(norm(hidden))[0]
            output = torch.add(*output.chunk(2, dim=2)) if model["merge"] == "sum" else output
            output = nn.functional.dropout(output, model["dropout"])
            hidden = hidden + output if index and model["residual"] else output
            if auxiliary and index == (len(self.rnns) - 1) // 2:
                outputs.append(self.heads[1](hidden))
        return [*outputs, self.heads[0](hidden)], lengths


def make_step(config: dict[str, Any], bands: int, classes: int, threads: int, packed: bool) -> Callable[..., None]:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    network, share = Network(config["model"], bands, classes, packed), config["training"]["auxiliary_ctc_weight"]
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)

    def step(features: list[Any], labels: list[list[int]]) -> None:
        padded = pad_sequence([torch.from_numpy(clip) for clip in features], batch_first=True)
        outputs, lengths = network(padded, torch.tensor(list(map(len, features))), share > 0)
        targets, sizes = (
            torch.tensor([label for clip in labels for label in clip]),
            torch.tensor(list(map(len, labels))),
        )
        losses = [
            nn.functional.ctc_loss(out.log_softmax(2), targets, lengths, sizes, classes - 1, "sum") for out in outputs
        ]
        optimizer.zero_grad()
        ((share * losses[0] + (1 - share) * losses[-1]) / len(targets)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()

    return step


def multiply(size: int) -> Callable[[], object]:
    square = torch.randn(size, size)
    return lambda: square @ square
