"""Recurrent operators, variables and control flow."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cases import F32, I8, I16, I32, STATEFUL_CALLS, Case, bias, constant, data, one, weights
from models import Graph, Node, Tensor


def recurrent() -> Iterator[Case]:
    for ty, time_major in [(F32, False), (I8, False), (I8, True), (I16, False)]:
        kind, steps = F32 if ty == F32 else I8, [3, 2] if time_major else [2, 2]
        x, hidden = data(ty, [*steps, 2]), replace(data(ty, [2, 3], 1), is_variable=True)
        cell = Tensor(F32, [2, 3]) if ty == F32 else Tensor(I16, [2, 3], [2**-13 if time_major else 2**-11])
        w, r = ([weights(kind, [3, depth]) for _ in range(4)] for depth in (2, 3))
        inputs = [x, *w, *r, *[None] * 3, *(bias(x, gate, 3) for gate in w), None, None]
        inputs += [hidden, replace(cell, is_variable=True), *[None] * 4]
        y = replace(hidden, shape=[*steps, 3], is_variable=False)
        fields = {"fusedActivationFunction": 4, "cellClip": 0.0 if time_major else 0.9, "timeMajor": time_major}
        yield one("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "UnidirectionalSequenceLSTM", **fields)
    for ty, kept in [(F32, F32), (I8, I8), (I8, I16)]:
        x, state, time = data(ty, [2, 3]), replace(data(kept, [2, 30], 5), is_variable=True), weights(kept, [6, 5])
        inputs = [x, weights(ty, [6, 3]), time, bias(state, time, 3, I32), state]
        yield one("SVDF", inputs, data(ty, [2, 3]), "SVDF", rank=2, fusedActivationFunction=int(ty == F32))
    x, old, y, handle = data(F32, [2]), data(F32, [2]), data(F32, [2]), Tensor("resource", [])
    named = Node("VAR_HANDLE", [], [handle], "VarHandle", {"container": "", "sharedName": "total"})
    nodes = [Node("CALL_ONCE", [], [], "CallOnce", {"initSubgraphIndex": 1}), named]
    nodes += [Node("READ_VARIABLE", [handle], [old]), Node("ADD", [old, x], [y], "Add")]
    nodes += [Node("ASSIGN_VARIABLE", [handle, y], [])]
    first = Graph([], [named, Node("ASSIGN_VARIABLE", [handle, constant([5, -7], F32)], [])], [])
    yield Case("READ_VARIABLE float32", [Graph([x], nodes, [y]), first], calls=STATEFUL_CALLS)


def control() -> Iterator[Case]:
    x, y, condition = data(F32, [1]), data(F32, [1]), data("bool", [1])
    branch = Node("IF", [condition, x], [y], "If", {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2})
    branches = [Graph([x], [Node(operator, [x], [y])], [y]) for operator in ("NEG", "SQUARE")]
    yield Case("IF float32", [Graph([condition, x], [branch], [y]), *branches], calls=8)
    repeat = Node("WHILE", [x], [y], "While", {"condSubgraphIndex": 1, "bodySubgraphIndex": 2})
    test = Graph([x], [Node("LESS", [x, constant([2], F32)], [condition])], [condition])
    body = Graph([x], [Node("ADD", [x, constant([0.75], F32)], [y], "Add")], [y])
    yield Case("WHILE float32", [Graph([x], [repeat], [y]), test, body], calls=8)


def float_lstms() -> Iterator[Case]:
    """What only LiteRT has."""
    variants: list[tuple[str, str, dict[str, Any]]] = [
        (F32, "peepholes projection", {"projClip": 0.4, "timeMajor": True}),
        (F32, "coupled normalized", {"cellClip": 0.9}),
        (F32, "peepholes normalized", {"fusedActivationFunction": 2}),
        (I8, "", {}),
        (I8, "coupled peepholes projection normalized", {"asymmetricQuantizeInputs": True}),
    ]
    for kind, features, fields in variants:
        first, width = int("coupled" in features), 2 if "projection" in features else 4

        def gates(ty: str, shape: list[int], count: int = 4, first: int = first) -> list[Tensor | None]:
            return [None if gate < first else weights(ty, shape) for gate in range(count)]

        inputs = [data(F32, [2, 2, 3]), *gates(kind, [4, 3]), *gates(kind, [4, width])]
        inputs += gates(kind, [4], 3) if "peepholes" in features else [None] * 3
        inputs += gates(F32, [4])
        inputs += [weights(kind, [2, 4]), weights(F32, [2])] if "projection" in features else [None] * 2
        inputs += [Tensor(F32, [2, size], is_variable=True) for size in (width, 4)]
        inputs += gates(F32, [4]) if "normalized" in features else [None] * 4
        y, fields = data(F32, [2, 2, width]), {"fusedActivationFunction": 4, **fields}
        case = one("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "UnidirectionalSequenceLSTM", True, **fields)
        yield replace(case, name=f"{case.name} {features}".strip())
    for asymmetric in (False, True):
        inputs = [data(F32, [2, 3]), weights(I8, [6, 3]), weights(I8, [6, 5]), weights(F32, [3])]
        inputs.append(Tensor(F32, [2, 30], is_variable=True))
        yield one("SVDF", inputs, data(F32, [2, 3]), "SVDF", True, rank=2, asymmetricQuantizeInputs=asymmetric)


def variables_in_control() -> Iterator[Case]:
    def named(name: str) -> tuple[Tensor, Node]:
        handle = Tensor("resource", [])
        return handle, Node("VAR_HANDLE", [], [handle], "VarHandle", {"container": "", "sharedName": name})

    x, y, old, new, rate = (data(F32, [1]) for _ in range(5))
    condition, (total, names_total), (step, names_step) = data("bool", [1]), named("total"), named("step")
    assigned = [Node("ASSIGN_VARIABLE", [total, constant([3], F32)], [])]
    assigned.append(Node("ASSIGN_VARIABLE", [step, constant([0.75], F32)], []))
    first = Graph([], [names_total, names_step, *assigned], [])
    start = Node("CALL_ONCE", [], [], "CallOnce", {"initSubgraphIndex": 3})
    adds = [Node("READ_VARIABLE", [total], [old]), Node("ADD", [old, x], [new], "Add")]
    adds.append(Node("ASSIGN_VARIABLE", [total, new], []))

    branch = Node("IF", [condition, x], [y], "If", {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2})
    yes = Graph([x], [names_total, *adds, Node("NEG", [old], [y])], [y])
    no = Graph([x], [names_step, Node("READ_VARIABLE", [step], [rate]), Node("MUL", [x, rate], [y], "Mul")], [y])
    main = Graph([condition, x], [start, branch, names_total, Node("READ_VARIABLE", [total], [old])], [y, old])
    yield Case("IF with variables", [main, yes, no, first], calls=STATEFUL_CALLS)

    # This one's subgraphs are handed the variable, and hand it back.
    after = Tensor("resource", [])
    repeat = Node("WHILE", [total, x], [after, y], "While", {"condSubgraphIndex": 1, "bodySubgraphIndex": 2})
    reads_step = [names_step, Node("READ_VARIABLE", [step], [rate])]
    test = Graph([total, x], [*reads_step, Node("LESS", [x, rate], [condition])], [condition])
    body = Graph([total, x], [*adds, *reads_step, Node("ADD", [x, rate], [y], "Add")], [total, y])
    main = Graph([x], [start, names_total, repeat, Node("READ_VARIABLE", [after], [old])], [y, old])
    yield Case("WHILE with variables", [main, test, body, first], litert=True, calls=STATEFUL_CALLS)

    x, state, y = data(F32, [1, 3]), Tensor(F32, [1, 8], is_variable=True), data(F32, [1, 2])
    filters = Node(
        "SVDF", [x, weights(F32, [2, 3]), weights(F32, [2, 4]), weights(F32, [2]), state], [y], "SVDF", {"rank": 1}
    )
    branch = Node("IF", [condition, x], [y], "If", {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2})
    no = Graph([x], [Node("FULLY_CONNECTED", [x, weights(F32, [2, 3]), None], [y], "FullyConnected")], [y])
    graphs = [Graph([condition, x], [branch], [y]), Graph([x], [filters], [y]), no]
    yield Case("IF with a variable tensor", graphs, calls=STATEFUL_CALLS)
