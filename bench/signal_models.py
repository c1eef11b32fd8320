"""Two networks over whole signals, in PyTorch. Each can also take blocks, through caches that are written by hand."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional


class Past:
    """Gives a layer the steps before its input: zeros for a whole signal, or else the next of the caches."""

    def __init__(self, caches: list[Tensor] | None) -> None:
        self.caches, self.kept = caches, list[Tensor]()

    def take(self, zeros: Tensor) -> Tensor:
        return self.caches[len(self.kept)] if self.caches else zeros

    def before(self, x: Tensor, steps: int) -> Tensor:
        if self.caches is None:
            return functional.pad(x, (steps, 0))
        x = torch.cat([self.take(torch.zeros(1, x.shape[1], steps)), x], 2)
        self.kept.append(x[:, :, -steps:])
        return x

    def recur(self, gru: nn.GRU, x: Tensor) -> Tensor:
        first = None if self.caches is None else self.take(torch.zeros(1, 1, gru.hidden_size))
        y, last = gru(x.permute(2, 0, 1), first)
        self.kept.append(last)
        return y.permute(1, 2, 0)


class Stack(nn.Module):
    """Ten dilated layers, each with the sound mixed in, whose activations add up to a head."""

    def __init__(self, inputs: int, channels: int, heads: int) -> None:
        super().__init__()
        self.first, self.head = nn.Conv1d(inputs, channels, 1, bias=False), nn.Conv1d(channels, heads, 1)
        self.dilated = nn.ModuleList(nn.Conv1d(channels, channels, 3, dilation=2**n) for n in range(10))
        self.mixed = nn.ModuleList(nn.Conv1d(1, channels, 1, bias=False) for _ in range(10))
        self.residual = nn.ModuleList(nn.Conv1d(channels, channels, 1) for _ in range(10))

    def forward(self, x: Tensor, sound: Tensor, head: Tensor | None, past: Past) -> tuple[Tensor, Tensor]:
        x = self.first(x)
        for n, (dilated, mixed, residual) in enumerate(zip(self.dilated, self.mixed, self.residual, strict=True)):
            z = torch.tanh(dilated(past.before(x, 2 * 2**n)) + mixed(sound))
            x, head = x + residual(z), z if head is None else head + z
        return x, self.head(head)


class Amplifier(nn.Module):
    """A WaveNet of the size that guitar amplifiers are modelled with: 20 layers that see 4,093 samples."""

    def __init__(self) -> None:
        super().__init__()
        self.wide, self.narrow = Stack(1, 16, 8), Stack(16, 8, 1)

    def forward(self, sound: Tensor, past: Past) -> Tensor:
        x, head = self.wide(sound, sound, None, past)
        return self.narrow(x, sound, head, past)[1]


class Denoiser(nn.Module):
    """A causal U-Net over the waveform, with four levels of stride 2 around a GRU."""

    def __init__(self) -> None:
        super().__init__()
        levels = [(1, 16), (16, 32), (32, 48), (48, 64)]
        self.down = nn.ModuleList(nn.Conv1d(outer, inner, 4, 2) for outer, inner in levels)
        self.down_gates = nn.ModuleList(nn.Conv1d(inner, 2 * inner, 1) for _, inner in levels)
        self.gru = nn.GRU(64, 64)
        self.up_gates = nn.ModuleList(nn.Conv1d(inner, 2 * inner, 1) for _, inner in levels[::-1])
        self.up = nn.ModuleList(nn.ConvTranspose1d(inner, outer, 4, 2) for outer, inner in levels[::-1])

    def forward(self, x: Tensor, past: Past) -> Tensor:
        skips = []
        for down, gate in zip(self.down, self.down_gates, strict=True):
            x = functional.glu(gate(torch.relu(down(past.before(x, 2)))), 1)
            skips.append(x)
        x = past.recur(self.gru, x)
        for gate, up in zip(self.up_gates, self.up, strict=True):
            x = functional.glu(gate(x + skips.pop()), 1)
            x = up(x)[:, :, :-2] if past.caches is None else up(past.before(x, 1))[:, :, 2:-2]
            x = torch.relu(x) if skips else x
        return x


class Exported(nn.Module):
    def __init__(self, network: nn.Module, has_caches: bool) -> None:
        super().__init__()
        self.network, self.has_caches = network, has_caches

    def forward(self, x: Tensor, *caches: Tensor) -> tuple[Tensor, ...]:
        past = Past(list(caches) if self.has_caches else None)
        y = self.network(x, past)
        return (y, *past.kept) if self.has_caches else (y,)


NETWORKS: dict[str, type[nn.Module]] = {"amplifier": Amplifier, "denoiser": Denoiser}


def export(name: str, folder: Path, steps: int) -> None:
    """Writes whole.onnx, whose length is open, and cached.onnx for blocks of so many steps."""
    torch.manual_seed(0)
    network, x = NETWORKS[name]().eval(), torch.zeros(1, 1, steps)
    how = {"opset_version": 17, "dynamo": False}
    whole = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {2: "S"}}}
    torch.onnx.export(Exported(network, False), (x,), folder / "whole.onnx", **whole, **how)
    cached = Exported(network, True)
    caches = [torch.zeros_like(cache) for cache in cached(x)[1:]]
    inputs, outputs = ([f"{side}{n}" for n in range(len(caches))] for side in ("old", "new"))
    named = {"input_names": ["x", *inputs], "output_names": ["y", *outputs]}
    torch.onnx.export(cached, (x, *caches), folder / "cached.onnx", **named, **how)
