"""Exports small networks of many architectures with both of PyTorch's exporters, as cases for `modelc check`.

    python bench/exports.py FOLDER [ARCHITECTURE ...]
    modelc check FOLDER/* --lang c

Weights are seeded and random, so nothing is downloaded. The expected outputs are ONNX Runtime's.
It needs torch, torchvision, timm, transformers, onnxscript and onnxruntime.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch.nn import functional

Example = tuple[nn.Module, tuple[Tensor, ...]]
VOCABULARY = 100


class UNet(nn.Module):
    """Two levels, with group norm and both conventions of bilinear upsampling."""

    def __init__(self) -> None:
        super().__init__()
        widths = [(3, 8), (8, 16), (16, 24), (40, 16), (24, 8)]
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(4, b), nn.SiLU())
            for a, b in widths
        )
        self.head = nn.ConvTranspose2d(8, 2, 4, stride=2, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in range(2):
            skips.append(self.stages[level](x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.stages[2](x)
        for level, skip in enumerate(reversed(skips)):
            x = functional.interpolate(x, size=skip.shape[2:], mode="bilinear", align_corners=level == 0)
            x = self.stages[3 + level](torch.cat([x, skip], 1))
        return torch.softmax(self.head(x), 1)


class Tagger(nn.Module):
    """Two bidirectional LSTM layers, with a label for each token."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 12)
        self.lstm = nn.LSTM(12, 20, num_layers=2, bidirectional=True, batch_first=True)
        self.labels = nn.Linear(40, 7)

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.log_softmax(self.labels(self.lstm(self.embedding(tokens))[0]), -1)


class Conformer(nn.Module):
    """One block, with a padding mask."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.before, self.after = (
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, width))
            for _ in range(2)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.attention = nn.MultiheadAttention(width, 4, batch_first=True)
        self.convolution = nn.Sequential(
            nn.Conv1d(width, 2 * width, 1),
            nn.GLU(1),
            nn.Conv1d(width, width, 31, padding=15, groups=width),
            nn.BatchNorm1d(width),
            nn.SiLU(),
            nn.Conv1d(width, width, 1),
        )

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        padding = torch.arange(x.shape[1]) >= lengths[:, None]
        x = x + self.before(x) / 2
        normal = self.norms[0](x)
        x = x + self.attention(normal, normal, normal, key_padding_mask=padding, need_weights=False)[0]
        x = x + self.convolution(self.norms[1](x).transpose(1, 2)).transpose(1, 2)
        result: Tensor = self.norms[2](x + self.after(x) / 2)
        return result


class TextModel(nn.Module):
    """The first output of a Hugging Face model, for tokens and their mask."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        result: Tensor = self.inner(input_ids=tokens, attention_mask=mask)[0]
        return result


def image(size: int) -> tuple[Tensor]:
    return (torch.randn(1, 3, size, size),)


def text() -> tuple[Tensor, Tensor]:
    return torch.randint(VOCABULARY, (2, 11)), (torch.arange(11) < torch.tensor([[11], [7]])).long()


def convnext() -> Example:
    return timm.create_model("convnextv2_atto", depths=(1, 1, 1, 1), dims=(16, 24, 40, 64), num_classes=10), image(64)


def efficientnet() -> Example:
    layer = torchvision.models.efficientnet.MBConvConfig
    layers = [layer(1, 3, 1, 16, 8, 1), layer(6, 3, 2, 8, 16, 2), layer(6, 5, 2, 16, 24, 2), layer(6, 5, 1, 24, 40, 1)]
    return torchvision.models.EfficientNet(layers, dropout=0.0, num_classes=10), image(66)


def shufflenet() -> Example:
    return torchvision.models.ShuffleNetV2([2, 2, 2], [12, 20, 44, 88, 64], num_classes=10), image(64)


def swin() -> Example:
    network = torchvision.models.SwinTransformer([4, 4], 16, [2, 2], [2, 4], [4, 4], num_classes=10)
    return network, image(56)


def llama() -> Example:
    sizes = {"hidden_size": 32, "intermediate_size": 56, "num_hidden_layers": 2, "vocab_size": VOCABULARY}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model("llama", use_cache=False, **sizes, **heads)
    return TextModel(transformers.AutoModelForCausalLM.from_config(config)), text()


def t5() -> Example:
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4, "vocab_size": VOCABULARY}
    config = transformers.AutoConfig.for_model("t5", feed_forward_proj="gated-gelu", **sizes)
    # The newer exporter fails on this model's fused attention.
    return TextModel(transformers.AutoModelForTextEncoding.from_config(config, attn_implementation="eager")), text()


ARCHITECTURES: dict[str, Callable[[], Example]] = {
    "convnext": convnext,
    "efficientnet": efficientnet,
    "shufflenet": shufflenet,
    "swin": swin,
    "unet": lambda: (UNet(), image(30)),
    "llama": llama,
    "t5": t5,
    "tagger": lambda: (Tagger(), (text()[0],)),
    "conformer": lambda: (Conformer(), (torch.randn(2, 37, 32), torch.tensor([37, 21]))),
}


@torch.no_grad()
def roughen(network: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """Fresh biases are zero and fresh scales one, which would hide mistakes, and fresh statistics let signals fade."""
    for parameter in network.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    network.eval()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    network(*(torch.cat([x, x + torch.randn_like(x) if x.is_floating_point() else x]) for x in inputs))
    network.eval()


def write_case(folder: Path, example: Example, dynamo: bool) -> None:
    network, inputs = example
    data, model = folder / "test_data_set_0", folder / "model.onnx"
    data.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(network, inputs, model, dynamo=dynamo, verbose=False)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    arrays = [tensor.numpy() for tensor in inputs]
    outputs = session.run(None, {port.name: array for port, array in zip(session.get_inputs(), arrays, strict=True)})
    for kind, values in [("input", arrays), ("output", outputs)]:
        for number, array in enumerate(values):
            np.save(data / f"{kind}_{number}.npy", array)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("architectures", nargs="*", help=f"some of: {', '.join(ARCHITECTURES)}")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.architectures) - set(ARCHITECTURES)):
        parser.error(f"unknown architectures: {', '.join(unknown)}")
    torch.set_num_threads(1)
    failures = 0
    for name in arguments.architectures or ARCHITECTURES:
        torch.manual_seed(0)
        example = ARCHITECTURES[name]()
        roughen(*example)
        for exporter in ["script", "dynamo"]:
            try:
                write_case(arguments.folder / f"{name}-{exporter}", example, dynamo=exporter == "dynamo")
                print(f"wrote {name}-{exporter}", flush=True)
            except RuntimeError as error:
                failures += 1
                print(f"PyTorch cannot export {name}-{exporter}: {error}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
