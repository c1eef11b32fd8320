"""The signal operators of Micro, one by one and as a whole front end."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from cases import F32, I8, I16, I32, RANDOM, STATEFUL_CALLS, U32, U64, Case, constant, one, values
from models import Array, Graph, Node, Tensor

TYPE_CODES = {F32: 0, I32: 2, I16: 7}


def any_size(tensor: Tensor) -> Array:
    """Unsigned numbers of every magnitude."""
    bits = np.iinfo(tensor.type).bits
    return np.asarray(values(tensor) >> RANDOM.integers(0, bits, tensor.shape).astype(tensor.type))


def transforms() -> Iterator[Case]:
    def samples(tensor: Tensor) -> Array:
        if tensor.type != I32:
            return values(tensor)
        return np.asarray(RANDOM.integers(-(2**30), 2**30, tensor.shape), I32)

    lengths = {F32: [(6, 6), (16, 16), (50, 64)], I16: [(4, 4), (8, 8), (64, 64), (480, 512)], I32: [(8, 8), (60, 64)]}
    for ty, pairs in lengths.items():
        for given, length in pairs:
            rows, fields = [2] * (length < 64), {"T": TYPE_CODES[ty], "fft_length": length}
            bins = Tensor(ty, [*rows, length + 2])
            yield replace(one("SignalRfft", [Tensor(ty, [*rows, given])], bins, **fields), feed=samples)
            yield replace(one("SignalIrfft", [bins], Tensor(ty, [*rows, length]), **fields), feed=samples)


def filter_bank(bins: int, bands: int, first_bin: int) -> list[Tensor]:
    """Triangles on the mel scale. As Micro's tools do it, each stretch is padded with zeros to whole blocks."""
    mel = np.log1p(np.arange(first_bin, bins) / bins * 8000 / 700)
    places = (mel - mel[0]) / (mel[-1] - mel[0] + 1e-9) * (bands + 1)
    falling: list[int] = []
    rising: list[int] = []
    ranges = []
    for stretch in range(bands + 1):
        inside = np.flatnonzero(places.astype(int) == stretch)
        start = first_bin + int(inside[0]) if len(inside) else 0
        up = [round(4096 * share) for share in places[inside] - stretch]
        before = start % 2
        after = min(-(before + len(up)) % 4, bins - start - len(up))
        ranges.append((start - before, len(rising), before + len(up) + after))
        rising += [0] * before + up + [0] * after
        falling += [0] * before + [4096 - weight for weight in up] + [0] * after
    return [constant(part, I16) for part in (falling, rising, *zip(*ranges, strict=True))]


def gains() -> Tensor:
    """A parabola for each octave of `(noise + 80)^-0.95`."""

    def gain(noise: int) -> int:
        return int(min(32767, round(2**21 * (noise / 2**7 + 80) ** -0.95)))

    table = [gain(0), gain(1)]
    for octave in range(1, 32):
        low, middle, high = (gain(2**octave + halves * 2 ** (octave - 1)) for halves in range(3))
        linear = 4 * (middle - low) - (high - low)
        table += [low, linear, high - low - linear, 0]
    return constant(table[:-1], I16)


def subtraction(bands: int, clamping: bool) -> dict[str, Any]:
    fields = {"smoothing": 409, "one_minus_smoothing": 15975, "alternate_smoothing": 983}
    fields |= {"alternate_one_minus_smoothing": 15401, "min_signal_remaining": 819, "num_channels": bands}
    return fields | {"smoothing_bits": 10, "spectral_subtraction_bits": 14, "clamping": clamping}


