"""Where ONNX Runtime takes and gives texts, the generated code has their positions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._program import Array, dtype_of


def as_positions(about: Mapping[str, Any], value: Any) -> Any:
    """An input in which the texts of categories are looked up. One that is unknown becomes -1, or NaN among floats."""
    if not about["categories"] or np.asarray(value).dtype.kind not in "OU":
        return value
    texts, dtype = np.asarray(value, object), dtype_of(about["type"])
    positions = np.empty(texts.shape, dtype)
    for column in range(texts.shape[-1] if texts.ndim else 0):
        known = about["categories"].get("0" if about["is_one_vocabulary"] else str(column))
        cells = texts[..., column]
        if known is None:
            positions[..., column] = cells
            continue
        places, unknown = {text: place for place, text in enumerate(known)}, np.nan if dtype.kind == "f" else -1
        positions[..., column] = np.reshape([places.get(str(cell), unknown) for cell in cells.flat], cells.shape)
    return positions


def as_texts(about: Mapping[str, Any], positions: Array) -> Array:
    """An output, with any labels spelled out."""
    return np.array(about["labels"], object)[positions] if about["labels"] else positions
