"""modelc as a backend of ONNX's own test runner, `onnx.backend.test.BackendTest`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnx.backend.base import Backend, BackendRep

from ._api import compile
from ._program import Array
from ._session import Session


class Prepared(BackendRep):
    def __init__(self, session: Session) -> None:
        self.session = session

    def run(self, inputs: Any, **_settings: Any) -> list[Array]:
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            inputs = dict(zip((own.name for own in self.session.get_inputs()), given, strict=True))
        return self.session.run(None, inputs)


class Modelc(Backend):
    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **options: Any) -> Prepared:
        return Prepared(compile(model, **options))

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"


prepare, run_model, supports_device = Modelc.prepare, Modelc.run_model, Modelc.supports_device