def spectra() -> Iterator[Case]:
    x = Tensor(I16, [2, 20])
    yield one("SignalWindow", [x, constant(RANDOM.integers(-100, 5000, 20), I16)], replace(x), shift=12)
    x, shifts = Tensor(I16, [5]), count()
    case = one("SignalFftAutoScale", [x], [replace(x), Tensor(I32, [])])
    yield replace(case, calls=STATEFUL_CALLS, feed=lambda tensor: values(tensor) // 2 ** (next(shifts) % 15))
    yield one("SignalEnergy", [Tensor(I16, [40])], Tensor(U32, [20]), start_index=0, end_index=20)
    yield one("SignalFilterBank", [Tensor(U32, [65]), *filter_bank(65, 12, 3)], Tensor(U64, [12]), num_channels=12)
    scattered = [RANDOM.integers(-50, 4096, 12), RANDOM.integers(0, 4096, 12), [4, 0, 2, 6], [0, 3, 9, 5], [3, 4, 0, 2]]
    inputs = [Tensor(U32, [9]), *(constant(part, I16) for part in scattered)]
    yield one("SignalFilterBank", inputs, Tensor(U64, [3]), num_channels=3)

    edges = [0, 1, 2, 3, 6, 7, 2**32 - 1, 2**32, 2**32 - 65535, 2**64 - 1, 2**63]
    for bits in (0, 3):
        case = one("SignalFilterBankSquareRoot", [Tensor(U64, [100]), constant(bits)], Tensor(U32, [100]))
        yield replace(case, feed=lambda tensor: np.concatenate([np.array(edges, U64), any_size(tensor)[len(edges) :]]))
    x = Tensor(U32, [300])
    for bits, scale in [(3, 64), (0, 1600)]:
        case = one("SignalFilterBankLog", [x], Tensor(I16, x.shape), input_correction_bits=bits, output_scale=scale)
        yield replace(case, feed=any_size)
    yield replace(one("SignalPCAN", [x, replace(x), gains()], replace(x), snr_shift=6), feed=any_size)
    x = Tensor(U32, [3])
    for clamping in (False, True):
        case = one("SignalFilterBankSpectralSubtraction", [x], [replace(x), replace(x)], **subtraction(3, clamping))
        yield replace(case, calls=STATEFUL_CALLS, feed=lambda tensor: values(tensor) >> 14)
    inputs = [Tensor(I32, [9]), constant([7, 0, 3, 4]), constant([0, -100, 100, 0])]
    yield one("BasicClassifier", inputs, [Tensor("bool", [4]), Tensor(I32, [4])])


def when_valid(operator: str, x: Tensor, shape: list[int], **fields: Any) -> Case:
    """Micro does not write a result that is not valid, so zeros take its place."""
    result, valid, y = Tensor(I16, shape), Tensor("bool", []), Tensor(I16, shape)
    nodes = [Node(operator, [x], [result, valid], fields=fields)]
    nodes.append(Node("SELECT_V2", [valid, result, constant(np.zeros(shape), I16)], [y]))
    return Case(f"{operator} int16", [Graph([x], nodes, [y, valid])], calls=STATEFUL_CALLS)


def streams() -> Iterator[Case]:
    for rows, frames, size, step, prefill in [([], 1, 7, 2, False), ([2], 4, 3, 2, True), ([], 2, 2, 2, False)]:
        x, fields = Tensor(I16, [*rows, frames * step]), {"frame_size": size, "frame_step": step, "prefill": prefill}
        yield when_valid("SignalFramer", x, [*rows, frames, size], **fields)
    for left, right, step in [(2, 1, 3), (1, 0, 1), (0, 2, 3)]:
        fields = {"stacker_left_context": left, "stacker_right_context": right, "stacker_step": step}
        yield when_valid("SignalStacker", Tensor(I16, [2]), [2 * (left + right + 1)], num_channels=2, **fields)
    for shape, delay in [([2, 3], 7), ([4], 1)]:
        x = Tensor(I16, shape)
        yield replace(one("SignalDelay", [x], replace(x), delay_length=delay), calls=STATEFUL_CALLS)
    for ty, shape, result in [(F32, [1, 3], [1]), (I16, [2, 2, 3], [2, 4])]:
        fields = {"T": TYPE_CODES[ty], "frame_step": result[-1] // shape[-2]}
        case = one("SignalOverlapAdd", [Tensor(ty, shape)], Tensor(ty, result), **fields)
        yield replace(case, calls=STATEFUL_CALLS, feed=lambda tensor: (values(tensor) * 0.6).astype(tensor.type))


def front_end(step: int, size: int, length: int, bands: int, snr_shift: int = 6) -> Graph:
    """From a step of raw audio to one row of int8 features, as keyword spotters of the micro_speech kind take them."""
    samples, nodes, bins = Tensor(I16, [step]), list[Node](), length // 2 + 1

    def add(operator: str, inputs: list[Any], *outputs: tuple[str, list[int]], **fields: Any) -> list[Tensor]:
        options = operator.title() if operator in ("ADD", "MUL", "DIV") else ""
        nodes.append(Node(operator, inputs, [Tensor(*output) for output in outputs], options, fields))
        return nodes[-1].outputs

    x, _ = add(
        "SignalFramer", [samples], (I16, [1, size]), ("bool", []), frame_size=size, frame_step=step, prefill=True
    )
    hann = np.round(4096 * np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2)
    (x,) = add("SignalWindow", [x, constant(hann, I16)], (I16, [1, size]), shift=12)
    (x,) = add("RESHAPE", [x, constant([size])], (I16, [size]))
    x, bits = add("SignalFftAutoScale", [x], (I16, [size]), (I32, []))
    (x,) = add("SignalRfft", [x], (I16, [2 * bins]), T=TYPE_CODES[I16], fft_length=length)
    (x,) = add("SignalEnergy", [x], (U32, [bins]), start_index=4, end_index=bins)
    (x,) = add("SignalFilterBank", [x, *filter_bank(bins, bands, 4)], (U64, [bands]), num_channels=bands)
    (x,) = add("SignalFilterBankSquareRoot", [x, bits], (U32, [bands]))
    fields = subtraction(bands, clamping=False)
    x, noise = add("SignalFilterBankSpectralSubtraction", [x], (U32, [bands]), (U32, [bands]), **fields)
    (x,) = add("SignalPCAN", [x, noise, gains()], (U32, [bands]), snr_shift=snr_shift)
    (x,) = add("SignalFilterBankLog", [x], (I16, [bands]), input_correction_bits=3, output_scale=64)
    (x,) = add("CAST", [x], (I32, [bands]))
    for operator, operand in [("MUL", 256), ("ADD", 333), ("DIV", 666), ("ADD", -128), ("MINIMUM", 127)]:
        (x,) = add(operator, [x, constant([operand])], (I32, [bands]))
    return Graph([samples], nodes, add("CAST", [x], (I8, [bands])))


def front_ends() -> Iterator[Case]:
    graph = front_end(step=40, size=100, length=128, bands=10, snr_shift=2)
    name = "SignalFramer and the rest of a front end"
    yield Case(
        name, [graph], calls=STATEFUL_CALLS, feed=lambda tensor: values(tensor) // int(2 ** RANDOM.uniform(1, 4))
    )
