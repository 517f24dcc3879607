"""A model's actions as its compiled code receives them."""

from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from numba import typeof, types

from playout.compiler.encoding import numba_type, reader
from playout.compiler.inference import state_layout
from playout.compiler.language.containers import new_tuple
from playout.compiler.language.equality import position_of
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import Alternatives, KnownSymbol, LooseTuple, class_of
from playout.compiler.language.operations import cast_to, compiled_lambda
from playout.runtime.actions import Actions
from playout.runtime.codec import Packed
from playout.runtime.layout import Group, Layout, Maybe, Misfit, Number, joined
from playout.runtime.symbols import is_symbol, symbol_code

_MOST_KINDS = 12  # The model is compiled once for each.


class EncodedActions(NamedTuple):
    """Each action's row of `keys`, and the Numba type `kind` that the model gets it as.

    The `form` is for actions that count from 0; that are packed in `keys`; or that are tuples of ints, each after its
    length. Actions of mixed kinds are packed as `Alternatives`.
    """

    form: Literal["counted", "packed", "ragged"]
    layout: Layout
    keys: np.ndarray
    kind: Any

    def reader(self) -> Any:
        """The compiled `label(keys, action)`."""
        if self.form == "counted":
            return inline_jit(lambda keys, action: action)
        if self.form == "ragged":
            return inline_jit(lambda keys, action: new_tuple(keys[action, 1 : 1 + keys[action, 0]]))
        read = reader(self.layout)
        cast = cast_to(self.kind)
        return inline_jit(lambda keys, action: cast(read(keys[np.uint64(action)])))


def encode_actions(actions: Actions) -> EncodedActions | None:
    """None if some action has no layout, or there are too many kinds."""
    if isinstance(actions.codec, Packed):
        layout = actions.codec.layout
        counts = layout.signature() == "int" and actions.labels == tuple(range(len(actions)))
        return EncodedActions("counted" if counts else "packed", layout, actions.keys, numba_type(layout))
    if all(type(row) is tuple and all(type(n) is int and abs(n) < 2**63 for n in row) for row in actions):
        longest = max(map(len, actions))
        keys = np.array([(len(row), *row, *[0] * (longest - len(row))) for row in actions])
        return EncodedActions("ragged", Number(int), keys, LooseTuple(types.int64))
    for by_tags in True, False:
        with suppress(Misfit):
            return _encode_mixed(actions.labels, by_tags)
    return None


class _Kind:
    """Actions that share a layout and a `tag`, which is the string or Enum member that they are or begin with."""

    def __init__(self, example: Any, layout: Layout, tag: Any) -> None:
        self.example = example
        self.layout = layout
        self.tag = tag

    def take(self, layout: Layout, tag: Any) -> bool:
        """Make room for another action, if it is of this kind."""
        if tag != self.tag or isinstance(layout, Maybe) != isinstance(self.layout, Maybe):
            return False
        try:
            self.layout = joined(self.layout, layout)
        except Misfit:
            return False
        return True

    def numba_type(self) -> Any:
        kind = numba_type(self.layout)
        if self.tag is None:
            return kind
        if not isinstance(kind, types.BaseTuple):
            return KnownSymbol(class_of(kind), symbol_code(self.tag))
        first = KnownSymbol(class_of(kind[0]), symbol_code(self.tag))
        return types.BaseTuple.from_types([first, *kind.types[1:]], class_of(kind))


class _Everything:
    def __contains__(self, text: object) -> bool:
        return True


def _encode_mixed(labels: tuple[Any, ...], by_tags: bool) -> EncodedActions:
    kinds: list[_Kind] = []
    numbers = []
    for label in labels:
        layout = state_layout(label, _Everything())
        first = label[0] if isinstance(label, tuple) and label else label
        tag = first if by_tags and is_symbol(first) else None
        number = next((i for i, kind in enumerate(kinds) if kind.take(layout, tag)), len(kinds))
        if number == _MOST_KINDS:
            raise Misfit("there are too many kinds")
        if number == len(kinds):
            kinds.append(_Kind(label, layout, tag))
        numbers.append(number)
    whole = Group([Number(int), *(kind.layout for kind in kinds)], Alternatives)
    rows = [
        (number, *(label if i == number else kind.example for i, kind in enumerate(kinds)))
        for number, label in zip(numbers, labels)
    ]
    fields = [types.int64, *(kind.numba_type() for kind in kinds)]
    return EncodedActions("packed", whole, whole.pack_all(rows), types.NamedTuple(fields, Alternatives))


def index_finder(labels: tuple[Any, ...], copies: Any) -> Any:
    """The compiled `find(label)`, which gives the index of one of these actions of mixed kinds, or -1."""
    alike: dict[Any, list[int]] = {}
    for index, label in enumerate(labels):
        alike.setdefault(typeof(copies.constant(label)), []).append(index)
    scope: dict[str, Any] = {"position_of": position_of}
    for i, indices in enumerate(alike.values()):
        scope[f"labels_{i}"] = copies.constant(tuple(labels[index] for index in indices))
        scope[f"indices_{i}"] = np.array([*indices, -1])
    found = "".join(f", indices_{i}[position_of(labels_{i}, x)]" for i in range(len(alike)))
    return compiled_lambda("x", f"max(-1{found})", **scope)
