"""What a model can do beside a plain run: states, streams and text. A call that it lacks raises `Error`."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ._program import ADDRESS, SHAPE_STATUS, SIZE, UNSIGNED, Array, Error, Program, Tensor, as_array, as_arrays

# It gets each piece of a text as it comes, and ends the text by returning True.
OnText = Callable[[str], bool | None]

TEXT = (ctypes.c_char_p, SIZE)
TEXT_FN = ctypes.CFUNCTYPE(ctypes.c_int, ADDRESS, ADDRESS, SIZE)


class _Sampling(ctypes.Structure):
    _fields_ = (
        ("temperature", ctypes.c_float),
        ("top_k", ctypes.c_uint32),
        ("top_p", ctypes.c_float),
        ("min_p", ctypes.c_float),
        ("repetition_penalty", ctypes.c_float),
        ("max_tokens", ctypes.c_uint32),
    )

    @classmethod
    def of(cls, settings: Mapping[str, float]) -> _Sampling:
        known = [field[0] for field in cls._fields_]
        for name, value in settings.items():
            if name not in known:
                raise TypeError(f"there is no setting {name!r}; choose from {known}")
            if not 0 <= value < 2**32:
                raise ValueError(f"{name} cannot be {value}")
        return cls(**settings)


def _encoded(text: str) -> tuple[bytes, int]:
    if not isinstance(text, str):
        raise TypeError(f"a text must be str, not {type(text).__name__}")
    encoded = text.encode()
    return encoded, len(encoded)


def _vector(name: str, values: Any, dtype: type) -> Array:
    array = as_array(name, values, np.dtype(dtype))
    if array.ndim != 1:
        raise ValueError(f"input {name!r} must have one axis, not the shape {list(array.shape)}")
    return array


class Calls:
    def _program(self) -> Program:
        raise NotImplementedError

    def _call(self, name: str, parameters: Sequence[Any], *arguments: Any) -> None:
        program = self._program()
        function = program.function(name, ADDRESS, *parameters)
        with program.arena() as arena:
            status = function(arena, *arguments)
        text = program.about["text"]
        if status == SHAPE_STATUS and text:
            limits = f"{text['context']} tokens, and {text['text_bytes']} bytes of one text"
            raise Error(f"the text is too long: the model takes {limits}", status)
        program.check(status)

    def reset(self) -> None:
        """Gives the states their initial values, and ends any conversation or signal."""
        self._call("reset", ())

    def seed(self, seed: int) -> None:
        """For sampling and for random operators."""
        self._call("seed", (ctypes.c_uint64,), seed)

    def self_test(self) -> None:
        """Raises `Error` unless the stored run of `--self-test` gives its outputs."""
        self._call("self_test", ())

    def _state(self, arena: int, name: str) -> Array:
        program = self._program()
        states = [Tensor.described(about) for about in program.about["states"]]
        if name not in (names := [state.name for state in states]):
            raise ValueError(f"there is no state {name!r}; the model has {names}")
        state = states[names.index(name)]
        address = program.function("state", ADDRESS, UNSIGNED, gives=ADDRESS)(arena, names.index(name))
        if not address:
            raise Error(f"state {name!r} is swapped out")
        size = math.prod(state.bounds) * state.dtype.itemsize
        return np.frombuffer((ctypes.c_char * size).from_address(address), state.dtype).reshape(state.bounds)

    def state(self, name: str) -> Array:
        """A copy of a state. One that grows has the shape of its bounds."""
        with self._program().arena() as arena:
            return self._state(arena, name).copy()

    def set_state(self, name: str, values: Any) -> None:
        with self._program().arena() as arena:
            state = self._state(arena, name)
            array = as_array(name, values, state.dtype)
            if array.shape != state.shape:
                raise ValueError(f"state {name!r} has the shape {list(state.shape)}, not {list(array.shape)}")
            state[...] = array

    def dim(self, name: str) -> int:
        """The size of a dimension, such as how far a state has grown."""
        program = self._program()
        if name not in program.dims:
            raise ValueError(f"there is no dimension {name!r}; the model has {list(program.dims)}")
        with program.arena() as arena:
            return int(program.function("get_dim", ADDRESS, ctypes.c_char_p, gives=SIZE)(arena, name.encode()))

    def set_dim(self, name: str, size: int) -> None:
        """For a dimension that no input has. A run takes the others from its inputs."""
        program = self._program()
        self.dim(name)
        with program.arena() as arena:
            if program.set_dim and program.set_dim(arena, name.encode(), size):
                raise ValueError(f"dimension {name!r} cannot be {size}")

    @property
    def stream_delay(self) -> dict[str, int]:
        """For each output of a stream, how many steps precede its first true one."""
        program = self._program()
        tracks = zip(program.entries[0].outputs, (program.about["stream"] or {}).get("outputs", []), strict=False)
        return {tensor.name: track["delay"] for tensor, track in tracks if track}

    def flush(self, inputs: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Array]:
        """Ends a stream, and gives all that is left of it. The inputs are its last steps, if it has less than a block left."""
        program = self._program()
        entry, stream, given = program.entries[0], program.about["stream"], {**(inputs or {}), **named}
        flush = program.function("flush", ADDRESS, SIZE, *[ADDRESS] * (len(entry.inputs) + len(entry.outputs) + 1))
        timed = [(tensor, track) for tensor, track in zip(entry.inputs, stream["inputs"], strict=True) if track]
        leader, grains = entry.inputs[stream["leader"]], 0.0
        for tensor, track in sorted(timed, key=lambda pair: pair[0] is not leader):
            block = np.zeros(tensor.bounds, tensor.dtype)
            last = as_array(tensor.name, given.get(tensor.name, block.take([], track["axis"])), tensor.dtype)
            steps = last.shape[track["axis"]] if last.ndim == block.ndim else 0
            place = (slice(None),) * track["axis"] + (slice(steps),)
            if block[place].shape != last.shape:
                raise ValueError(
                    f"input {tensor.name!r} must fit a block of {list(block.shape)}, not {list(last.shape)}"
                )
            grains = steps / track["rate"] if tensor is leader else grains
            if abs(steps - grains * track["rate"]) >= 1:
                raise ValueError(f"input {tensor.name!r} has {steps} steps, and so ends elsewhere than {leader.name!r}")
            block[place], given[tensor.name] = last, block
        arrays, flushed = as_arrays(entry.inputs, given), (SIZE * (len(entry.outputs) + 1))()
        steps, is_last = (
            round(grains * stream["grain"]),
            ctypes.c_int.from_buffer(flushed, ctypes.sizeof(SIZE) * len(entry.outputs)),
        )
        tails: list[list[Array]] = [[] for _ in entry.outputs]

        def invoke(inputs: list[int], outputs: list[int]) -> int:
            return int(flush(arena, steps, *inputs, *outputs, flushed))

        with program.arena() as arena:
            while not is_last.value:
                blocks, steps = program.call(entry, arena, arrays, invoke), 0
                for tail, block, track, count in zip(tails, blocks, stream["outputs"], flushed, strict=False):
                    tail.append(block.take(range(count), track["axis"]) if track else block)
        ends = zip(entry.outputs, tails, stream["outputs"], strict=True)
        return {own.name: np.concatenate(tail, track["axis"]) if track else tail[-1] for own, tail, track in ends}

    @property
    def labels(self) -> list[str]:
        """The names of the classes, if the model has any."""
        if not self._program().has("label"):
            return []
        names = map(self._program().function("label", UNSIGNED, gives=ctypes.c_char_p), itertools.count())
        return [name.decode() for name in itertools.takewhile(lambda name: name is not None, names)]

    def category(self, feature: str, text: str) -> int:
        """The position that a feature of categories takes for a text, or -1 if the model does not know it."""
        features = self._program().about["entries"][0]["features"]
        if feature not in features:
            raise ValueError(f"{feature!r} is no feature of categories; the model has {features}")
        return int(self._program().function("category", UNSIGNED, *TEXT)(features.index(feature), *_encoded(text)))

    def tokenize(self, text: str) -> list[int]:
        """With the special tokens that the tokenizer adds."""
        program, count, encoded = self._program(), SIZE(), _encoded(text)
        parameters = (*TEXT, ADDRESS, SIZE, ADDRESS)
        # With no room, it only counts.
        with program.arena() as arena:
            program.function("tokenize", ADDRESS, *parameters)(arena, *encoded, None, 0, ctypes.byref(count))
        ids = (ctypes.c_int32 * count.value)()
        self._call("tokenize", parameters, *encoded, ids, len(ids), ctypes.byref(count))
        return list(ids)

    def _text_of(self, name: str, parameters: Sequence[Any], arguments: Sequence[Any], on_text: OnText | None) -> str:
        pieces: list[str] = []
        raised: list[BaseException] = []

        def take(_user: int, text: int, size: int) -> bool:
            try:
                pieces.append(ctypes.string_at(text, size).decode())
                return on_text is not None and on_text(pieces[-1]) is True
            except BaseException as error:  # noqa: BLE001 (C cannot pass it on)
                raised.append(error)
                return True

        self._call(name, (*parameters, TEXT_FN, ADDRESS), *arguments, TEXT_FN(take), None)
        if raised:
            raise raised[0]
        return "".join(pieces)

    def detokenize(self, ids: Sequence[int] | Array) -> str:
        """Leaves out special tokens."""
        array = _vector("ids", np.asarray(ids).tolist(), np.int32)
        return self._text_of("detokenize", (ADDRESS, SIZE), (array.ctypes.data, len(array)), None)

    def embed(self, text: str) -> Array:
        embedding = np.empty((self._program().about["text"] or {}).get("embedding_len", 0), np.float32)
        self._call("embed", (*TEXT, ADDRESS), *_encoded(text), embedding.ctypes.data)
        return embedding

    def classify(self, text: str, second: str | None = None) -> Array:
        """A score for each of `labels`, for a text or a pair."""
        scores = np.empty(len(self.labels), np.float32)
        if second is None:
            self._call("classify", (*TEXT, ADDRESS), *_encoded(text), scores.ctypes.data)
        else:
            self._call("classify_pair", (*TEXT, *TEXT, ADDRESS), *_encoded(text), *_encoded(second), scores.ctypes.data)
        return scores

    def tag(self, text: str) -> Array:
        """A row of scores for each token of `tokenize`."""
        scores = np.empty((len(self.tokenize(text)), len(self.labels)), np.float32)
        arguments = (*_encoded(text), scores.ctypes.data, len(scores), ctypes.byref(SIZE()))
        self._call("tag", (*TEXT, ADDRESS, SIZE, ADDRESS), *arguments)
        return scores

    def generate(self, text: str, on_text: OnText | None = None, **sampling: float) -> str:
        """Continues a text. It is greedy without `temperature`, `top_k`, `top_p`, `min_p` and `repetition_penalty`, and
        `max_tokens` ends it early."""
        arguments = (*_encoded(text), ctypes.byref(_Sampling.of(sampling)))
        return self._text_of("generate", (*TEXT, ADDRESS), arguments, on_text)

    def chat(self, message: str, on_text: OnText | None = None, **sampling: float) -> str:
        """Replies, in a conversation that goes on until `reset`. The settings are those of `generate`."""
        arguments = (*_encoded(message), ctypes.byref(_Sampling.of(sampling)))
        return self._text_of("chat", (*TEXT, ADDRESS), arguments, on_text)

    @property
    def sample_rate(self) -> int | None:
        """What `transcribe` expects."""
        rate: int | None = (self._program().about["text"] or {}).get("sample_rate")
        return rate

    def transcribe(self, samples: Any, language: str | None = None, on_text: OnText | None = None) -> str:
        """The samples are one channel of float32, from -1 to 1. Without a language, it is detected."""
        sound = _vector("samples", samples, np.float32)
        arguments = (sound.ctypes.data, len(sound), None if language is None else language.encode())
        return self._text_of("transcribe", (ADDRESS, SIZE, ctypes.c_char_p), arguments, on_text)
